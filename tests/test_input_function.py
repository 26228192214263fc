import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal

import petseg
from petseg import PetsegError, Scan, Segmentation, Timing, pvc
from petseg.io.text.tables import read_table
from petseg.kinetics import input_function
from petseg.kinetics.blood import Blood, joined
from petseg.prepare import frames
from petseg.report import blood as report

SHAPE = (56, 40, 84)
FAST = Timing.parse("16x4,4x15,4x60,2x600")
RESOLUTION = pvc.Options(7.5)
TISSUES = ["air", "muscle", "lungs", "wall", "right", "left", "aorta", "kidney", "vein"]
ID = {name: index for index, name in enumerate(TISSUES)}


def ellipsoid(centre, radii):
    return sum(((axis - c) / r) ** 2 for axis, c, r in zip(np.ogrid[:56, :40, :84], centre, radii, strict=True)) <= 1


def anatomy():
    """A trunk in RAS, 5 mm to a voxel if it is a person's."""
    tissues = np.zeros(SHAPE, int)
    for name, centre, radii in [
        ("muscle", (28, 20, 42), (27, 18, 70)),
        ("lungs", (13, 19, 58), (9, 12, 18)),
        ("lungs", (43, 19, 58), (9, 12, 18)),
        ("wall", (22, 20, 52), (7.5, 7.5, 9)),
        ("right", (33, 24, 52), (5.5, 6, 8)),
        ("left", (22, 20, 52), (5, 5, 6.5)),
        ("aorta", (27, 9, 36), (2.2, 2.2, 34)),
        ("kidney", (16, 13, 20), (6, 6, 10)),
        ("vein", (49, 24, 66), (1.2, 1.2, 18)),
        ("vein", (41, 24, 62), (10, 1.2, 1.2)),
    ]:
        tissues[ellipsoid(centre, radii)] = ID[name]
    return tissues


def simulate(timing=FAST, delay=5, transit=6, voxel_mm=5.0, stuck=0.02, trapping=0.05, vein=15):
    """A scan with a vein 15 times as bright as the heart, and the left heart's true curve."""
    seconds = np.arange(0, timing.end[-1] + 1, 0.5)

    def through(curve, mean_time, lag=0.0):
        kernel = np.exp(-seconds / mean_time)
        return np.interp(seconds - lag, seconds, signal.fftconvolve(curve, kernel / kernel.sum())[: len(seconds)], 0)

    since = np.maximum(seconds - delay, 0)
    bolus = 100 * (since / 4) ** 2 * np.exp(2 - since / 2)
    right = through(bolus, 2, 2) + 12 * (1 - np.exp(-since / 25)) * np.exp(-since / 900)
    left = through(right, transit / 2, transit / 2)
    wall = 0.1 * left + trapping * np.cumsum(left) / 120
    curves = [0 * left, 0.5 * through(left, 400), 0.3 * (left + right) / 2, wall, right, left, through(left, 1, 2)]
    curves += [0.9 * through(left, 25, 3), vein * bolus + stuck * np.cumsum(bolus)]
    means = np.array(
        [
            [curve[(seconds >= a) & (seconds < b)].mean() for curve in curves]
            for a, b in zip(timing.start, timing.end, strict=True)
        ]
    )
    tissues, random = anatomy(), np.random.default_rng(0)
    clean = [ndimage.gaussian_filter(row.astype("f4")[tissues], 1.5 / 2.3548) for row in np.maximum(means, 0)]
    noisy = [
        f + np.sqrt(f / d) * random.standard_normal(SHAPE, "f4") for f, d in zip(clean, timing.duration, strict=True)
    ]
    return Scan.from_array(np.stack(noisy, axis=-1), np.diag([voxel_mm] * 3 + [1]), timing, "Bq/mL"), means[
        :, ID["left"]
    ]


def data_of(scan):
    return np.stack(list(scan.frames()), axis=-1)


def with_data(scan, data):
    return Scan.from_array(data, scan.grid.affine, scan.timing, scan.units)


def derived(scan, body=None, resolution=RESOLUTION, **options):
    labels = Segmentation(anatomy() > 0 if body is None else body, scan.grid)
    return input_function.derive(scan, labels, resolution, input_function.Options(**options))


