"""What every reader must do."""

import json
import shutil
import warnings

import nibabel
import numpy as np
import pytest
from writers import AFFINE, DATA, DURATION, PATIENT, SHAPE, START, VOXEL_MM, WRITERS, values

import petseg
from petseg import PetsegError
from petseg.io import load_scan


@pytest.fixture(scope="module", params=WRITERS)
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats") / "Jäne Doe [1]"
    folder.mkdir()
    return folder, WRITERS[request.param](folder)


@pytest.fixture
def path(written):
    return written[1]


@pytest.fixture
def copy(written, tmp_path):
    """The scan's files, largest first, and its path, where they may be damaged."""
    folder, path = written
    shutil.copytree(folder, tmp_path / "copy")
    return sorted((tmp_path / "copy").iterdir()), tmp_path / "copy" / path.relative_to(folder)


def test_values_geometry_and_timing(path):
    scan = load_scan(path)
    assert (scan.grid.shape, scan.n_frames) == (SHAPE, 3)
    np.testing.assert_allclose(values(scan), DATA, rtol=1e-6)
    np.testing.assert_allclose(scan.grid.voxel_mm, VOXEL_MM)
    assert (scan.timing.start.tolist(), scan.timing.duration.tolist()) == (START, DURATION)
    assert not scan.grid.oriented or np.allclose(scan.grid.affine, AFFINE)
    assert scan.units in ("Bq/mL", None)


@pytest.mark.parametrize("keep", [True, False])
def test_passes_are_independent_and_frames_are_safe_to_hold(path, keep):
    scan = load_scan(path, keep=keep)
    next(scan.frames())
    for one, other in zip(scan.frames(), scan.frames(), strict=True):
        assert (one.dtype, one.flags.f_contiguous, one.flags.writeable) == (np.float32, True, False)
        np.testing.assert_array_equal(one, other)
    np.testing.assert_allclose(values(scan), DATA, rtol=1e-6)


@pytest.mark.parametrize("keep", [True, False])
def test_a_part_is_that_box_of_the_frames(path, keep):
    scan, box = load_scan(path, keep=keep), np.s_[1:-1, 2:, 1:3]
    for _ in range(2):  # only after a whole pass is it known that no slice is missing
        np.testing.assert_allclose(np.stack(list(scan.parts(box)), axis=-1), DATA[box], rtol=1e-6)
    (second,) = scan.read_parts(range(1, 2), box)
    assert second.dtype == np.float32
    np.testing.assert_allclose(second, DATA[box][..., 1], rtol=1e-6)


def test_given_frames_replace_the_timing_and_must_agree_in_number(path):
    assert load_scan(path, frames="2x5,1x1min").timing.end.tolist() == [5, 10, 70]
    with pytest.raises(PetsegError, match=r"4 frames but .* has 3"):
        load_scan(path, frames="4x5")


def test_conversion_keeps_the_scan_and_not_the_patient(path, tmp_path):
    image, sidecar = petseg.convert(path, tmp_path / "out.nii")
    np.testing.assert_allclose(nibabel.load(image).get_fdata(), DATA, rtol=1e-6)
    np.testing.assert_allclose(nibabel.load(image).affine, load_scan(path).grid.affine, atol=1e-5)
    assert json.loads(sidecar.read_text())["FrameTimesStart"] == START
    said = image.read_bytes().decode("latin-1") + sidecar.read_text() + json.dumps(petseg.info(path))
    assert not [word for word in (PATIENT, "Doe", "4711", "20200304") if word in said + load_scan(path).name]


@pytest.mark.filterwarnings("ignore:.*left out")
def test_truncated_voxels_are_refused(copy):
    files, path = copy
    voxels = [
        file for file in files if file.suffix not in (".json", ".sif", ".acqtimes", ".hdr", ".hv", ".nhdr", ".mhd")
    ][-1]
    voxels.write_bytes(voxels.read_bytes()[: -300 if path.suffix == ".v" else -20])
    with pytest.raises(PetsegError, match=r"truncated|incomplete"):
        values(load_scan(path))


def test_damage_gives_a_scan_or_our_error(copy):
    files, path = copy
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(15):
        file = files[random.integers(len(files))]
        whole = file.read_bytes()
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(min(len(whole), 1200), size=3)] = random.choice(list(b"\0\x7f\xff-9 \n"), 3)
        file.write_bytes(damaged.tobytes())
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                scan = load_scan(path)
                outcomes.add(values(scan).shape == (*scan.grid.shape, scan.n_frames))
        except PetsegError as error:
            outcomes.add(str(error).endswith(".") or "\n" in str(error))
        file.write_bytes(whole)
    assert outcomes == {True}
