import json
import warnings
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import PetsegError, Scan, Segmentation, Timing, pvc
from petseg.io.text.tables import read_table

AFFINE = np.diag([1.5, 2.0, 2.5, 1])
FWHM = (5.0, 6.0, 7.0)
SIGMA = np.divide(FWHM, np.diag(AFFINE)[:3]) / np.sqrt(8 * np.log(2))
SHAPE = (44, 36, 26)
METHODS = [("gtm", 100), ("gtm", 20), ("sgtm", 100), ("rbv", 100), ("yang", 100)]


def ball(centre, radius, shape=SHAPE):
    return (
        sum((axis - at) ** 2 for axis, at in zip(np.ogrid[tuple(map(slice, shape))], centre, strict=True)) <= radius**2
    )


def blur(volume):
    return ndimage.gaussian_filter(np.asarray(volume, float), SIGMA)


def scan_of(*frames):
    return Scan.from_array(np.stack(frames, axis=-1), AFFINE, Timing.from_durations([60] * len(frames)), "Bq/mL")


@pytest.fixture(scope="module")
def labels():
    """A hot organ with a cold core, a lesion that touches it, and an organ that the field of view cuts."""
    image = np.zeros(SHAPE, np.uint32)
    image[ball((16, 18, 13), 8)], image[ball((16, 18, 13), 3)] = 2, 5
    image[ball((26, 18, 13), 2.5)], image[ball((38, 6, 0), 5)] = 9, 70_000
    return image


def activity(labels, levels, background):
    return np.select([labels == label for label in (2, 5, 9, 70_000)], levels, background)


LEVELS = np.array([[4.0, 0.5, 9, 2], [1, 3, 0.25, 7], [0, 0, 0, 0]])


@pytest.fixture(scope="module")
def scan(labels):
    return scan_of(*(blur(activity(labels, row, back)) for row, back in zip(LEVELS, (1, 0.5, 0), strict=True)))


