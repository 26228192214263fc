"""Hot spots, their borders and their measures, on analytic phantoms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import reconstruction

import petseg
from petseg import bodies, spots
from petseg.model.grid import Grid
from petseg.model.timing import Timing
from petseg.organs import Organ, Organs, Pose
from petseg.spots import references, shapes, solids
from petseg.spots.basins import Basins
from petseg.spots.survey import LesionSurvey
from petseg.spots.thresholds import Threshold

AUTO = Threshold("auto")


def ball(shape, centre, radii_mm, voxel_mm=4.0):
    offsets = np.ogrid[tuple(slice(-at, length - at) for at, length in zip(centre, shape, strict=True))]
    radii = np.broadcast_to(radii_mm, 3)
    return sum((offset * voxel_mm / radius) ** 2 for offset, radius in zip(offsets, radii, strict=True)) <= 1


def scanned(activity, noise=0.06, seed=0):
    """Blurred by 7 mm, in voxels of 4 mm."""
    image = ndimage.gaussian_filter(activity.astype(np.float32), 7 / 2.355 / 4)
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=image.shape), 0.6)
    return np.asfortranarray(image + noise * np.sqrt(image) * grain / grain.std(), np.float32)


def crop(image):
    grid = Grid.centred(image.shape, (4, 4, 4))
    return LesionSurvey(image, np.ones(image.shape, np.uint8), Organs.none(grid), True)


def whole(focus, shape):
    mask = np.zeros(shape, bool)
    mask[focus.patch.box] = focus.patch.mask
    return mask


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize("seed", range(4))
def test_saddles_agree_with_morphological_reconstruction(seed):
    image = ndimage.gaussian_filter(np.random.default_rng(seed).random((12, 9, 10)), 0.8).astype(np.float32)
    basins, cross = Basins.of(image, np.ones(image.shape, bool)), ndimage.generate_binary_structure(3, 1)
    maxima = np.argwhere(image == ndimage.maximum_filter(image, footprint=cross))
    assert sorted(map(tuple, basins.peaks[1:])) == sorted(map(tuple, maxima))
    for peak, height, saddle in zip(basins.peaks[2:], basins.heights[2:], basins.saddles[2:], strict=True):
        from_higher = reconstruction(np.where(image > height, image, 0), image, footprint=cross)
        assert saddle == from_higher[tuple(peak)]


def test_enclosure_counts_the_rays_that_meet_a_shape():
    mask = np.random.default_rng(0).random((5, 6, 4)) < 0.1
    counts = np.zeros(mask.shape, int)
    for voxel in np.ndindex(mask.shape):
        for step in (np.array(step) - 1 for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)):
            ray = voxel + np.arange(6)[:, None] * step
            counts[voxel] += mask[tuple(ray[((ray >= 0) & (ray < mask.shape)).all(axis=1)].T)].any()
    assert (shapes.enclosure(mask) == counts).all()


@pytest.mark.parametrize(("voxel_mm", "sigma"), [((2, 2, 2), 5), ((3, 3, 2), 7), ((4, 4, 3.27), 10), ((0.8,) * 3, 4)])
@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
def test_peak_of_a_gaussian(voxel_mm, sigma, shift):
    voxel_mm, radii = np.array(voxel_mm), np.linspace(0, solids.PEAK_RADIUS_MM, 2001)
    places = (np.moveaxis(np.indices((25, 25, 25)), 0, -1) - 12 - shift) * voxel_mm
    image = np.exp(-(places**2).sum(axis=-1) / (2 * sigma**2)).astype(np.float32)
    true = np.trapezoid(np.exp(-(radii**2) / (2 * sigma**2)) * radii**2) / np.trapezoid(radii**2)
    assert solids.peaks(image, np.argwhere(image > 0.85), voxel_mm).max() == pytest.approx(true, rel=0.025)


def test_peak_leaves_out_what_is_not_measured():
    image = np.full((9, 9, 9), 3, np.float32)
    image[1, 0, 0] = np.nan
    assert solids.peaks(image, np.array([[0, 0, 0]]), np.full(3, 4.0)) == pytest.approx(3)


@pytest.mark.parametrize("click", [(25, 25, 25), (25, 34, 25), (16, 25, 25)], ids=["core", "rim", "nodule"])
def test_a_mass_keeps_its_cold_core_and_its_faint_side(click):
    shape = (50, 50, 50)
    mass = ball(shape, (25, 25, 25), 44)
    activity = np.where(mass & ~ball(shape, (25, 25, 25), 28), 4.0, 0.7) + 12 * ball(shape, (16, 25, 25), 8)
    (focus,) = crop(scanned(activity)).at([click], AUTO)
    assert dice(whole(focus, shape), mass) > 0.9


@pytest.mark.parametrize(("level", "noise"), [(2, 0.03), (8, 0.03), (8, 0)])
def test_a_large_even_mass_is_whole(level, noise):
    mass = ball((50, 50, 50), (25, 25, 25), 50)
    survey = crop(scanned(np.where(mass, level, 0.6), noise))
    (focus,) = survey.at([(25, 25, 25)], AUTO)
    assert dice(whole(focus, mass.shape), mass) > 0.9
    assert len(survey.everywhere(AUTO)) == (level > 2)


@pytest.mark.parametrize("radius", [10, 14, 20])
def test_a_small_bright_tumour_has_its_size(radius):
    tumour = ball((36, 36, 36), (18, 18, 18), (radius, 1.2 * radius, radius))
    (focus,) = crop(scanned(1 + 11.0 * tumour)).everywhere(AUTO)
    assert dice(whole(focus, tumour.shape), tumour) > 0.85


@pytest.mark.parametrize(("second", "apart"), [(10, 8), (6, 8), (10, 9), (6, 9)])
def test_lesions_that_touch_are_parted(second, apart):
    shape = (44, 32, 32)
    truths = [ball(shape, (x, 16, 16), 16) for x in (17, 17 + apart)]
    foci = crop(scanned(np.select(truths, [10.0, second], 1))).everywhere(AUTO)
    assert len(foci) == 2
    assert all(max(dice(whole(focus, shape), truth) for focus in foci) > 0.8 for truth in truths)


def test_a_lesion_below_a_fixed_threshold_is_doubtful():
    survey = crop(scanned(1 + 5.0 * ball((36, 36, 36), (18, 18, 18), 14)))
    assert [focus.doubt for focus in survey.everywhere(Threshold.parse("suv10"))] == ["below the threshold"]


@pytest.mark.parametrize(
    ("level", "significance", "kind"), [(2.2, 13, "doubtful"), (2.2, 16, "lesion"), (4, 13, "lesion")]
)
def test_a_small_pale_focus_must_be_more_distinct(level, significance, kind):
    image = scanned(np.where(ball((36, 36, 36), (18, 18, 18), 8), level, 1), noise=0.02)
    ((spot, triage),) = crop(image)._spots
    assert triage.judge(replace(spot, significance=significance)).kind == kind


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_no_lesion(seed):
    assert crop(scanned(np.ones((48, 48, 48)), noise=0.2, seed=seed)).everywhere(AUTO) == []


@pytest.fixture(scope="module")
def person():
    """A trunk and a head in SUV, with axes to the left, the back and the head, and the places of some foci."""
    shape = (96, 64, 220)
    organs = {
        "brain": (ball(shape, (48, 32, 200), 60), 8),
        "lung_left": (ball(shape, (66, 36, 135), (50, 70, 90)), 0.4),
        "lung_right": (ball(shape, (30, 36, 135), (50, 70, 90)), 0.4),
        "heart": (ball(shape, (54, 22, 124), 42), 7),
        "liver": (ball(shape, (30, 32, 98), (65, 70, 55)), 2.2),
        "kidney_left": (ball(shape, (66, 44, 78), (25, 25, 45)), 5),
        "kidney_right": (ball(shape, (30, 44, 72), (25, 25, 40)), 5),
        "urinary_bladder": (ball(shape, (48, 26, 22), 32), 30),
    }
    trunk = ball(shape, (48, 32, 80), (175, 118, 420)) | ball(shape, (48, 32, 185), (80, 90, 125))
    activity, labels, found = 0.7 * trunk, np.zeros(shape, np.uint32, order="F"), {}
    for name, (mask, level) in organs.items():
        organ = found[Organ(name, "seen").number] = Organ(name, "seen")
        activity[mask], labels[mask] = level, organ.number
    foci = {
        "liver": ((26, 26, 98), 11, 8),
        "lung": ((28, 40, 140), 8, 5),
        "hip": ((76, 40, 36), 12, 7),
        "ureter": ((58, 33, 52), (5, 5, 28), 14),
        "bowel": ((42, 16, 55), (50, 12, 12), 6),
        "left tonsil": ((54, 26, 174), 10, 6),
        "right tonsil": ((42, 26, 174), 10, 6),
        "aorta": ((53, 42, 128), (12, 12, 100), 1.6),
    }
    for centre, radii, level in foci.values():
        activity[ball(shape, centre, radii)] = level
    pose = Pose("human", (0, 0, 1), (0, 1, 0), (1, 0, 0), frozenset(["head", "back", "left"]))
    found_organs = Organs(labels, Grid.centred(shape, (-4, -4, 4)), found, {1: pose})
    survey = LesionSurvey(scanned(activity), np.asfortranarray(trunk, np.uint8), found_organs, True)
    return survey, {name: centre for name, (centre, _, _) in foci.items()}


@pytest.mark.parametrize("rule", ["auto", "41%", "suv2.5", "percist"])
def test_normal_uptake_is_told_from_lesions(person, rule):
    survey, places = person
    foci = survey.everywhere(Threshold.parse(rule))
    seen = {name: focus for name, place in places.items() for focus in foci if focus.patch.holds(place)}
    lesions = {name: focus.site for name, focus in seen.items() if not focus.doubt}
    assert lesions == {"liver": "liver", "lung": "lung_right", "hip": None}
    assert seen.keys() - lesions.keys() == {"bowel", "left tonsil", "right tonsil"}
    assert len(foci) == 6
    assert seen["liver"].patch.size < 400


def test_references_lie_in_healthy_liver_and_in_the_aorta(person):
    survey, places = person
    liver, blood = survey.references["liver"], survey.references["blood"]
    assert liver.mean == pytest.approx(2.2, rel=0.02)
    assert liver.sd == pytest.approx(0.06 * 2.2**0.5, rel=0.25)
    assert blood.voxel[:2] == places["aorta"][:2]
    assert blood.mean == pytest.approx(1.6, rel=0.07)
    assert references.measurable_level(survey.references) == 1.5 * liver.mean + 2 * liver.sd
    assert references.measurable_level({"blood": blood}) == 2 * blood.mean + 2 * blood.sd


def test_a_tube_too_faint_for_blood_is_no_reference(person):
    survey, _ = person
    arguments = survey.image, survey.organs, np.zeros(survey.image.shape, bool), survey.organs.poses[1]
    assert references.blood(*arguments, replace(survey.references["liver"], mean=3.2)) is None


def test_a_body_that_is_mostly_fat_needs_no_suv(person):
    survey, places = person
    image = np.where(survey.image < 1, 0.3 * survey.image, survey.image)
    foci = replace(survey, image=np.asfortranarray(1000 * image), is_suv=False).everywhere(AUTO)
    lesions = [focus for focus in foci if not focus.doubt]
    assert len(lesions) == 3
    assert all(any(focus.patch.holds(places[name]) for focus in lesions) for name in ("liver", "lung", "hip"))


def test_a_coil_of_bowel_and_the_glands_of_a_turned_head_are_doubtful(person):
    survey, _ = person
    shape = survey.image.shape
    coil = ball(shape, (68, 22, 52), 34) & ~ball(shape, (68, 22, 52), 24)
    glands = ball(shape, (43, 34, 166), 9) | ball(shape, (60, 34, 166), 9)
    image = survey.image + scanned(5.0 * (coil | glands) + 6.0 * ball(shape, (68, 22, 59), 10), noise=0)
    foci = replace(survey, image=image).everywhere(AUTO)
    assert sum(not focus.doubt for focus in foci) == 3
    assert all(any(focus.patch.holds(place) for focus in foci) for place in [(68, 22, 59), (60, 34, 166)])


def test_a_liver_tumour_that_shows_only_in_the_first_pass_is_a_hot_spot():
    shape, starts = (48, 48, 48), np.array([0, 10, 20, 30, 45, 60, 120, 180])
    liver, tumour = ball(shape, (24, 24, 24), 64), ball(shape, (20, 24, 24), 10)
    vessel = ball(shape, (5, 5, 24), 8)
    levels = [(0.3, 3), (0.3, 3), (0.3, 3), (1, 1), (2, 2), (2, 2), (2, 2), (2, 2)]
    activities = [np.select([tumour, liver, vessel], [hot, own, 1 + 2 * (hot - own)], 1) for own, hot in levels]
    frames = np.stack([scanned(activity, seed=seed) for seed, activity in enumerate(activities)], axis=-1)
    grid = Grid.centred(shape, (4, 4, 4))
    found = bodies.read(petseg.Scan.from_array(frames, grid.affine), np.ones(shape, bool))
    found = replace(
        found, curves=frames.reshape(-1, 8, order="F").T, timing=Timing(starts, np.diff(starts, append=240))
    )
    organ = Organ("liver", "seen")
    organs = Organs(np.asfortranarray(liver * organ.number, np.uint32), grid, {organ.number: organ})
    assert dice(spots.label(found, organs) > 0, tumour) > 0.75


def test_hot_spots_need_no_units_and_spare_the_organs(person):
    survey, places = person
    found = [
        bodies.read(petseg.Scan.from_array(factor * survey.image, survey.organs.grid.affine), survey.subjects > 0)
        for factor in (1, 4096)
    ]
    with petseg.threads(1):
        labels = spots.label(found[0], survey.organs)
    assert (labels == spots.label(found[1], survey.organs)).all()
    assert len({labels[places[name]] for name in ("liver", "lung", "hip")} - {0}) == 3
    assert not labels[np.isin(survey.organs.labels, survey.organs.numbers("heart", "urinary_bladder", "brain"))].any()
    assert spots.label(found[0], survey.organs, most=2).max() == 2


def test_a_small_avid_organ_is_no_hot_spot():
    brain = ball((40, 40, 40), (20, 20, 20), 12)
    scan = petseg.Scan.from_array(scanned(1 + 9.0 * brain), np.diag([4, 4, 4, 1]))
    found = bodies.read(scan, np.ones(brain.shape, bool))
    assert spots.label(found, Organs.none(scan.grid)).max() == 1
    assert not spots.label(
        found, Organs(np.asfortranarray(brain, np.uint32), scan.grid, {1: Organ("brain", "seen")})
    ).any()