def sampled(scan, truth):
    """Three samples, in the middle of the last frames."""
    return Blood(scan.timing.middle[-3:], truth[-3:], parent_fraction=[0.6, 0.4, 0.3], units="Bq/mL", source="late.tsv")


def area(curve, scan):
    return curve @ scan.timing.duration


def share_in(found, *names):
    return np.isin(anatomy()[found.voxels.labels > 0], [ID[name] for name in names]).mean()


@pytest.fixture(scope="module")
def person():
    return simulate()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "case",
    [
        {},
        {"delay": 31, "stuck": 0.3},
        {"trapping": 0.5, "transit": 9},
        {"voxel_mm": 0.4, "transit": 2.5, "timing": Timing.parse("24x1,6x5,4x30,2x600")},
    ],
)
def test_the_left_heart_is_found_past_vein_right_heart_and_kidney(case):
    scan, truth = simulate(**case)
    found = derived(scan, resolution=pvc.Options(1.5 * scan.grid.voxel_mm[0]))
    assert share_in(found, "left", "aorta") > 0.98
    assert found.shows_bolus
    assert found.values @ scan.timing.duration == pytest.approx(truth @ scan.timing.duration, rel=0.04)
    assert found.values.max() == pytest.approx(truth.max(), rel=0.06)


def test_the_order_of_filling_decides_whatever_the_orientation(person):
    scan, _ = person
    turned = Scan.from_array(data_of(scan)[::-1, ::-1, ::-1], scan.grid.affine, scan.timing)
    np.testing.assert_allclose(derived(turned, anatomy()[::-1, ::-1, ::-1] > 0).values, derived(scan).values, atol=0.5)


def test_long_frames_keep_the_area_and_say_that_the_bolus_is_lost():
    scan, truth = simulate(Timing.parse("5x60,4x300"))
    with pytest.warns(UserWarning) as caught:
        found = derived(scan)
    assert "cannot show the bolus" in " ".join(str(warning.message) for warning in caught)
    assert not found.shows_bolus
    assert share_in(found, "left", "right") > 0.98
    assert found.values @ scan.timing.duration == pytest.approx(truth @ scan.timing.duration, rel=0.04)


def test_each_of_two_animals_has_its_own_blood(person):
    scan, truth = person
    gap = np.zeros((4, *SHAPE[1:], scan.n_frames), "f4")
    pair = with_data(scan, np.concatenate([data_of(scan), gap, data_of(scan) * 0.7]))
    second = np.indices(pair.grid.shape)[0] > 57
    body = np.concatenate([anatomy(), gap[..., 0], anatomy()]) > 0
    animals = Segmentation(body * (1 + second), pair.grid, columns={"subject": {1: "1", 2: "2"}})
    with pytest.raises(PetsegError, match="Choose one of 1, 2 with --subject"):
        input_function.derive(pair, animals, RESOLUTION)
    both = input_function.derive_each(pair, animals, RESOLUTION)
    assert [found.subject for found in both] == [1, 2]
    assert [found.values.max() / truth.max() for found in both] == pytest.approx([1, 0.7], rel=0.06)
    assert petseg.blood(pair, 7.5, mask=body & second).values.max() == pytest.approx(0.7 * truth.max(), rel=0.06)


def test_the_right_ventricle_comes_first_and_then_equals_the_left(person):
    scan, truth = person
    blood = derived(scan).blood
    assert blood.right_ventricle.argmax() < blood.whole_blood.argmax()
    assert area(blood.right_ventricle, scan) == pytest.approx(area(truth, scan), rel=0.04)
    np.testing.assert_array_equal(blood.right_ventricle[-8:], blood.whole_blood[-8:])


def test_a_kidney_is_not_taken_for_blood_where_the_heart_is_out_of_view(person):
    scan, _ = person
    with pytest.raises(PetsegError, match="heart may be out of view"):
        derived(with_data(scan, data_of(scan)[:, :, :40]), anatomy()[:, :, :40] > 0)


