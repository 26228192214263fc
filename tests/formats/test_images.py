"""What is particular to NIfTI, ECAT, Inveon, Interfile and folders of frames."""

import gzip
import shutil
import subprocess
import sys
import tracemalloc

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from writers import AFFINE, DATA, START, VOXEL_MM, dicom, ecat, frame_folder, interfile, inveon, nifti, sidecar, values

import petseg
from petseg import PetsegError
from petseg.io import load_scan, write_frames
from petseg.io.images import raw, streaming
from petseg.model.grid import Grid


def patch(path, **fields):
    content = path.read_bytes()
    header = nibabel.Nifti1Header(content[:348], check=False)
    for key, value in fields.items():
        header[key] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize("seed", range(12))
def test_nifti_affines_agree_with_nibabel(tmp_path, seed):
    random = np.random.default_rng(seed)
    turn = Rotation.random(rng=random).as_matrix() if seed % 2 else np.eye(3)[random.permutation(3)]
    affine = nibabel.affines.from_matvec(turn * random.choice([-1, 1], 3) * VOXEL_MM, random.normal(0, 99, 3))
    write_frames(path := tmp_path / "a.nii", [DATA[..., 0]], Grid(DATA.shape[:3], affine), None)
    np.testing.assert_allclose(nibabel.load(path).get_qform(), affine, atol=1e-4)
    for codes in ({}, {"sform_code": 0}, {"qform_code": 0}):
        patch(path, **codes)
        np.testing.assert_allclose(load_scan(path).grid.affine, nibabel.load(path).affine, atol=1e-4)


def test_nifti_in_microns_and_with_forms_that_disagree(tmp_path):
    np.testing.assert_allclose(load_scan(patch(nifti(tmp_path), xyzt_units=3)).grid.voxel_mm * 1000, VOXEL_MM)
    with pytest.warns(UserWarning, match="left and right"):
        load_scan(patch(nifti(tmp_path), qform_code=1, srow_x=[2, 0, 0, 0]))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [4, 30_000, 30_000, 30_000, 3, 1, 1, 1]}, "limit"),
        ({"dim": [4, 1000, 1000, 1000, 3, 1, 1, 1]}, "promises"),
        ({"dim": [4, 6, -5, 4, 3, 1, 1, 1]}, "damaged"),
        ({"dim": [5, 6, 5, 2, 2, 3, 1, 1]}, "dimensions"),
        ({"vox_offset": np.inf}, "promises"),
        ({"datatype": 32}, "not real numbers"),
        ({"srow_y": [0, 0, 0, 0]}, "no proper size"),
    ],
)
def test_a_bad_header_is_refused_before_any_voxel_is_read(tmp_path, fields, message, zipped):
    path = patch(nifti(tmp_path), **fields)
    path.write_bytes(gzip.compress(path.read_bytes()) if zipped else path.read_bytes())
    with pytest.raises(PetsegError, match=message):
        load_scan(path)


def test_gzip_in_several_members_is_read_and_a_wrong_checksum_is_not(tmp_path):
    plain = (path := nifti(tmp_path)).read_bytes()
    path.write_bytes(gzip.compress(plain[:500]) + gzip.compress(plain[500:]))
    np.testing.assert_array_equal(values(load_scan(path)), DATA)
    path.write_bytes(gzip.compress(plain)[:-8] + bytes(4) + len(plain).to_bytes(4, "little"))
    with pytest.raises(PetsegError, match="damaged"):
        values(load_scan(path))


