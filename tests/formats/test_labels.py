import nibabel
import nrrd
import numpy as np
import pytest
from nibabel.processing import resample_from_to
from pydicom import uid
from scipy.spatial.transform import Rotation
from writers import AFFINE, SHAPE, dataset, dicom, nifti, save

from petseg import PetsegError
from petseg.io import load_labels, load_scan
from petseg.model.grid import Grid

GRID = Grid(SHAPE, AFFINE)
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[1:5, :3, 0], LABELS[2:, 2:, 3], LABELS[2, 1, 0] = 3, 9, 4


def image(labels=LABELS, affine=AFFINE):
    return nibabel.Nifti1Image(labels, affine)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_labels_in_any_type_and_orientation_with_their_names(tmp_path, dtype):
    stored = np.where(LABELS, LABELS - 1e-4, np.nan) if dtype[0] == "f" else LABELS
    nibabel.save(image(stored.astype(dtype)).as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "a.nii.gz")
    (tmp_path / "a.tsv").write_text("index\tname\n3\tliver\n")
    found = load_labels(tmp_path / "a.nii.gz", GRID)
    np.testing.assert_array_equal(found.labels, LABELS)
    assert found.names == {3: "liver"}


@pytest.mark.parametrize("seed", range(6))
def test_resampling_agrees_with_nibabel(seed):
    random = np.random.default_rng(seed)
    turn = Rotation.random(rng=random).as_matrix() if seed % 2 else np.eye(3)[random.permutation(3)]
    matrix = turn * random.uniform(1, 3, 3) * random.choice([-1, 1], 3)
    affine = nibabel.affines.from_matvec(matrix, (5, 14, 36) - matrix @ [15, 15, 15] + random.normal(size=3))
    source = image(random.integers(1, 3, (30, 30, 30), np.uint8), affine)
    expected = resample_from_to(source, (SHAPE, AFFINE), order=0).get_fdata()
    assert (load_labels(source, GRID).labels == expected).mean() > 0.98  # but for centres on a voxel's border


def test_cropped_labels_return_to_their_place_and_lost_ones_are_named():
    np.testing.assert_array_equal(load_labels(image().slicer[1:], GRID).labels, LABELS)
    with pytest.warns(UserWarning, match="segment_9"):
        load_labels(image(), Grid((6, 5, 2), AFFINE))
    with pytest.raises(PetsegError, match="No labelled voxel lies inside"):
        load_labels(image(affine=nibabel.affines.from_matvec(np.eye(3), (500, 0, 0))), GRID)


@pytest.mark.parametrize(
    ("labels", "message"), [(LABELS * 0.3, "not a label image"), (LABELS - 1.0, "-1"), (LABELS * 1e9, "limit")]
)
def test_what_is_not_labels(labels, message):
    with pytest.raises(PetsegError, match=message):
        load_labels(labels)


def test_a_folder_of_masks_that_overlap(tmp_path):
    for name, mask in {"liver": np.isin(LABELS, (3, 4)), "lesion": LABELS == 4, "spleen": LABELS == 9}.items():
        nibabel.save(image(mask.astype(np.uint8) * 255), tmp_path / f"{name}.nii.gz")
    with pytest.warns(UserWarning, match="overlap in 1 voxels"):
        found = load_labels(tmp_path, GRID)
    assert found.names == {1: "lesion", 2: "liver", 3: "spleen"}
    np.testing.assert_array_equal(np.array([0, 4, 3, 9])[found.labels], LABELS)


def test_names_from_moose_from_an_option_and_not_from_notes(tmp_path, cli):
    nibabel.save(image(), path := tmp_path / "clin_CT_organs_segmentation_a.nii")
    path.with_suffix(".txt").write_text("Drawn on Monday.")
    with pytest.warns(UserWarning, match="No names"):
        assert load_labels(path).names == {}
    (tmp_path / "clin_CT_organs_organ_indices.json").write_text('{"organ_indices": {"3": {"name": "liver"}}}')
    assert load_labels(path).names == {3: "liver"}
    (table := tmp_path / "snap.txt").write_text('4 1 2 3 1 1 1 "a spot"')
    assert cli("tacs", nifti(tmp_path), path, "--names", table, "-o", tmp_path).status == 0
    assert "segment_3\ta spot" in (tmp_path / "a_seg-labels_tacs.tsv").read_text()


def test_a_folder_of_one_mask_names_it(tmp_path):
    nibabel.save(image(LABELS.clip(0, 1)), tmp_path / "liver.nii")
    assert load_labels(tmp_path).names == {1: "liver"}


def seg_nrrd(path, data, segments, **fields):
    header = {"space": "left-posterior-superior", "space origin": (-10, -20, 30)} | fields
    header["space directions"] = [[np.nan] * 3] * (data.ndim - 3) + np.diag([2.0, 3, 4]).tolist()
    for index, (name, layer, value) in enumerate(segments):
        own = {"Name": name, "Layer": layer, "LabelValue": value, "Color": "1 0.5 0"}
        header |= {f"Segment{index}_{key}": entry for key, entry in own.items()}
    nrrd.write(str(path), data, header)
    return path


@pytest.mark.parametrize(("dtype", "encoding"), [("u1", "gzip"), (">i2", "raw"), ("<u4", "gzip"), ("f4", "raw")])
def test_seg_nrrd(tmp_path, dtype, encoding):
    found = load_labels(seg_nrrd(tmp_path / "a.seg.nrrd", LABELS.astype(dtype), [("liver", 0, 3)], encoding=encoding))
    np.testing.assert_array_equal(found.labels, LABELS)
    assert (found.names, found.colors, found.grid.matches(GRID)) == ({3: "liver"}, {3: "#ff8000"}, True)


