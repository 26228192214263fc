"""Labels lie on their scan, in petseg and in other programs, or are refused."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation
from writers import AFFINE, DATA, SHAPE, VOXEL_MM, ecat, inveon

import petseg
from petseg import PetsegError
from petseg.io import load_labels, load_scan, write_labels
from petseg.model.grid import Grid

LABELS = np.random.default_rng(0).integers(1, 9, SHAPE).astype(np.uint8)
SHIFTED = AFFINE + nibabel.affines.from_matvec(np.zeros((3, 3)), (4, 0, 0)) - np.diag([0, 0, 0, 1])
TURNED = nibabel.affines.from_matvec(Rotation.from_euler("z", 0.2).as_matrix(), (1, 2, 3)) @ AFFINE
MIRRORED = AFFINE * (-1, 1, 1, 1)


def saved(path, sform=AFFINE, sform_code=1, qform_code=1, unit="mm"):
    image = nibabel.Nifti1Image(DATA[..., 0], None)
    image.set_qform(AFFINE, qform_code)
    image.set_sform(sform, sform_code)
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


def drawn_in_itk(scan, path, box=np.s_[:, :, :]):
    image = SimpleITK.GetImageFromArray(LABELS.T)
    image.CopyInformation(SimpleITK.ReadImage(scan))
    SimpleITK.WriteImage(image[box], path)
    return path


HEADERS = {
    "plain": {},
    "no position": {"sform_code": 0, "qform_code": 0},
    "qform alone": {"sform_code": 0},
    "mni": {"sform_code": 4, "qform_code": 0},
    "shifted": {"sform": SHIFTED, "sform_code": 2},
    "turned": {"sform": TURNED, "sform_code": 2},
    "turned in the scanner's space": {"sform": TURNED},
    "mirrored": {"sform": MIRRORED, "sform_code": 2},
    "microns": {"unit": "micron"},
}


@pytest.mark.filterwarnings("ignore:The sform and the qform")
@pytest.mark.parametrize("case", HEADERS)
def test_our_labels_overlay_the_scan_in_nibabel_and_itk_and_theirs_overlay_it_here(tmp_path, case):
    scan = saved(tmp_path / "scan.nii", **HEADERS[case])
    grid = load_scan(scan).grid
    write_labels(ours := tmp_path / "ours.nii", LABELS, grid)
    np.testing.assert_allclose(nibabel.load(ours).affine, nibabel.load(scan).affine, atol=1e-4)
    one, other = (SimpleITK.ReadImage(path) for path in (ours, scan))
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(one, getter)() == pytest.approx(getattr(other, getter)(), abs=1e-4)
    back = load_labels(ours).grid
    assert (back.matches(grid), back.oriented) == (True, case not in ("no position", "mirrored"))
    for name in ("theirs.nii", "theirs.nrrd", "theirs.mha"):
        np.testing.assert_array_equal(load_labels(drawn_in_itk(scan, tmp_path / name), grid).labels, LABELS)


@pytest.mark.parametrize("case", ["no position", "turned"])
def test_labels_that_itk_cropped_return_to_their_place(tmp_path, case):
    scan = saved(tmp_path / "scan.nii", **HEADERS[case])
    found = load_labels(drawn_in_itk(scan, tmp_path / "a.nrrd", np.s_[1:, 1:, :]), load_scan(scan).grid)
    np.testing.assert_array_equal(found.labels, np.pad(LABELS[1:, 1:], ((1, 0), (1, 0), (0, 0))))


def test_labels_that_may_belong_to_either_form_are_asked_about(tmp_path):
    scan = saved(tmp_path / "scan.nii", **HEADERS["shifted"])
    labels = nibabel.Nifti1Image(LABELS, AFFINE).slicer[:3]
    with pytest.raises(PetsegError, match=r"--form sform.*--form qform"):
        load_labels(labels, load_scan(scan).grid)
    for form, first in (("qform", 0), ("sform", 2)):
        found = load_labels(labels, load_scan(scan, form=form).grid)
        np.testing.assert_array_equal(found.labels[first : first + 3], LABELS[:3])


def test_labels_without_a_position_are_paired_only_where_they_cannot_be_mirrored(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(LABELS, AFFINE), analyze := tmp_path / "a.hdr")  # Analyze runs to the left
    alike = nibabel.Nifti1Image(DATA, np.diag([-2.0, 3, 4, 1]))
    np.testing.assert_array_equal(load_labels(analyze, load_scan(alike).grid).labels, LABELS)
    scan = saved(tmp_path / "scan.nii")
    with pytest.raises(PetsegError, match="--pair-labels voxel"):
        load_labels(analyze, load_scan(scan).grid)
    np.testing.assert_array_equal(load_labels(analyze, load_scan(scan, pair_labels="voxel").grid).labels, LABELS)


@pytest.mark.parametrize(
    ("code", "axes"), list(enumerate([None, "LAS", "RAI", "RPS", "LPI", "ARS", "PRI", "PLS", "ALI"]))
)
def test_inveon_is_oriented_by_how_the_subject_lay(tmp_path, code, axes):
    path = inveon(tmp_path, subject_orientation=code)
    image, _ = petseg.convert(path, tmp_path / "converted.nii")
    assert petseg.info(path)["axes"] == petseg.info(image)["axes"] == axes
    assert nibabel.load(image).header["sform_code"] == (1 if axes else 0)
    grid = load_scan(path).grid
    assert np.linalg.det(grid.affine) < 0  # turning a subject does not mirror it
    np.testing.assert_array_equal(load_labels(nibabel.Nifti1Image(LABELS, grid.affine), grid).labels, LABELS)
    elsewhere = nibabel.affines.from_matvec(np.diag(VOXEL_MM), (-5, -6, -6))  # another converter's convention
    with pytest.raises(PetsegError, match="mirrored"):
        load_labels(nibabel.Nifti1Image(LABELS, elsewhere), grid)


def test_the_sides_of_ecat_stay_unknown_after_conversion(tmp_path):
    image, _ = petseg.convert(path := ecat(tmp_path), tmp_path / "converted.nii")
    assert (load_scan(image).grid.matches(load_scan(path).grid), petseg.info(image)["axes"]) == (True, None)


def test_a_result_on_the_grid_that_an_inveon_scan_once_had_still_accepts_it(tmp_path):
    scan = load_scan(path := inveon(tmp_path, subject_orientation=2))
    earlier = replace(scan, grid=Grid.centred(SHAPE, VOXEL_MM))
    petseg.segment(earlier, method="kmeans", segments=3, mask=np.ones(SHAPE, bool)).save(tmp_path / "old")
    reopened = petseg.load(tmp_path / "old", path)
    assert scan.grid.axes != reopened.scan.grid.axes == "RAS"
    np.testing.assert_allclose(np.stack(list(reopened.scan.frames()), -1), DATA, rtol=1e-6)