@pytest.mark.parametrize("kept_bytes", [streaming.KEPT_BYTES, 0])
def test_a_gzip_stream_is_inflated_once_for_all_frames_and_passes(tmp_path, monkeypatch, kept_bytes):
    monkeypatch.setattr(streaming, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(streaming, "_is_in_memory", lambda folder: False)
    scan, opened, original = load_scan(nifti(tmp_path, "a_pet.nii.gz")), [], raw.opened
    monkeypatch.setattr(raw, "opened", lambda path, at: opened.append(path) or original(path, at))
    next(scan.frames())  # a pass that stops early
    assert all(np.array_equal(values(scan), DATA) for _ in range(3))
    assert len(opened) == 1


def test_a_disk_that_fills_costs_only_time(tmp_path, monkeypatch):
    def append(spill, frame, original=streaming._Spill.append):
        if len(spill):
            raise OSError("No space left on device")
        original(spill, frame)

    monkeypatch.setattr(streaming, "KEPT_BYTES", 0)
    monkeypatch.setattr(streaming, "_is_in_memory", lambda folder: False)
    monkeypatch.setattr(streaming._Spill, "append", append)
    scan = load_scan(nifti(tmp_path, "a_pet.nii.gz"))
    assert all(np.array_equal(values(scan), DATA) for _ in range(2))


def test_a_gzip_file_that_is_cut_short_fails_in_every_pass(tmp_path):
    path = nifti(tmp_path, "a_pet.nii.gz", data=np.random.default_rng(0).random((32, 32, 32, 3), "f4"))
    path.write_bytes(path.read_bytes()[:-2000])
    scan = load_scan(path)
    for _ in range(2):
        with pytest.raises(PetsegError, match="truncated"):
            values(scan)


def test_frames_stream_from_offsets_past_32_bits(tmp_path):
    shape, frame_bytes = (128, 128, 32), 2 * 128 * 128 * 32
    path = patch(nifti(tmp_path), dim=[4, *shape, 40, 1, 1, 1], datatype=4, scl_slope=0.5, vox_offset=2**32)
    with path.open("r+b") as file:  # sparse, so it takes no room
        file.seek(2**32 + 40 * frame_bytes - 2)
        file.write(b"\7\0")
    scan = load_scan(path, frames="40x1", empty_slices="zero")
    tracemalloc.start()
    last = [frame[-1, -1, -1] for frame in scan.frames()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert last == [0] * 39 + [3.5]
    assert peak < 4 * 2 * frame_bytes


def test_views_of_earlier_frames_stay_valid(tmp_path):
    data = np.arange(8, dtype="f4") * np.ones((64, 64, 32, 1), "f4")
    petseg.convert(petseg.Scan.from_array(data, AFFINE), tmp_path / "a.nii.gz")
    assert gzip.decompress((tmp_path / "a.nii.gz").read_bytes())[352:] == data.tobytes("F")
    frames = load_scan(tmp_path / "a.nii.gz", keep=False).frames()
    views = [frame.T[0, 0] if frame[0, 0, 0] % 3 == 0 else frame.T[0, 0].copy() for frame in frames]
    assert [view[0] for view in views] == list(range(8))


@pytest.mark.parametrize(
    ("write", "unneeded"), [(nifti, "SimpleITK nrrd"), (dicom, "nibabel SimpleITK"), (inveon, "nibabel pydicom scipy")]
)
def test_each_format_imports_only_its_own_libraries(tmp_path, write, unneeded):
    code = "import sys, petseg; list(petseg.io.load_scan(sys.argv[1]).frames()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, write(tmp_path)], capture_output=True, text=True, check=True)
    assert not {*unneeded.split()} & {*loaded.stdout.split()}


def test_equal_results_give_equal_bytes_on_any_threads(tmp_path):
    data = np.random.default_rng(0).integers(0, 9, (64, 64, 100, 3))
    for threads in (1, 3):
        with petseg.threads(threads):
            petseg.convert(petseg.Scan.from_array(data, AFFINE), tmp_path / f"{threads}.nii.gz")
    one, other = (path.read_bytes() for path in tmp_path.glob("*.gz"))
    assert one == other
    assert one[4:8] == bytes(4)  # gzip's time stamp


def test_arrays_and_nibabel_images(tmp_path):
    on_disk = nibabel.load(nifti(tmp_path))
    for source in (DATA, nibabel.Nifti1Image(DATA, AFFINE), on_disk):
        np.testing.assert_array_equal(values(load_scan(source)), DATA)
    assert (load_scan(on_disk).name, load_scan(on_disk).timing.start.tolist()) == ("a", START)
    with pytest.raises(PetsegError, match="file name"):
        load_scan(DATA, name="../elsewhere")


def test_ecat_lies_where_nibabel_puts_it(tmp_path):
    for code in (2, 3, 8):
        scan = load_scan(path := ecat(tmp_path, patient_orientation=code, num_frames=3))
        ours = nibabel.as_closest_canonical(nibabel.Nifti1Image(values(scan), scan.grid.affine))
        with pytest.warns(UserWarning, match="out of order"):
            np.testing.assert_allclose(ours.get_fdata(), nibabel.ecat.load(path).get_fdata(), rtol=1e-6)


ECAT_BQ = float(DATA[..., 2].sum()) * np.prod(VOXEL_MM) / 1000 / 8
"""What the last frame holds without a calibration factor."""


@pytest.mark.parametrize("marked", [0, 1, 2])
@pytest.mark.parametrize("applies", [True, False])
def test_the_dose_settles_whether_ecat_calibration_applies(tmp_path, marked, applies):
    dose = 100 * ECAT_BQ * (1e6 if applies else 1)
    scan = load_scan(ecat(tmp_path, ecat_calibration_factor=1e6, calibration_unitS=marked, dosage=dose))
    np.testing.assert_allclose(values(scan), DATA / 8 * (1e6 if applies else 1), rtol=1e-6)


@pytest.mark.parametrize("changes", [{}, {"dosage": 100 * ECAT_BQ}])
def test_ecat_calibration_that_nothing_settles_is_asked_for(tmp_path, changes):
    with pytest.raises(PetsegError, match=r"--calibration 8 .*--calibration 1 "):
        load_scan(path := ecat(tmp_path, calibration_unitS=0, **changes))
    np.testing.assert_array_equal(values(load_scan(path, calibration=1)), DATA / 8)
    np.testing.assert_array_equal(values(load_scan(path, calibration=8)), DATA)


@pytest.mark.parametrize(
    ("write", "changes", "message"),
    [
        (inveon, {"acquisition_mode": 4}, "gated"),
        (inveon, {"file_type": 2}, "sinogram"),
        (inveon, {"total_frames": 4}, "total_frames 4 but describes 3"),
        (inveon, {"x_dimension": 10**9}, "limit"),
        (inveon, {"calibration_factor": "lots"}, "'lots' for calibration_factor"),
        (interfile, {"type of data": "Gated"}, "gated"),
        (interfile, {"number of time frames": 10**9}, "limit"),
        (interfile, {"!matrix size [1]": 7}, "promises"),
        (ecat, {"file_type": 11}, "sinogram"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, write, changes, message):
    with pytest.raises(PetsegError, match=message):
        load_scan(write(tmp_path, **changes))


@pytest.mark.parametrize("named", ["../a.v", r"..\a.v", "{}/a.v"])
def test_a_header_cannot_lead_outside_its_folder(tmp_path, named):
    (tmp_path / "inner").mkdir()
    header = interfile(tmp_path, **{"name of data file": named.format(tmp_path)}).rename(tmp_path / "inner" / "a.hv")
    with pytest.raises(PetsegError, match="same folder"):
        load_scan(header)


def test_the_sidecar_of_a_conversion_is_not_applied_to_its_source(tmp_path):
    petseg.convert(petseg.to_suv(load_scan(inveon(tmp_path))), tmp_path / "a.nii")
    assert [load_scan(tmp_path / name).units for name in ("a.img", "a.nii")] == ["Bq/mL", "g/mL"]


def test_an_injection_time_in_quotes_counts_as_it_does_for_suv(tmp_path):
    path = nifti(tmp_path, "a_pet.nii")
    sidecar(tmp_path / "a_pet.json", InjectionStart="30")
    assert load_scan(path, frames="3x60").since_injection("This").start.tolist() == [-30, 30, 90]


def test_frames_with_their_own_sidecars_are_put_in_time_order(tmp_path):
    (frame_folder(tmp_path) / "times.json").unlink()
    for number, start in ((1, 20), (2, 10), (10, 0)):
        sidecar(tmp_path / f"frame{number}.json", FrameTimesStart=[start], FrameDuration=[10])
    shutil.copy(tmp_path / "frame1.nii.gz", tmp_path / "mask.nii.gz")
    with pytest.warns(UserWarning, match="left out: 1 image"):
        scan = load_scan(tmp_path)
    np.testing.assert_array_equal(values(scan), DATA[..., ::-1])
    assert str(scan.timing) == "3x10"


def test_subjects_are_not_frames(tmp_path):
    for subject in "12":
        nifti(tmp_path, f"sub-{subject}_pet.nii", data=DATA[..., 0])
    with pytest.raises(PetsegError, match="several scans"):
        load_scan(tmp_path)


@pytest.mark.skipif(not shutil.which("medcon"), reason="needs medcon")
@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize(("kind", "ending"), [("conc", "img"), ("ecat7", "v"), ("intf", "h33"), ("anlz", "hdr")])
def test_reads_what_medcon_writes(tmp_path, kind, ending, frames):
    source = patch(nifti(tmp_path, data=DATA[..., :frames]), pixdim=[1, *VOXEL_MM, 60, 1, 1, 1], xyzt_units=10)
    command = ["medcon", "-f", source, "-n", "-qc", "-c", kind, "-o", "peer"]
    subprocess.run(command, cwd=tmp_path, check=False, capture_output=True)  # a warning sets its status too
    if (kind, frames) == ("intf", 3):  # medcon leaves the slice spacing out
        with pytest.raises(PetsegError, match="--slice-mm"):
            load_scan(tmp_path / "peer.h33")
    scan = load_scan(tmp_path / f"peer.{ending}", slice_mm=4 if frames == 3 else None)
    np.testing.assert_allclose(values(scan), DATA[..., :frames], atol=DATA.max() / 2**14)
    np.testing.assert_allclose(scan.grid.voxel_mm, VOXEL_MM, rtol=1e-5)
    assert kind == "anlz" or frames == 1 or str(scan.timing) == "3x60"