@pytest.mark.parametrize(("method", "percent"), METHODS)
def test_a_noise_free_phantom_is_recovered_exactly(scan, labels, method, percent):
    found = petseg.correct(scan, labels, FWHM, method=method, inner_percent=percent)
    assert found.curves.labels == (2, 5, 9, 70_000)
    np.testing.assert_allclose(found.curves.values, LEVELS, rtol=2e-4)
    np.testing.assert_allclose(found.uncorrected.values, petseg.tacs(scan, labels).values, rtol=1e-12)
    assert [quality.status for quality in found.quality.values()] == ["ok"] * 4
    assert found.quality[9].recovery == pytest.approx(blur(labels == 9)[labels == 9].mean(), rel=1e-5)
    if found.image:
        np.testing.assert_allclose(next(found.image.frames()), activity(labels, LEVELS[0], 1), rtol=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_noisy_data_gives_the_textbook_solutions(seed):
    random = np.random.default_rng(seed)
    seeds = np.zeros((30, 21, 19), int)
    seeds.flat[random.choice(seeds.size, 20, replace=False)] = np.arange(1, 21)
    labels = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    frame = (blur(random.uniform(1, 9, 21)[labels]) + random.normal(0, 1, labels.shape)).astype(np.float32)
    masks = np.array([labels.ravel() == label for label in range(1, 21)])
    spread = np.array([blur(mask.reshape(labels.shape)).ravel() for mask in masks])
    sizes = masks.sum(axis=1)
    transfer = masks @ spread.T / sizes[:, None]

    gtm = petseg.correct(scan_of(frame), labels, FWHM)
    np.testing.assert_allclose(gtm.curves.values[0], np.linalg.solve(transfer, masks @ frame.ravel() / sizes), 1e-4)
    gains = np.sqrt(sizes * (np.linalg.inv(transfer) ** 2 / sizes).sum(axis=1))
    np.testing.assert_allclose([quality.noise_gain for quality in gtm.quality.values()], gains, 1e-4)
    assert gtm.condition_number == pytest.approx(np.linalg.cond(transfer), 1e-4)

    sgtm = petseg.correct(scan_of(frame), labels, FWHM, method="sgtm")
    np.testing.assert_allclose(sgtm.curves.values[0], np.linalg.lstsq(spread.T, frame.ravel())[0], 1e-4)
    gains = np.sqrt(sizes * np.linalg.inv(spread @ spread.T).diagonal())
    np.testing.assert_allclose([quality.noise_gain for quality in sgtm.quality.values()], gains, 1e-4)

    for method in ("rbv", "yang"):
        found = petseg.correct(scan_of(frame), labels, FWHM, method=method)
        # Yang's image is its own fixed point.
        model = np.r_[0, (gtm if method == "rbv" else found).curves.values[0]][labels]
        np.testing.assert_allclose(next(found.image.frames()), frame * model / blur(model), rtol=2e-4)


def test_the_inner_voxels_are_the_deepest_and_withstand_a_misplaced_border(labels):
    segmentation = Segmentation(labels, scan_of(labels).grid)
    inner, share = pvc.inner_labels(segmentation, pvc.Options(FWHM, inner_percent=30)) == 2, blur(labels == 2)
    assert 0.3 <= inner.sum() / (labels == 2).sum() < 0.32
    assert share[inner].min() > share[(labels == 2) & ~inner].max()

    scan, shifted = scan_of(blur(1 + 9 * ball((22, 18, 13), 8))), ball((24, 18, 13), 8)
    whole, core = (petseg.correct(scan, shifted, FWHM, inner_percent=p).curves.values[0, 0] for p in (100, 20))
    assert abs(core - 10) < abs(whole - 10) / 3


@pytest.mark.parametrize("method", ["gtm", "sgtm"])
def test_unlabelled_organs_body_and_air_need_no_regions(method):
    shape = (80, 50, 40)
    body, liver = ball((40, 25, 20), 34, shape) & ball((40, 25, 20), 300, shape), ball((26, 25, 20), 16, shape)
    lesions = 1 * ball((26, 25, 20), 3, shape) + 2 * ball((56, 25, 20), 3, shape) + 3 * ball((68, 25, 20), 3, shape)
    frame = blur(np.select([lesions == 1, lesions > 1, liver, body], [2, 4, 10, 1]))
    found = petseg.correct(scan_of(frame), lesions, FWHM, method=method)
    np.testing.assert_allclose(found.curves.values[0], [2, 4, 4], rtol=0.01 if method == "gtm" else 0.03)


def test_bad_regions_are_named_and_spoil_no_other(labels):
    labels = labels.copy()
    labels[16, 18, 19] = 3
    woven = ball((34, 26, 16), 6)
    labels[woven] = 20 + np.indices(SHAPE).sum(axis=0)[woven] % 2
    truth = np.select([labels == 3, woven], [30, 6], activity(labels, LEVELS[0], 1))
    scan = scan_of(blur(truth))
    segmentation = Segmentation(labels, scan.grid, {2: "liver", 3: "speck", 4: "absent", 20: "warp", 21: "weft"})
    with pytest.warns(UserWarning) as caught:
        found = petseg.correct(scan, segmentation, FWHM)

    said = " ".join(str(warning.message) for warning in caught)
    assert all(name in said for name in ("speck", "absent", "warp, weft"))
    assert "liver" not in said
    assert found.quality[4].status == "empty"
    assert [found.quality[label].inseparable_from for label in (3, 20, 21)] == ["liver", "weft", "warp"]
    np.testing.assert_allclose([found.curves[label][0] for label in (2, 5, 9, 70_000)], LEVELS[0], rtol=1e-3)
    np.testing.assert_allclose([found.curves["warp"], found.curves["weft"]], 6, rtol=0.01)
    assert found.curves["speck"] > found.uncorrected["speck"]
    assert found.condition_number > 100


@pytest.mark.parametrize("method", ["gtm", "sgtm", "rbv", "yang"])
def test_scattered_clusters_give_finite_and_tame_curves(method):
    random = np.random.default_rng(0)
    labels = random.integers(1, 30, SHAPE) * ball((22, 18, 13), 11)
    scan = scan_of(blur(5.0 * (labels > 0)) + random.normal(0, 0.2, SHAPE))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = petseg.correct(scan, labels, FWHM, method=method)
    np.testing.assert_allclose(found.curves.values, 5, rtol=0.1)


@pytest.mark.parametrize(("method", "percent"), METHODS)
def test_nan_outside_the_field_of_view_changes_nothing(labels, method, percent):
    frame = blur(activity(labels, LEVELS[0], 1))
    frame[:10], frame[32:, :14] = np.nan, np.nan
    with pytest.warns(UserWarning, match="segment_70000"):
        found = petseg.correct(scan_of(frame), labels, FWHM, method=method, inner_percent=percent)
    assert found.curves.labels == (2, 5, 9)
    np.testing.assert_allclose(found.curves.values[0], LEVELS[0, :3], rtol=0.01)
    assert found.image is None or np.isfinite(next(found.image.frames())).all()


def test_a_region_with_a_gap_is_left_out(labels):
    frame = blur(activity(labels, LEVELS[0], 1))
    with pytest.warns(UserWarning, match="only NaN"):
        found = petseg.correct(scan_of(frame, np.where(labels == 70_000, np.nan, frame)), labels, FWHM)
    assert found.quality[70_000].status == "gaps"
    np.testing.assert_allclose(found.curves.values, [LEVELS[0, :3]] * 2, rtol=1e-3)


def test_too_wide_a_fwhm_shows_as_a_negative_region(scan, labels):
    with pytest.warns(UserWarning, match="below zero: segment_5"):
        petseg.correct(scan_of(next(scan.frames())), labels, np.multiply(FWHM, 1.3))


def test_one_slice_threads_and_flips(scan, labels):
    plane = labels[..., 13:14]
    found = petseg.correct(scan_of(blur(activity(plane, LEVELS[0], 1))), plane, FWHM)
    np.testing.assert_allclose(found.curves.values[0], LEVELS[0, :3], rtol=1e-4)

    noisy = next(scan.frames()) + np.random.default_rng(1).normal(0, 1, SHAPE)
    one, three = (petseg.correct(scan_of(noisy), labels, FWHM, inner_percent=40, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.curves.values, three.curves.values)
    flipped = petseg.correct(scan_of(np.flip(noisy)), np.flip(labels), FWHM, inner_percent=40)
    np.testing.assert_allclose(flipped.curves.values, one.curves.values, rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fwhm": 0}, "positive"),
        ({"fwhm": None}, "positive"),
        ({"fwhm": "6,7"}, "like 6.5"),
        ({"fwhm": float("nan")}, "positive"),
        ({"fwhm": 600}, "in mm"),
        ({"method": "mg"}, "gtm, sgtm"),
        ({"inner_percent": 0}, "more than 0"),
        ({"inner_percent": 50, "method": "sgtm"}, "every voxel"),
        ({"labels": np.zeros(SHAPE)}, "no region"),
        ({"labels": np.arange(np.prod(SHAPE)).reshape(SHAPE)}, "limit is 2000"),
        ({"scan": scan_of(np.zeros(SHAPE))}, "zero in every region"),
        ({"scan": scan_of(np.ones(SHAPE), np.full(SHAPE, np.nan))}, "frame 2"),
    ],
)
def test_bad_input_is_refused(scan, labels, change, message):
    with pytest.raises(PetsegError, match=message), warnings.catch_warnings(action="ignore", category=UserWarning):
        petseg.correct(**{"scan": scan, "labels": labels, "fwhm": FWHM} | change)


def test_the_command_writes_curves_quality_and_image(cli, nifti, tmp_path, scan, labels):
    pet = nifti("a_pet.nii", np.stack(list(scan.frames()), axis=-1), AFFINE, scan.timing)
    mirrored = AFFINE @ [[-1, 0, 0, SHAPE[0] - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    atlas, out = nifti("atlas.nii", labels[::-1], mirrored), tmp_path / "out"
    (tmp_path / "atlas.tsv").write_text("index\tname\n2\tliver\n4\tabsent\n")

    assert cli("pvc", pet, atlas, "-o", out).status == 2
    for method in ("gtm", "rbv"):
        run = cli("pvc", pet, atlas, "--fwhm", "5,6,7", "-o", out, "--method", method)
        assert (run.status, "absent" in run.err) == (0, True)
        table = read_table(out / f"a_seg-labels_pvc-{method}_tacs.tsv")
        assert table.header[2] == "liver"
        np.testing.assert_allclose(table.matrix()[:, 2:], LEVELS, rtol=1e-3)
    assert "--force" in cli("pvc", pet, atlas, "--fwhm", "4", "-o", out).err

    np.testing.assert_allclose(
        read_table(out / "a_seg-labels_tacs.tsv").matrix()[:, 2:], petseg.tacs(scan, labels).values
    )
    assert read_table(out / "a_seg-labels_pvc-gtm_quality.tsv").texts(2) == ["ok", "empty", "ok", "ok", "ok"]
    assert json.loads((out / "a_seg-labels_pvc-gtm_tacs.json").read_text())["PartialVolumeCorrection"]["FWHM"] == [
        5,
        6,
        7,
    ]
    image = out / "a_seg-labels_pvc-rbv_pet.nii.gz"
    np.testing.assert_allclose(nibabel.load(image).dataobj[..., 1], activity(labels, LEVELS[1], 0.5), rtol=1e-3)
    assert str(petseg.io.load_scan(image).timing) == str(scan.timing)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_segment_corrects_and_a_saved_result_can_be_corrected_again(cli, phantom, phantom_file, tmp_path):
    assert cli("segment", phantom_file, "-o", tmp_path / "no", "--inner-percent", 20).status == 2
    options = ["--method", "kmeans", "--segments", 5, "--fwhm", 4, "--inner-percent", 50]
    assert cli("segment", phantom_file, "-o", tmp_path / "out", *options).status == 0
    loaded = petseg.load(tmp_path / "out")
    direct = petseg.correct(phantom.scan, loaded, 4, inner_percent=50)
    np.testing.assert_allclose(loaded.correction.curves.values, direct.curves.values, rtol=1e-6)
    assert (loaded.correction.quality, loaded.correction.options) == (direct.quality, direct.options)

    edited = replace(loaded, segmentation=phantom.truth)
    with pytest.raises(PetsegError, match="--scan"):
        edited.corrected()
    again = replace(edited, scan=phantom.scan).corrected()
    assert again.correction.curves["myocardium"][-1] == pytest.approx(phantom.curves["myocardium"][-1], rel=0.03)


def test_the_command_takes_names_as_tacs_does(cli, nifti, tmp_path, scan, labels):
    pet, atlas = nifti("a.nii", next(scan.frames()), AFFINE), nifti("atlas.nii", labels, AFFINE)
    (names := tmp_path / "names.csv").write_text("index,name\n2,liver\n")
    assert cli("pvc", pet, atlas, "--fwhm", "5,6,7", "--names", names, "-o", tmp_path / "out").status == 0
    assert read_table(tmp_path / "out/a_seg-labels_pvc-gtm_tacs.tsv").header[2] == "liver"


def test_new_curves_take_the_corrections_of_the_old_ones_away(cli, nifti, tmp_path, scan, labels):
    pet, atlas = nifti("a.nii", next(scan.frames()), AFFINE), nifti("atlas.nii", labels, AFFINE)
    other, out = nifti("other.nii", np.minimum(labels, 2), AFFINE), tmp_path / "out"
    assert cli("pvc", pet, atlas, "--fwhm", "5,6,7", "-o", out).status == 0
    assert cli("tacs", pet, atlas, "-o", out, "--force").status == 0
    assert list(out.glob("*pvc-gtm*"))
    assert "Removed" in cli("pvc", pet, other, "--fwhm", "5,6,7", "--method", "sgtm", "-o", out, "--force").err
    assert (len(list(out.glob("*pvc-gtm*"))), len(list(out.glob("*pvc-sgtm_tacs.tsv")))) == (0, 1)
    assert cli("tacs", pet, atlas, "-o", out, "--force").status == 0
    assert not list(out.glob("*pvc*"))


def body_with_organs(fwhm, noise=0.0):
    shape = (64, 64, 64)
    organs = [((32, 32, 32), 27, 1), ((22, 32, 25), 9, 4), ((42, 32, 42), 5, 6), ((40, 22, 25), 3, 3)]
    sharp = sum(level * ball(centre, radius, shape) for centre, radius, level in organs).astype(float)
    image = ndimage.gaussian_filter(sharp, np.divide(fwhm, 2.3548))
    return (image + noise * np.sqrt(image) * np.random.default_rng(0).normal(size=shape)).astype(np.float32)


@pytest.mark.parametrize(("fwhm", "noise"), [(2, 0), (3, 0.15), (5, 0.15), ((2, 3, 4), 0)])
def test_the_resolution_is_measured_without_labels(fwhm, noise):
    found = pvc.measure_fwhm(body_with_organs(fwhm, noise), np.full(3, 2.0))
    np.testing.assert_allclose(found, 2 * np.broadcast_to(fwhm, 3), rtol=0.1)


def test_a_mask_and_nan_are_not_taken_for_sharp_edges():
    image = body_with_organs(4, 0.1) * ball((32, 32, 32), 22, (64, 64, 64))
    image[:6] = np.nan
    np.testing.assert_allclose(pvc.measure_fwhm(image, np.ones(3)), 4, rtol=0.1)


@pytest.mark.parametrize("kind", ["noise", "blob", "even", "zero", "unblurred"])
def test_an_image_without_blurred_edges_has_no_resolution(kind):
    images = {
        "noise": lambda: 10 + ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 40)), 1),
        "blob": lambda: np.exp(-((np.indices((40, 40, 40)) - 20) ** 2).sum(axis=0) / 100),
        "even": lambda: np.ones((40, 40, 40)),
        "zero": lambda: np.zeros((40, 40, 40)),
        "unblurred": lambda: body_with_organs(0),
    }
    with pytest.raises(PetsegError, match=r"Cannot measure.*Give --fwhm in mm"):
        pvc.measure_fwhm(images[kind]().astype(np.float32), np.ones(3))


