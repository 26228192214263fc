from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import optimize

import petseg
from petseg import PetsegError, Scan, Segmentation, Timing, supervised
from petseg.io import load_classes, write_classes
from petseg.io.text.tables import read_table

NAMES = {1: "grey", 2: "white", 3: "blood", 4: "high binding"}
TIMING = Timing.parse("6x15,4x60,5x300,3x600")


def brain(seed, timing=TIMING, dose=1.0, noise=0.02):
    """A simulated brain of four classes and a rim of none, with its labels, mask and true curves."""
    radius = np.sqrt(sum((axis - 11.5) ** 2 for axis in np.ogrid[:24, :24, :24]))
    labels = np.select([radius < 6, radius < 9], [2, 1])
    labels[10:13, 10:13, 4:9], labels[13:18, 12:17, 12:16] = 3, 4
    minutes = timing.middle / 60
    uptake = 1 - np.exp(-2 * minutes)
    curves = dose * np.array(
        [
            uptake * (3 + 2 * np.sin(minutes / 6)),
            14 * uptake * np.exp(-minutes / 25),
            6 * uptake * np.exp(-minutes / 90),
            300 * minutes * np.exp(-2.5 * minutes) + 3 * uptake,
            12 * uptake * (1.4 - 0.4 * np.exp(-minutes / 15)),
        ]
    )
    mask = radius < 10
    data = curves[labels] * mask[..., None] * np.random.default_rng(seed).normal(1, noise, (*labels.shape, len(timing)))
    scan = Scan.from_array(data, np.diag([2, 2, 2, 1]), timing, "Bq/mL")
    return scan, Segmentation(labels, scan.grid, NAMES), mask, curves


@pytest.fixture(scope="module")
def classes():
    scans, labels, masks, _ = zip(brain(1), brain(2, Timing.parse("12x10,8x60,10x300"), dose=3), strict=True)
    return petseg.make_classes(scans, labels, masks)