def test_seg_nrrd_layers_may_repeat_a_value(tmp_path):
    layers = np.stack([np.where(LABELS == 4, 3, LABELS), (LABELS == 4) * np.uint8(3)])
    with pytest.warns(UserWarning, match="overlap"):
        found = load_labels(seg_nrrd(tmp_path / "a.seg.nrrd", layers, [("liver", 0, 3), ("gut", 0, 9), ("spot", 1, 3)]))
    assert found.names == {3: "liver", 9: "gut", 1: "spot"}
    np.testing.assert_array_equal(found.labels, np.where(LABELS == 4, 1, LABELS))


@pytest.mark.parametrize("change", [(b"sizes: 6 5 4", b"sizes: 900 900 900"), (b"\n\n", b"\ndata file: ../a\n\n")])
def test_nrrd_that_promises_too_much_or_points_elsewhere(tmp_path, change):
    path = seg_nrrd(tmp_path / "a.nrrd", LABELS, [])
    path.write_bytes(path.read_bytes().replace(*change))
    with pytest.raises(PetsegError, match=r"promises|same folder"):
        load_labels(path)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_seg_without_its_empty_slices(tmp_path, kind):
    highdicom = pytest.importorskip("highdicom")
    blanks = dict.fromkeys(("PatientBirthDate", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")
    files = dicom(tmp_path / "pet", lambda image, *_: image.update(blanks), frames=1).iterdir()
    sources = sorted(map(highdicom.imread, files), key=lambda source: source.ImageIndex)
    code = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    described = [highdicom.seg.SegmentDescription(n, name, code, code, "MANUAL") for n, name in enumerate("abc", 1)]
    numbered = np.searchsorted([0, 3, 4, 9], LABELS).astype(np.uint8)
    made = highdicom.seg.Segmentation(sources, numbered.T, kind, described, "1.9", 9, "1.9.1", 1, "a", "b", "c", "d")
    made.save_as(tmp_path / "seg.dcm")
    found = load_labels(tmp_path / "seg.dcm", GRID)
    np.testing.assert_array_equal(found.labels, numbered)
    assert found.names == {1: "a", 2: "b", 3: "c"}


def test_names_in_nrrd_keep_all_their_letters(tmp_path):
    path = seg_nrrd(tmp_path / "a.seg.nrrd", LABELS, [("NAME", 0, 3)])
    path.write_bytes(path.read_bytes().replace(b"NAME", "Körper 肝脏".encode()))
    assert load_labels(path).names == {3: "Körper 肝脏"}


def square(z, half, kind="CLOSED_PLANAR"):
    corners = [(-half, -half, z), (half, -half, z), (half, half, z), (-half, half, z)]
    return dataset(ContourGeometricType=kind, ContourData=np.ravel(corners).tolist())


def rtstruct(path, regions):
    """`regions` gives each name its contours. They are numbered from 0, as some programs do."""
    made = dataset(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.2.8", Modality="RTSTRUCT")
    made.StructureSetROISequence = [
        dataset(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID="1.2.3.5") for n, name in enumerate(regions)
    ]
    made.ROIContourSequence = [
        dataset(ReferencedROINumber=n, ROIDisplayColor=[255, 128, 0], ContourSequence=contours)
        for n, contours in enumerate(regions.values())
    ]
    save(made, path)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_rtstruct_is_filled_on_any_grid_with_its_holes_and_gaps(tmp_path, seed):
    levels = [-6, -4, -2, 4, 6]  # none at 0 and 2
    tube = [square(z, half) for z in levels for half in (9, 4)]
    path = rtstruct(tmp_path / "rs.dcm", {"tube": tube, "marker": [square(0, 1, "POINT")]})
    random = np.random.default_rng(seed)
    matrix = (Rotation.random(rng=random).as_matrix() if seed else np.eye(3)) * (1.1, -1.3, 0.9 if seed % 2 else 3.1)
    grid = Grid((30, 30, 30), nibabel.affines.from_matvec(matrix, matrix @ [-14.3, -14.6, -14.2]))
    x, y, z = nibabel.affines.apply_affine(grid.affine, np.indices(grid.shape).T).T
    side = np.maximum(abs(x), abs(y))
    expected = (side > 4) & (side < 9) & (abs(z[..., None] - levels).min(axis=-1) < 1)
    found = load_labels(path, grid)
    np.testing.assert_array_equal(found.labels, expected)
    assert (found.names[1], found.colors[1]) == ("tube", "#ff8000")


def test_rtstruct_is_in_lps_and_needs_a_scan_with_a_position(tmp_path):
    triangle = dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=[-9, -18, 34, -6, -18, 34, -8, -15, 34])
    path = rtstruct(tmp_path / "rs.dcm", {"spot": [triangle]})
    assert np.argwhere(load_labels(path, GRID).labels).tolist() == [[1, 1, 1]]
    for grid, message in ((None, "with its scan"), (Grid.unknown(SHAPE, (2, 3, 4)), "--pair-labels position")):
        with pytest.raises(PetsegError, match=message):
            load_labels(path, grid)


def test_dicom_labels_from_another_examination_are_refused(tmp_path):
    path = rtstruct(tmp_path / "rs.dcm", {"all": [square(34, 99)]})
    assert load_labels(path, load_scan(dicom(tmp_path / "same")).grid).sizes == {1: 30}
    other = dicom(tmp_path / "other", lambda image, *_: setattr(image, "FrameOfReferenceUID", "1.2.3.6"))
    with pytest.raises(PetsegError, match="another DICOM frame of reference"):
        load_labels(path, load_scan(other).grid)
    assert load_labels(path, load_scan(other, pair_labels="position").grid).sizes == {1: 30}
