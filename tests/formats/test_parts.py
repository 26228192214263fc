"""Reading only a box of the frames, and mapping large files, must give what reading the whole frames gives."""

import os
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import petseg
from petseg import PetsegError
from petseg.io import load_scan
from petseg.io.images import raw, streaming
from petseg.prepare import frames, suv

LARGE = (128, 96, 90, 3)
BOX = np.s_[5:101, 30:52, 7:88]


def saved(path, data, dtype=np.float32):
    nibabel.save(nibabel.Nifti1Image(data, np.eye(4), dtype=dtype), path)
    return path


def stacked(frames):
    return np.stack(list(frames), axis=-1)


@pytest.fixture(scope="module")
def data():
    return np.random.default_rng(0).uniform(1, 9, LARGE).astype(np.float32)


@pytest.mark.parametrize(("name", "dtype"), [("a.nii", "f4"), ("a.nii", "i2"), ("a.nii", "f8"), ("a.nii.gz", "f4")])
def test_large_frames_and_their_parts_are_nibabels(data, tmp_path, monkeypatch, name, dtype):
    monkeypatch.setattr(streaming, "KEPT_BYTES", 0)  # a compressed scan then goes to a temporary file
    monkeypatch.setattr(streaming, "_is_in_memory", lambda folder: False)
    path = saved(tmp_path / name, data, dtype)
    expected, scan = nibabel.load(path).get_fdata(), load_scan(path)
    for _ in range(2):
        np.testing.assert_allclose(stacked(scan.parts(BOX)), expected[BOX], rtol=1e-6)
        np.testing.assert_allclose(stacked(scan.frames()), expected, rtol=1e-6)


def test_parts_follow_whatever_is_done_to_the_frames(data, tmp_path):
    scan = load_scan(saved(tmp_path / "a.nii", data))
    stacked(scan.frames())
    factors = np.random.default_rng(1).uniform(1, 2, (3, LARGE[2])).astype(np.float32)
    later_in_suv = frames.without_first(suv.scaled(scan, factors), 1)
    np.testing.assert_array_equal(later_in_suv.suv_factors, factors[1:])
    np.testing.assert_array_equal(stacked(later_in_suv.parts(BOX)), (data * factors.T)[BOX][..., 1:])
    doubled = replace(scan, read=lambda: (2 * frame for frame in scan.read()))
    np.testing.assert_array_equal(stacked(doubled.parts(BOX)), 2 * data[BOX])


def test_unmeasured_slices_are_missing_in_every_pass(data, tmp_path):
    passes = data.copy()
    passes[:, :, 40:, 0] = 0
    scan = load_scan(saved(tmp_path / "a.nii", passes))
    passes[:, :, 40:, 0] = np.nan
    for _ in range(2):
        np.testing.assert_array_equal(stacked(scan.parts(BOX)), passes[BOX])
        np.testing.assert_array_equal(stacked(scan.frames()), passes)


@pytest.mark.parametrize("box", [np.s_[:, ::2, :], np.s_[:, 3:3, :], np.s_[:, :]])
def test_what_is_no_box_is_refused(data, box):
    with pytest.raises(PetsegError, match="three slices"):
        load_scan(data).parts(box)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("drop_frames", [0, 1])
def test_only_the_first_pass_reads_whole_frames(tmp_path, monkeypatch, drop_frames):
    path = petseg.convert(petseg.phantom.make((32, 24, 64), 5).scan, tmp_path / "a_pet.nii")[0]
    passes, read_blocks = [], raw.read_blocks
    monkeypatch.setattr(raw, "read_blocks", lambda *given: passes.append(1) or read_blocks(*given))
    petseg.segment(path, drop_frames=drop_frames, fwhm=2)
    assert len(passes) == 1


def test_a_file_that_cannot_be_mapped_is_read(data, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("No such device")

    scan = load_scan(saved(tmp_path / "a.nii", data))
    monkeypatch.setattr(np, "memmap", refuse)
    np.testing.assert_array_equal(stacked(scan.frames()), data)


def test_a_file_that_shrinks_between_passes_is_named(data, tmp_path):
    scan = load_scan(path := saved(tmp_path / "a.nii", data))
    stacked(scan.frames())
    os.truncate(path, path.stat().st_size // 2)
    for read in (scan.frames, lambda: scan.parts(BOX)):
        with pytest.raises(PetsegError, match=r"a\.nii is truncated"):
            stacked(read())


def test_frames_can_be_saved_over_their_own_file(data, tmp_path):
    scan = load_scan(path := saved(tmp_path / "a.nii", data))
    assert not next(scan.frames(borrow=True)).flags.owndata
    petseg.io.write_frames(path, list(scan.frames())[1:], scan.grid, 2)
    np.testing.assert_array_equal(nibabel.load(path).get_fdata(), data[..., 1:])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_gives_the_results_of_its_array(tmp_path):
    made = petseg.phantom.make((64, 48, 64), 8, fill=0.5).scan
    results = [
        petseg.segment(scan, fwhm=2, report=False) for scan in (made, petseg.convert(made, tmp_path / "a_pet.nii")[0])
    ]
    np.testing.assert_array_equal(*(result.labels for result in results))
    np.testing.assert_array_equal(*(result.correction.curves.values for result in results))
