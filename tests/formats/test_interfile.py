"""The dialects of Interfile: STIR's, CASToR's and Siemens'."""

import numpy as np
import pytest
from writers import DATA, DURATION, SHAPE, START, VOXEL_MM, interfile, values

from petseg import PetsegError
from petseg.io import load_scan


def image(header, data, *lines):
    sizes = [f"matrix size [{axis}] := {size}" for axis, size in enumerate(SHAPE, 1)]
    sizes += [f"scaling factor (mm/pixel) [{axis}] := {VOXEL_MM[axis - 1]}" for axis in (1, 2)]
    kind = ["imagedata byte order := LITTLEENDIAN", "number format := float", "number of bytes per pixel := 4"]
    voxels = header.with_name(header.name.partition(".")[0] + ".v")
    header.write_text("\n".join(["!INTERFILE :=", f"name of data file := {voxels.name}", *kind, *sizes, *lines]))
    voxels.write_bytes(data.astype("<f4").tobytes("F"))
    return header


DEPTH = "scaling factor (mm/pixel) [3] := 4"


def test_stir_frames_with_both_their_headers(tmp_path):
    for frame in range(3):
        times = f"image relative start time (sec)[1] := {START[frame]}", f"image duration (sec)[1] := {DURATION[frame]}"
        image(tmp_path / f"f{frame}.hv", DATA[..., frame], DEPTH, *times)
        image(tmp_path / f"f{frame}.ahv", DATA[..., frame], "slice thickness (pixels) := 4")
    np.testing.assert_array_equal(values(load_scan(tmp_path)), DATA)
    assert load_scan(tmp_path).timing.start.tolist() == START
    (tmp_path / "f0.hv").unlink()
    np.testing.assert_allclose(load_scan(tmp_path / "f0.ahv").grid.voxel_mm, VOXEL_MM)


@pytest.mark.parametrize(
    ("orientation", "rotation", "first"),
    [("head_in", "supine", (7, 8, -9)), ("feet_in", "supine", (-7, 8, 9)), ("head_in", "prone", (-7, -8, -9))],
)
def test_stir_says_where_the_first_voxel_lies(tmp_path, orientation, rotation, first):
    keys = {f"first pixel offset (mm) [{axis}]": mm for axis, mm in enumerate((-7, -8, 9), 1)}
    grid = load_scan(
        interfile(tmp_path, **keys, **{"patient orientation": orientation, "patient rotation": rotation})
    ).grid
    assert (grid.oriented, grid.affine[:3, 3].tolist()) == (True, list(first))


@pytest.mark.parametrize(
    ("line", "starts"),
    [("pause between frame groups (sec) {}", [0, 60, 720]), ("pause between frame groups (sec) := {}", [0, 660, 720])],
)
def test_a_pause_follows_its_frame_in_castor_and_comes_before_it_in_the_standard(tmp_path, line, starts):
    groups = [f"image duration (sec) := 60\n{line.format(pause)}" for pause in (0, 600, 0)]
    scan = load_scan(image(tmp_path / "a.hdr", DATA, DEPTH, "number of frame groups := 3", *groups))
    assert scan.timing.start.tolist() == starts


@pytest.mark.parametrize("gates", ["respiratory gates", "cardiac gates", "time windows"])
def test_gates_are_not_frames(tmp_path, gates):
    with pytest.raises(PetsegError, match="gated"):
        load_scan(interfile(tmp_path, **{f"number of {gates}": 3}))


SIEMENS = """%study date (yyyy:mm:dd):=2020:03:04
%study time (hh:mm:ss GMT+00:00):=00:30:00
%tracer injection date (yyyy:mm:dd):=2020:03:03
%tracer injection time (hh:mm:ss GMT+00:00):=23:30:00
isotope name:=F-18
quantification units:=Bq/ml
%decay correction:=reftime
%decay correction reference date (yyyy:mm:dd):=2020:03:04
%decay correction reference time (hh:mm:ss GMT+00:00):=00:30:00
%patient orientation:=HFS
%image orientation:={1,0,0,0,1,0}
%image slope:=2
%image intercept:=10
%image info[1]:={0,30,-10,-20,0,0,0,1,0.0,1,0,0,60,1,no slice}
%image info[4]:={3,42,-10,-20,0,0,0,1,0.0,1,0,0,60,1,no slice}"""


def test_siemens_frames_under_their_main_header(tmp_path):
    for frame in range(3):
        times = f"!image relative start time (sec):={START[frame]}", f"!image duration (sec):={DURATION[frame]}"
        image(tmp_path / f"a_{frame}_0.v.hdr", (DATA[..., frame] - 10) / 2, DEPTH, SIEMENS, *times)
    listed = [f"%data set[{frame + 1}]:={{{frame},a_{frame}_0.v.hdr,a_{frame}_0.v}}" for frame in range(3)]
    (tmp_path / "a.mhdr").write_text("\r\n".join(["!INTERFILE:=", *listed]))
    for scan in (load_scan(tmp_path / "a.mhdr"), load_scan(tmp_path)):
        np.testing.assert_array_equal(values(scan), DATA)
        assert scan.grid.affine[:3].tolist() == [[-2, 0, 0, 10], [0, -3, 0, 20], [0, 0, -4, 42]]
        assert (scan.timing.start.tolist(), scan.units) == (START, "Bq/mL")
        assert (scan.metadata["InjectionStart"], scan.metadata["ImageDecayCorrectionTime"]) == (-3600, 0)


@pytest.mark.parametrize(
    ("position", "cosines", "axes"),
    [("FFS", "", "RPS"), ("", "{-1,0,0,0,-1,0}", "RAI"), ("HFP", "{1,0,0,0,1,0}", None), ("head_in", "", None)],
)
def test_siemens_orientation_counts_unless_its_two_keys_disagree(tmp_path, position, cosines, axes):
    grid = load_scan(interfile(tmp_path, **{"%patient orientation": position, "%image orientation": cosines})).grid
    assert (grid.axes if grid.oriented else None) == axes
