"""Finding and naming the organs, on a simulated rat that shares nothing with the prior and on a distorted person."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import bodies, organs
from petseg.model import anatomy
from petseg.model.grid import Grid
from petseg.model.scan import Scan
from petseg.organs import names, prior

UPTAKE = {
    "air": 0.01, "brain": 9, "bladder": 25, "kidneys": 4.5, "heart": 3.5, "spleen": 2.6, "liver": 3.2, "lungs": 0.5,
    "stomach": 1.4, "spine": 1.8, "mediastinum": 1.8, "gut": 1.5, "skin": 0.7,
}  # fmt: skip
WORDS = {
    "lungs": ("lung_left", "lung_right"),
    "kidneys": ("kidney_left", "kidney_right"),
    "bladder": ("urinary_bladder",),
}
LPS = np.diag([-6.0, -6.0, 6.0, 1.0])


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def mask(found, *words, subject=None):
    return np.isin(found.labels, found.numbers(*words, subject=subject))


def named(found):
    return {one.name: one.evidence for one in found.found.values()}


def find(image, affine=LPS):
    return organs.find(bodies.read(Scan.from_array(image, affine)))


def scanned(activity):
    counts = np.random.default_rng(1).poisson(20 * ndimage.gaussian_filter(activity, 0.5))
    return ndimage.gaussian_filter(counts.astype(np.float32), 0.5)


@pytest.fixture(scope="module")
def classes():
    """The prior's person in voxels of 6 mm, wider, shorter and bent by up to 15 mm."""
    x, y, z = np.indices((84, 62, 170)) * 6.0
    places = [
        (x - 250) / 1.08 + 232 + 10 * np.sin(z / 130),
        y + 12 * np.cos(z / 110),
        130 + z / 0.96 + 15 * np.sin(x / 150),
    ]
    return ndimage.map_coordinates(prior.shares("human").argmax(axis=0), np.array(places) / 8, order=0)


@pytest.fixture(scope="module")
def activity(classes):
    return np.array([UPTAKE.get(name, 1.0) for name in prior.CLASSES])[classes]


@pytest.fixture(scope="module")
def person(activity):
    return scanned(activity)


@pytest.fixture(scope="module")
def in_person(person):
    return find(person)


@pytest.fixture(scope="module")
def rat():
    return petseg.phantom.rodent("2x30,2x300,2x1200", voxel_mm=1.2, noise=0.3)


def in_truth(phantom, *words):
    return np.isin(phantom.truth.labels, [label for label, name in phantom.truth.names.items() if name in words])


def heights(classes, name):
    return np.nonzero(classes == prior.INDEX[name])[2]


def test_a_person_gets_every_organ(in_person, classes):
    for name in prior.ORGANS:
        assert dice(mask(in_person, *WORDS.get(name, [name])), classes == prior.INDEX[name]) > 0.8, name
    assert set(named(in_person).values()) == {"seen"}
    assert set(np.unique(in_person.labels)) == {0, *range(1, 10)}
    assert np.nonzero(mask(in_person, "kidney_left"))[0].min() > np.nonzero(mask(in_person, "kidney_right"))[0].max()
    pose = in_person.poses[1]
    assert (pose.species, pose.settled) == ("human", {"head", "back", "left"})
    np.testing.assert_allclose([pose.left, pose.back, pose.head], np.eye(3), atol=0.15)


def test_a_rat_gets_its_organs(rat):
    found = organs.find(bodies.read(rat.scan))
    assert found.poses[1].species == "rodent"
    assert dice(mask(found, "heart"), in_truth(rat, "myocardium", "blood_pool", "right_ventricle")) > 0.8
    for name in ("brain", "liver", "kidney_left", "kidney_right", "lung_left", "lung_right", "urinary_bladder"):
        assert dice(mask(found, name), in_truth(rat, name)) > 0.7, name


def test_coarse_voxels_do_not_swell_the_organs():
    coarse = petseg.phantom.rodent(voxel_mm=2)
    found = organs.find(bodies.read(coarse.scan))
    for name in ("brain", "spleen", "kidney_left"):
        assert dice(mask(found, name), in_truth(coarse, name)) > 0.8, name


def test_voxel_order_does_not_matter(person, in_person):
    turned = person[::-1, :, ::-1].transpose(2, 0, 1)
    found = find(turned, (LPS * [-1, 1, -1, 1])[:, [2, 0, 1, 3]])
    labels = found.labels.transpose(1, 2, 0)[::-1, :, ::-1]
    assert named(found) == named(in_person)
    assert all(dice(labels == number, in_person.labels == number) > 0.98 for number in found.found)


@pytest.mark.parametrize("axes", [(0, 1), (0, 2)], ids=["prone", "feet first"])
def test_the_pose_comes_from_the_image(person, in_person, axes):
    found = find(np.flip(person, axes))
    labels = np.flip(found.labels, axes)
    assert all(dice(labels == number, in_person.labels == number) > 0.9 for number in in_person.found)
    signs = [-1 if axis in axes else 1 for axis in range(3)]
    np.testing.assert_allclose(found.poses[1].head, (0, 0, signs[2]))
    np.testing.assert_allclose(found.poses[1].back, (0, signs[1], 0), atol=0.15)


def test_a_mirrored_header_is_reported(person, in_person):
    with pytest.warns(UserWarning, match="mirror image"):
        found = find(person[::-1])
    assert dice(mask(found, "kidney_left")[::-1], mask(in_person, "kidney_left")) > 0.9