@pytest.mark.parametrize(("frames", "count"), [(26, 1), (26, 4), (20, 6), (30, 12), (70, 40)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nnls_equals_scipy(frames, count, dtype):
    random = np.random.default_rng(count)
    basis = random.normal(size=(frames, count)) + random.normal(size=(frames, 1))
    curves = (random.normal(size=(300, count)) @ basis.T + random.normal(size=(300, frames))).astype(dtype)
    curves[0] = 0
    weights, residuals = supervised.nnls(basis, np.asfortranarray(curves) if count % 4 else curves)
    expected = [optimize.nnls(basis, curve.astype(float)) for curve in curves]
    np.testing.assert_allclose(weights, [row for row, _ in expected], atol=1e-9)
    np.testing.assert_allclose(residuals, [residual for _, residual in expected], atol=1e-9)


def test_classes_that_cancel_to_within_rounding_do_not_blow_up():
    random = np.random.default_rng(0)
    basis = random.normal(size=(20, 3))
    basis = np.column_stack([basis, -basis.sum(axis=1)]).round(6)
    weights, _ = supervised.nnls(basis, basis[:, 0] + random.normal(0, 0.01, (200, 20)))
    np.testing.assert_allclose(weights - [1, 0, 0, 0], 0, atol=0.03)
    with pytest.raises(PetsegError, match="NaN"):
        supervised.nnls(basis, np.full((1, 20), np.nan))


def test_class_curves_are_mean_z_scores():
    scan, labels, mask, _ = brain(3)
    voxels = np.stack([frame[mask] for frame in scan.frames()], axis=-1).astype(float)
    scores = (voxels - voxels.mean(axis=0)) / voxels.std(axis=0, ddof=1)
    made = petseg.make_classes([scan], [labels], [mask], use=["white", "grey"], blood_voxels=40)
    assert (made.names, made.mask) == (("white", "grey", "blood"), "given")
    expected = np.transpose([scores[labels.labels[mask] == label].mean(axis=0) for label in (2, 1, 3)])
    np.testing.assert_allclose(made.values[:, :2], expected[:, :2], atol=1e-5)
    np.testing.assert_allclose(made.values[:, 2], expected[:, 2], atol=0.05)
    with pytest.raises(PetsegError, match="no liver"):
        petseg.make_classes([scan], [labels], use=["grey", "liver"])


def test_a_new_subject_with_other_frames_gets_its_classes_and_reference(classes):
    scan, truth, mask, curves = brain(4, Timing.parse("9x10,6x90,6x400"), dose=50, noise=0.01)
    result = petseg.segment(scan, method="supervised", classes=classes, mask=mask, threshold=0.8)
    assert result.curves.names == tuple(NAMES.values())
    assert (result.labels == truth.labels)[truth.labels > 0].mean() > 0.98
    assert not result.labels[~mask].any()
    np.testing.assert_allclose(result.other_curves["reference"]["grey"], curves[1], rtol=0.005)
    ratios = sum(image for name, image in result.images.items() if name.endswith("probseg"))
    np.testing.assert_allclose(ratios[truth.labels > 0], 1, rtol=1e-5)
    again = petseg.segment(scan, petseg.Settings(**result.segmentation.settings), mask=mask)
    np.testing.assert_array_equal(again.labels, result.labels)


def test_the_fit_follows_the_published_steps(classes):
    scan, _, mask, _ = brain(5, Timing.parse("2x5,3x40,8x200,3x1200"), noise=0.1)
    with pytest.warns(UserWarning, match="2 frames are not fitted"):
        fit = supervised.fit(scan, mask, classes)
    raw = np.stack([frame.T[mask.T] for frame in scan.frames()], axis=-1).astype(float)
    scores = ((raw - raw.mean(axis=0)) / raw.std(axis=0, ddof=1))[:, :-2]
    basis = np.transpose([np.interp(scan.timing.middle[:-2], [0, *classes.times], [0, *c]) for c in classes.values.T])
    weights = np.array([optimize.nnls(basis, score)[0] for score in scores])
    np.testing.assert_allclose(fit.weights, weights, atol=1e-4)
    grey = weights[:, 0] > 0.9 * weights.sum(axis=1)
    np.testing.assert_allclose(fit.reference()[0], raw[grey].mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(fit.reference(0, None)[0], np.average(raw, 0, weights[:, 0]), rtol=1e-5)
    left = np.indices(mask.shape)[0] < 9
    assert fit.reference(within=left)[1] == (grey & left.T[mask.T]).sum()
    with pytest.raises(PetsegError, match="No voxel qualifies"):
        fit.reference(within=~mask)


def test_the_commands_from_labelled_scans_to_reference_curve(cli, nifti, tmp_path):
    scan, labels, mask, curves = brain(6)
    pet = nifti("a_pet.nii", np.stack(list(scan.frames()), axis=-1), scan.grid.affine, TIMING)
    tissues, inside = nifti("t.nii", labels.labels, scan.grid.affine), nifti("m.nii", mask * 1.0, scan.grid.affine)
    (tmp_path / "t.tsv").write_text("index\tname\n" + "".join(f"{i}\t{name}\n" for i, name in NAMES.items()))
    of_body, of_brain = tmp_path / "body.tsv", tmp_path / "brain.tsv"
    assert cli("classes", pet, tissues, pet, tissues, "-o", of_body).status == 0
    assert cli("classes", pet, tissues, "--mask", inside, "--use", "white", "grey", "-o", of_brain).status == 0
    assert cli("classes", pet, "-o", tmp_path / "odd.tsv").status == 2

    segment = ["segment", pet, "--method", "supervised", "-o", tmp_path / "out"]
    assert "--classes" in cli(*segment).err
    assert "--mask" in cli(*segment, "--classes", of_brain).err
    assert cli(*segment, "--classes", of_body, "--reference", "high binding").status == 0
    base = f"{tmp_path}/out/a_seg-supervised"
    np.testing.assert_allclose(read_table(f"{base}_desc-reference_tacs.tsv").numbers(2), curves[4], rtol=0.01)
    assert nibabel.load(f"{base}_label-highbinding_probseg.nii.gz").get_fdata()[labels.labels == 4].mean() > 0.8
    assert str(tmp_path) not in (tmp_path / "out/a_seg-supervised_dseg.json").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1,-1\n2,0.25,3\n",
        "\ufeffMy classes\r\nTime (min);class_1;class_2\r\n0,5;1;-1\r\n\r\n2;0,25;3\r\n",
        "class_1,class_2,time_s\n1,-1,30\n0.25,3,120\n",
        ",time_s,class_1,class_2\n0,30,1,-1\n1,120,0.25,3\n",
        "frame_start\tframe_end\tclass_1\tclass_2\n0\t60\t1\t-1\n60\t180\t0.25\t3\n",
        "start[minutes] end[z] class_1 class_2\n0 1 1 -1\n1 3 0.25 3\n",
    ],
)
def test_class_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "c.csv").write_bytes(text.encode())
    expected = {"names": ["class_1", "class_2"], "times": [30, 120], "values": [[1, -1], [0.25, 3]], "mask": "given"}
    assert load_classes(tmp_path / "c.csv", TIMING).plain() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("30,1,2\n3000,1,2\n", "time_s"),
        ("2,1,2\n1,1,2\n", "do not rise"),
        ("about 1,0.5,0.25\n2,1,2\n3,1,2\n", "first row"),
        ("1,1\n2,1\n", "1 classes"),
        ("1,15000,2\n2,1,2\n", "no z-scores"),
        ("time_s,a,A\n1,1,2\n", "name of its own"),
        ("# petseg classes: format 2\ntime_s,a,b\n1,1,2\n", "format 2"),
    ],
)
def test_unusable_class_tables_are_refused(tmp_path, text, message):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(PetsegError, match=message):
        load_classes(tmp_path / "c.csv", TIMING)


def test_written_classes_come_back(tmp_path, classes):
    write_classes(tmp_path / "c.tsv", replace(classes, mask="body"))
    loaded = load_classes(tmp_path / "c.tsv")
    assert (loaded.names, loaded.mask) == (classes.names, "body")
    np.testing.assert_allclose(loaded.values, classes.values, rtol=1e-9)