def test_a_measured_fwhm_corrects_and_is_recorded(cli, nifti, tmp_path):
    pet = nifti("a_pet.nii", body_with_organs(4, 0.1), np.diag([2, 2, 2, 1]))
    organ = nifti("organ.nii", ball((42, 32, 42), 5, (64, 64, 64)).astype("u1"), np.diag([2, 2, 2, 1]))
    run = cli("pvc", pet, organ, "--fwhm", "auto", "-o", tmp_path / "out")
    assert "(measured)" in run.out + run.err
    recorded = json.loads(next(tmp_path.glob("out/*pvc-gtm_tacs.json")).read_text())["PartialVolumeCorrection"]
    assert recorded["FWHMMeasured"]
    assert recorded["FWHM"] == pytest.approx([8] * 3, rel=0.1)
    assert read_table(next(tmp_path.glob("out/*pvc-gtm_tacs.tsv"))).numbers(2)[0] == pytest.approx(7, rel=0.05)


@pytest.mark.parametrize("voxel_mm", [1, 3])
def test_a_fwhm_in_centimetres_is_refused(voxel_mm):
    scan = Scan.from_array(body_with_organs(6.5 / voxel_mm), np.diag([voxel_mm] * 3 + [1]))
    with pytest.raises(PetsegError, match="in cm"):
        petseg.correct(scan, ball((42, 32, 42), 5, (64, 64, 64)), 0.65)