def test_a_late_scan_is_refused_or_begins_with_the_population_curve(person):
    scan, truth = person
    late = frames.select(scan, range(20, scan.n_frames))
    named = Segmentation(anatomy(), scan.grid, {ID["left"]: "blood_pool"})
    with pytest.raises(PetsegError, match=r"start 124 s after the injection.*--population"):
        input_function.derive(late, named, RESOLUTION)
    typical = Blood.from_frames(scan.timing, truth / 37, source="typical.tsv")
    with pytest.warns(UserWarning, match="typical.tsv, scaled to the image"):
        found = input_function.derive(late, named, RESOLUTION, input_function.Options(population=typical))
    np.testing.assert_allclose(found.values, truth[20:], rtol=0.08)
    early = found.blood.times < 124
    assert np.trapezoid(found.blood.whole_blood[early], found.blood.times[early]) == pytest.approx(
        truth[:20] @ scan.timing.duration[:20], rel=0.08
    )
    short = replace(typical, times=typical.times / 60)
    with pytest.raises(PetsegError, match="must cover"):
        input_function.derive(late, named, RESOLUTION, input_function.Options(population=short))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_scan_without_a_heart_takes_a_population_curve_scaled_to_samples(person):
    scan, truth = person
    typical = Blood.from_frames(scan.timing, truth / 37)
    belly = with_data(scan, data_of(scan)[:, :, :40])
    found = derived(belly, anatomy()[:, :, :40] > 0, population=typical, samples=sampled(scan, truth))
    assert not found.voxels.sizes
    np.testing.assert_allclose(found.values, truth, atol=0.03 * truth.max())
    assert "played no part" in report.page(found)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_a_bright_wall_has_spoilt_is_refused_until_samples_mend_it():
    scan, truth = simulate(Timing.parse("16x4,4x15,6x60,4x300"), trapping=4, vein=1, stuck=0)
    blurred = with_data(scan, ndimage.gaussian_filter(data_of(scan), 1.2, axes=(0, 1, 2)))
    wide = pvc.Options(14.5)  # the true width is 16 mm
    with pytest.raises(PetsegError, match=r"spill.*--samples"):
        derived(blurred, resolution=wide)
    early = Blood(scan.timing.middle[[20, 24]], truth[[20, 24]], units="Bq/mL")
    samples = joined([sampled(scan, truth), early])
    found = derived(blurred, resolution=wide, samples=samples.in_units("kBq/mL"))
    assert area(found.values, scan) == pytest.approx(area(truth, scan), rel=0.1)
    assert area(found.uncorrected, scan) > 2 * area(truth, scan)
    np.testing.assert_array_equal(found.blood.curves["parent_fraction"][found.rows][-3:], [0.6, 0.4, 0.3])
    with pytest.raises(PetsegError, match="Check their units"):
        derived(blurred, resolution=wide, samples=samples.scaled(1000))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_named_heart_is_preferred_to_a_vein_that_blur_has_made_thick(person):
    scan, _ = person
    blurred = with_data(scan, ndimage.gaussian_filter(data_of(scan), 1.2, axes=(0, 1, 2)))
    named = Segmentation(anatomy(), scan.grid, columns={"organ": dict.fromkeys((3, 4, 5), "heart")})
    assert share_in(input_function.derive(blurred, named, pvc.Options(16)), "left") > 0.95


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_motion_is_refused_until_samples_replace_the_later_frames(person):
    scan, truth = person
    data = data_of(scan)
    data[..., -2:] = np.roll(data[..., -2:], 4, axis=1)
    with pytest.raises(PetsegError, match=r"moves by about .* between frames 24 and 25"):
        derived(with_data(scan, data))
    found = derived(with_data(scan, data), samples=sampled(scan, truth))
    np.testing.assert_allclose(found.values[-4:], truth[-4:], rtol=0.05)


@pytest.mark.parametrize("nothing", [0, np.nan])
def test_a_failed_frame_is_a_gap_unless_the_bolus_falls_in_it(person, nothing):
    scan, truth = person
    data = data_of(scan)
    data[..., 22] = nothing
    with pytest.warns(UserWarning, match="no value in frames 23"):
        values = derived(with_data(scan, data)).values
    assert np.flatnonzero(np.isnan(values)).tolist() == [22]
    assert np.nanmax(abs(values - truth)) < 0.06 * truth.max()
    data[..., truth.argmax()] = nothing
    with pytest.raises(PetsegError, match=f"Frame {truth.argmax() + 1} is empty"):
        derived(with_data(scan, data))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("subject", [None, 2])
