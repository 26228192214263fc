"""What a release wrote must open in every later one. Never write tests/stored again: add a folder for a new format.

format-1 is a simulated scan's result, less its HTML report:
petseg.segment(petseg.phantom.make((14, 10, 24), frames=3, voxel_mm=2).scan, segments=6, fwhm=4).rename(6, "hottest")
format-2 is the same scan's with organs=False, two regions named as the heart's parts, a note, and a drop undone.
"""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import petseg

SIZES = {1: 1204, 2: 878, 3: 64, 4: 18, 5: 27, 6: 62}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / "format-1", tmp_path / "out")


def table(folder, ending):
    return np.loadtxt(folder / f"phantom_seg-lma_{ending}.tsv", skiprows=1)


@pytest.mark.filterwarnings("error")
def test_a_stored_result_opens_whole(folder):
    result, image = petseg.load(folder), nibabel.load(folder / "phantom_seg-lma_dseg.nii.gz")
    np.testing.assert_array_equal(result.labels, image.dataobj)
    np.testing.assert_array_equal(result.segmentation.grid.affine, image.affine)
    assert result.segmentation.sizes == SIZES
    assert (result.segmentation.settings["method"], result.curves.units) == ("lma", "Bq/mL")
    assert result.curves.timing.end.tolist() == [77, 559, 3602]
    np.testing.assert_allclose(result.curves.values, table(folder, "tacs")[:, 2:])
    np.testing.assert_allclose(result.correction.curves.values, table(folder, "pvc-gtm_tacs")[:, 2:])
    np.testing.assert_allclose(result.correction.curves["hottest"], [36838.73, 33496.95, 20521.35], rtol=1e-6)
    assert result.correction.options.fwhm == (4, 4, 4)
    assert result.overview is not None
    assert (len(result.edits), result.undo().curves.names[-1]) == (1, "segment_6")


@pytest.mark.filterwarnings("ignore:Out of date", "ignore:Removed")
def test_a_stored_result_is_cut_and_saved_without_its_scan(folder):
    activity = table(folder, "tacs")[:, 2:] @ list(SIZES.values())
    result = petseg.load(folder)
    for count, sizes in ((3, [62, 987, 1204]), (12, [8, 14, 16, 18, 20, 27, 35, 48, 62, 211, 624, 1170])):
        cut = result.cut(count)
        assert sorted(cut.segmentation.sizes.values()) == sizes
        np.testing.assert_allclose(cut.curves.values @ list(cut.segmentation.sizes.values()), activity)
    cut.save(folder, force=True)
    np.testing.assert_array_equal(petseg.load(folder).labels, cut.labels)
    assert (folder / "phantom_seg-lma_report.html").is_file()


@pytest.mark.filterwarnings("error", "ignore:Out of date")
def test_a_stored_result_of_format_2_has_its_organs_notes_and_undone_edit(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "format-2", tmp_path / "out")
    result = petseg.load(folder)
    assert result.segmentation.sizes == {1: 1061, 2: 814, 3: 48, 4: 18, 5: 27, 6: 62}
    assert result.segmentation.row(5) == {"organ": "heart", "evidence": "named", "notes": "thin"}
    np.testing.assert_allclose(result.curves["heart"], table(folder, "desc-organs_curves")[:, 2])
    np.testing.assert_allclose(result.correction.curves["heart"], [35599.134, 30901.714, 26061.802], rtol=1e-6)
    assert result.redo().curves.labels == (2, 3, 4, 5, 6)
    assert len(result.segmentation.hierarchy.cut(12).totals.labels) == 12