def test_spill_and_sensitivity_agree_with_their_definitions(labels):
    frame = blur(activity(labels, LEVELS[0], 1))
    with pytest.warns(UserWarning):
        found, wider = (petseg.correct(scan_of(frame), labels, width) for width in (FWHM, np.multiply(FWHM, 1.1)))
    quality = found.quality
    changes = wider.curves.values[0] / found.curves.values[0] - 1
    np.testing.assert_allclose([each.fwhm_sensitivity for each in quality.values()], changes, rtol=0.25)
    for label, level in zip((2, 5, 9), LEVELS[0], strict=False):
        own = blur(level * (labels == label))[labels == label].mean()
        assert quality[label].spill == pytest.approx(1 - own / frame[labels == label].mean(), abs=1e-3)


def test_a_pool_that_is_sound_early_and_drowned_late_is_unreliable(labels):
    early, late = ([1, 9, 1, 1], 0.5), ([9, 0.3, 1, 1], 0.5)
    scan = scan_of(*(blur(activity(labels, *frame)) for frame in (early, early, early, late)))
    named = Segmentation(labels, scan.grid, {2: "wall", 5: "cavity", 9: "hot_spot_1"})
    with pytest.warns(UserWarning, match="Unreliable") as caught:
        found = petseg.correct(scan, named, FWHM)
    assert found.quality[5].late_spill > 0.9 > 0.3 > found.quality[5].spill
    assert found.quality[2].reliable
    assert {5, 9} <= found.unreliable.keys()
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == ["cavity."]