def test_a_result_keeps_its_input_function_through_saves_and_edits(person, tmp_path, subject):
    scan, _ = person
    found = replace(derived(scan), subject=subject)
    labels = Segmentation(anatomy(), scan.grid)
    petseg.Result(labels, petseg.tacs(scan, labels), "a", input_functions=(found,)).save(tmp_path)
    petseg.load(tmp_path).rename(1, "muscle").save(tmp_path, force=True)
    (loaded,) = petseg.load(tmp_path).input_functions
    np.testing.assert_allclose(loaded.values, found.values, rtol=1e-6)
    np.testing.assert_allclose(loaded.blood.right_ventricle, found.blood.right_ventricle, rtol=1e-6)
    np.testing.assert_array_equal(loaded.voxels.labels, found.voxels.labels)
    np.testing.assert_array_equal(loaded.backdrop, found.backdrop)
    assert (loaded.subject, loaded.box) == (subject, found.box)
    assert (
        json.loads(next(tmp_path.glob("*inputfunction.json")).read_text())["PartialVolumeCorrection"]["FWHM"][0] == 7.5
    )


def test_the_report_shows_the_voxels_and_keeps_text_as_text(person):
    found = derived(person[0])
    html = report.page(replace(found, name="<b>", notes=("<i>",), blood=replace(found.blood, units="<u>")))
    assert (html.count("<img"), html.count("<polyline")) == (3, 3)
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>"))


def test_the_blood_has_the_times_of_its_own_bed_position(person):
    scan, _ = person
    times = np.repeat(np.array([scan.timing.start, scan.timing.duration])[..., None], SHAPE[2], axis=2)
    times[0, :, 30:] += 1.5
    np.testing.assert_allclose(derived(replace(scan, slice_times=times)).blood.times, scan.timing.middle + 1.5)


def test_a_given_region_is_corrected(person):
    scan, truth = person
    tissues = Segmentation(anatomy(), scan.grid, dict(enumerate(TISSUES)))
    for arguments in ({"region": anatomy() == ID["left"]}, {"region": tissues, "label": "left"}):
        found = petseg.blood(scan, 7.5, **arguments)
        assert found.values.max() == pytest.approx(truth.max(), rel=0.03)
        assert found.uncorrected.max() < 0.9 * truth.max()
    with pytest.raises(PetsegError, match="--label"):
        petseg.blood(scan, 7.5, region=tissues)


def test_scans_without_a_first_pass_are_refused(person):
    scan, _ = person
    data = data_of(scan)
    rising = data[..., -1:] * np.linspace(0.1, 1, scan.n_frames)
    level = data[..., -1:] * np.random.default_rng(0).normal(1, 0.1, data.shape)
    for unusable in (
        replace(scan, metadata={"InjectionStart": -2400}),
        Scan.from_array(data[..., -1], scan.grid.affine, Timing([0], [600])),
        Scan.from_array(rising, scan.grid.affine, scan.timing),
        Scan.from_array(level, scan.grid.affine, scan.timing),
        Scan.from_array(0 * data, scan.grid.affine, scan.timing),
    ):
        with pytest.raises(PetsegError, match=r"bolus.*--region"):
            derived(unusable)
    with pytest.raises(PetsegError, match="--frames"):
        petseg.blood(data, 7.5)


def test_the_command_writes_the_curve_and_its_voxels(cli, nifti, tmp_path, person):
    scan, truth = person
    data = data_of(scan)
    data[:2] = np.nan
    pet = nifti("a_pet.nii", data, scan.grid.affine, scan.timing)
    assert cli("input-function", pet, "--fwhm", 7.5, "-o", tmp_path / "out").status == 0
    table = read_table(tmp_path / "out/a_seg-blood_inputfunction.tsv")
    np.testing.assert_array_equal(table.numbers(table.find("time")), scan.timing.middle)
    np.testing.assert_allclose(table.numbers(table.find("whole_blood_radioactivity")), truth, atol=0.06 * truth.max())
    assert json.loads((tmp_path / "out/a_seg-blood_inputfunction.json").read_text())["ShowsBolus"]
    voxels = petseg.io.load_labels(tmp_path / "out/a_seg-blood_dseg.nii.gz").labels > 0
    assert (anatomy()[voxels] == ID["left"]).mean() > 0.9
    assert cli("input-function", pet, "--fwhm", 7.5, "-o", tmp_path / "out").status == 1