def test_sides_that_nothing_settles_are_not_named(activity):
    half = activity[:42]
    read = bodies.read(Scan.from_array(scanned(np.concatenate([half, half[::-1]])), LPS))
    found = named(organs.find(replace(read, grid=Grid(read.grid.shape, LPS, oriented=False))))
    assert {"lung", "kidney"} <= set(found)
    assert not any(name.endswith(("_left", "_right")) for name in found)


def test_threads_do_not_change_a_bit(person, in_person):
    for count in (1, 3):
        with petseg.threads(count):
            np.testing.assert_array_equal(find(person).labels, in_person.labels)


def test_each_animal_gets_its_own_organs(rat):
    image = petseg.features.mean_image(rat.scan)
    found = find(np.concatenate([image, 0.1 * image[::-1, :, ::-1]]), rat.scan.grid.affine)
    assert sorted(pose.head[2] for pose in found.poses.values()) == [-1, 1]
    for name in ("liver", "kidney_left"):
        truth = in_truth(rat, name)
        sides = np.concatenate([truth, 0 * truth]) > 0, np.concatenate([0 * truth, truth[::-1, :, ::-1]]) > 0
        assert all(max(dice(mask(found, name, subject=subject), side) for subject in (1, 2)) > 0.7 for side in sides)
    assert {names.number("liver", 1), names.number("liver", 2)} <= set(found.found)


def test_a_head_gets_a_brain_alone(person, classes):
    start = heights(classes, "brain").min() - 12
    found = find(person[:, :, start:])
    assert named(found) == {"brain": "seen"}
    assert dice(found.labels > 0, classes[:, :, start:] == prior.INDEX["brain"]) > 0.85


def test_a_large_tumour_in_a_thigh_is_no_brain():
    x, y, z = np.ogrid[-22:22, -22:22, -32:32]
    tumour = (x / 11) ** 2 + (y / 13) ** 2 + (z / 10) ** 2 < 1
    assert not find(scanned(1.0 * (x**2 + y**2 < 17**2) + 7 * tumour)).found


def test_a_chest_gets_what_is_in_view(person, classes):
    found = named(find(person[:, :, int(np.median(heights(classes, "liver"))) : heights(classes, "lungs").max() + 5]))
    assert (found["heart"], found["liver"]) == ("seen", "cut_off")
    assert not {"brain", "urinary_bladder"} & set(found)


def test_a_missing_kidney_and_spleen_are_not_named(activity, classes):
    is_left = (np.arange(len(classes)) > 42)[:, None, None]
    removed = (classes == prior.INDEX["spleen"]) | ((classes == prior.INDEX["kidneys"]) & is_left)
    found = named(find(scanned(np.where(removed, 1.0, activity))))
    assert "kidney_right" in found
    assert not {"kidney_left", "spleen"} & set(found)


def test_a_pelvis_and_a_thigh_get_no_organ_that_is_elsewhere(person, classes):
    assert set(named(find(person[:, :, : heights(classes, "kidneys").min() - 3]))) <= {"urinary_bladder"}
    assert not find(person[:42, :, : heights(classes, "bladder").min() - 3]).found


@pytest.mark.parametrize("voxel_mm", [0.7, 4, 7])
def test_a_cylinder_with_hot_spheres_gets_nothing(voxel_mm):
    x, y, z = np.ogrid[-28:28, -28:28, -45:45]
    activity = 1.0 * ((x**2 + y**2 < 22**2) & (abs(z) < 40))
    assert not find(scanned(activity), np.diag([voxel_mm] * 3 + [1])).found
    for angle, radius in zip(np.arange(6) * np.pi / 3, (1, 1.5, 2, 2.5, 3, 4), strict=True):
        activity[(x - 12 * np.cos(angle)) ** 2 + (y - 12 * np.sin(angle)) ** 2 + z**2 < radius**2] = 8
    assert not find(scanned(activity), np.diag([voxel_mm] * 3 + [1])).found


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 4), (40, 40, 1), (12, 12, 30)])
@pytest.mark.parametrize("voxel_mm", [0.01, 2, 30, 1000])
def test_tiny_arrays_get_nothing(shape, voxel_mm):
    scan = Scan.from_array(np.random.default_rng(0).random((*shape, 3)) + 1, np.diag([voxel_mm] * 3 + [1]))
    inside = np.zeros(shape, bool)
    inside[tuple(slice(n // 4, n - n // 4) for n in shape)] = True
    found = organs.find(bodies.read(scan, inside))
    assert not found.found and not found.poses and not found.labels.any()


def test_names_are_distinct_and_known_to_results():
    numbers = [name.number for name in names.NAMES.values()]
    assert len(set(numbers)) == len(numbers) and max(numbers) <= names.NUMBERS_PER_SUBJECT
    assert all(anatomy.organ_named(word) == name.organ for word, name in names.NAMES.items())


def test_the_prior_has_an_adult_s_organs():
    drawn = prior.shares("human")
    np.testing.assert_allclose(drawn.sum(axis=0), 1, atol=1e-5)
    litres = {name: drawn[prior.INDEX[name]].sum() * 0.8**3 / 1000 for name in prior.ORGANS}
    assert litres == pytest.approx(
        {"brain": 1.35, "bladder": 0.13, "kidneys": 0.3, "heart": 0.7, "spleen": 0.16, "liver": 1.5, "lungs": 2.8}, 0.2
    )