def test_a_region_named_as_blood_must_clear(labels):
    frames = [blur(activity(labels, [level, 1, 1, 1], 1)) for level in (1, 2, 3, 4, 5)]
    scan = scan_of(*frames)
    with pytest.warns(UserWarning, match="Named as blood"):
        assert petseg.correct(scan, Segmentation(labels == 2, scan.grid, {1: "blood_pool"}), FWHM).unreliable
    assert not petseg.correct(
        scan_of(*frames[::-1]), Segmentation(labels == 2, scan.grid, {1: "aorta"}), FWHM
    ).unreliable


def test_a_bladder_must_fill_and_a_thin_outline_that_was_found_is_doubted(labels):
    scan = scan_of(*(blur(activity(labels, [level, 1, 9, 1], 1)) for level in (5, 4, 3, 2, 1)))
    given = Segmentation(labels, scan.grid, {2: "urinary_bladder"})
    with pytest.warns(UserWarning, match="blood or urine"):
        plain = petseg.correct(scan, given, FWHM).quality
        found = pvc.correct(scan, replace(given, columns={"evidence": {9: "inferred"}}), pvc.Options(FWHM)).quality
    assert (plain[2].status, plain[9].status, found[9].status) == ("misnamed", "ok", "unreliable")


def test_labels_without_a_region_have_no_inner_voxels():
    nothing = petseg.Segmentation(np.zeros((5, 5, 5)), petseg.Scan.from_array(np.ones((5, 5, 5))).grid)
    assert not petseg.pvc.inner_labels(nothing, petseg.pvc.Options(2, inner_percent=20)).any()
