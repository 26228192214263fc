import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import bodies
from petseg.bodies.mask import subjects
from petseg.model.grid import Grid


def number(image, voxel_mm=1):
    return subjects(np.asfortranarray(image, np.float32), Grid(image.shape, np.diag([voxel_mm] * 3 + [1])))


def find(image):
    return number(image) > 0


def mouse(shape, x, y, z=None):
    """A trunk and a head, 60 voxels long."""
    i, j, k = np.indices(shape)
    across, along = (i - x) ** 2 + (j - y) ** 2, k - (z or shape[2] // 2)
    return (across / 10**2 + ((along + 7) / 23) ** 2 <= 1) | (across / 6**2 + ((along - 20) / 10) ** 2 <= 1)


def cylinder(shape, centre, radius):
    x, y, _ = np.indices(shape)
    return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 <= radius**2


def assert_covers(mask, truth):
    assert mask[truth].mean() > 0.995
    assert not mask[~ndimage.binary_dilation(truth, iterations=4)].any()


def test_several_animals_are_body_and_a_hot_speck_is_not():
    shape = (80, 40, 30)
    animals = cylinder(shape, (18, 20), 12) | cylinder(shape, (52, 20), 8)
    image = animals.astype(float)
    image[72, 6, 15] = 60
    assert_covers(find(image), animals)


def test_a_cold_tube_through_the_body_is_filled():
    shape = (48, 48, 20)
    body = cylinder(shape, (24, 24), 18)
    assert_covers(find(body * ~cylinder(shape, (24, 24), 7)), body)


def test_faint_tissue_is_found_where_one_organ_holds_most_of_the_activity():
    shape = (48, 48, 40)
    body = cylinder(shape, (24, 24), 20)
    image = body.astype(float)
    image[20:28, 20:28, 16:24] = 500
    assert_covers(find(image), body)


@pytest.mark.parametrize("air", ["positive", "signed"])
def test_a_small_animal_in_a_large_noisy_field(air):
    shape, rng = (128, 128, 24), np.random.default_rng(0)
    body = cylinder(shape, (60, 70), 8)
    noise = 0.02 * rng.standard_exponential(shape) if air == "positive" else 0.3 * rng.standard_normal(shape)
    assert_covers(find(body + noise), body)


def test_no_air_and_no_activity():
    assert find(np.random.default_rng(0).uniform(1, 2, (12, 12, 1))).all()
    assert not find(np.zeros((8, 8, 8))).any()


@pytest.mark.parametrize("air", [0, 0.02])
@pytest.mark.parametrize("share", [0.8, 0.95, 0.999])
def test_the_body_is_found_beneath_an_injection_site_with_nearly_all_the_activity(share, air):
    shape = (48, 48, 40)
    body = cylinder(shape, (24, 24), 16)
    image = body + air * np.random.default_rng(0).standard_exponential(shape)
    image[23:25, 23:25, 19:21] = body.sum() * share / (1 - share) / 8
    assert_covers(find(image), body)


@pytest.mark.parametrize("level", [0.002, 0.01, 0.02])
@pytest.mark.parametrize("falls", [lambda r: 1 / (1 + (r / 15) ** 2), lambda r: np.exp(-((r / 20) ** 2))])
def test_scatter_around_a_small_animal_is_not_body(level, falls):
    x, y, z = np.ogrid[-40:40, -40:40, -30:30]
    body = (x / 7) ** 2 + (y / 6) ** 2 + (z / 22) ** 2 <= 1
    scatter = level * falls(np.sqrt(x**2 + y**2 + z**2 / 2)) * (x**2 + y**2 <= 40**2)
    assert_covers(find(body + scatter), body)


def test_a_trunk_that_fills_the_image_is_not_air_around_its_bladder():
    shape = (48, 48, 40)
    body = cylinder(shape, (24, 24), 24)
    image = body.astype(float)
    image[12:36, 12:36, 8:32] = 15
    assert_covers(find(image), body)


def test_a_cropped_mouse_is_not_scatter_around_the_dose_left_in_its_tail():
    shape = (40, 40, 60)
    body = cylinder(shape, (20, 20), 15)
    image = body.astype(float)
    image[19:21, 19:21, 2:30] = 600
    assert_covers(find(image), body)


@pytest.mark.parametrize("seed", range(3))
def test_speckled_air_inside_a_circle_of_zeros_is_not_body(seed):
    shape, rng = (72, 72, 70), np.random.default_rng(seed)
    body = mouse(shape, 30, 40)
    clouds = ndimage.gaussian_filter(rng.normal(size=shape), 2.5)
    air = 0.002 * np.exp(clouds / clouds.std()) * rng.gamma(0.35, 1 / 0.35, shape) * cylinder(shape, (35.5, 35.5), 36)
    assert_covers(find(ndimage.gaussian_filter(body * 1.0, 1) + air), body)


@pytest.mark.parametrize("gap", [6, -1])
@pytest.mark.parametrize("doses", [(1, 1), (1, 0.1), (0.1, 1, 0.5)])
def test_each_animal_is_a_subject_whatever_its_dose_and_though_they_touch(doses, gap):
    shape = (84, 32, 70)
    mice = [mouse(shape, 15 + index * (20 + gap), 16) for index in range(len(doses))]
    image = ndimage.gaussian_filter(sum(dose * body for dose, body in zip(doses, mice, strict=True)) * 1.0, 0.8)
    found = number(image + 0.001 * np.random.default_rng(0).standard_exponential(shape))
    assert found.max() == len(doses)
    for subject, body in enumerate(mice, 1):
        assert (found[body] == subject).mean() > 0.9


def test_animals_in_two_rows_or_nose_to_tail_are_numbered_along_x_first():
    shape = (60, 60, 136)
    mice = [mouse(shape, *at) for at in [(16, 17, 36), (42, 15, 36), (17, 42, 36), (16, 16, 100)]]
    found = number(sum(mice))
    assert [set(found[body]) for body in mice] == [{1}, {2}, {3}, {4}]


def test_a_person_with_legs_and_arms_apart_is_one_subject():
    shape = (80, 30, 40)
    legs = cylinder(shape, (28, 15), 10) | cylinder(shape, (52, 15), 10)
    body = legs | cylinder(shape, (7, 15), 4) | cylinder(shape, (73, 15), 4)
    assert set(number(body, voxel_mm=7)[body]) == {1}


def test_a_hot_bladder_in_an_image_with_no_air_is_not_the_body():
    image = np.random.default_rng(0).normal(1, 0.15, (40, 40, 40))
    image[np.linalg.norm(np.indices(image.shape) - 20, axis=0) < 8] = 200
    assert find(ndimage.gaussian_filter(image, 1)).all()


def test_a_given_mask_is_divided_among_the_animals_that_it_covers():
    shape = (84, 32, 70)
    mice = [mouse(shape, x, 16) for x in (15, 42, 69)]
    found = bodies.read(petseg.Scan.from_array(sum(mice)), mice[0] | mice[2])
    assert np.array_equal(found.subjects, mice[0] + 2 * mice[2])


def test_the_counts_in_a_box_are_the_frames_weighted(phantom, phantom_data):
    found = bodies.read(petseg.Scan.from_array(phantom_data[..., -3:]))
    box = np.s_[3:20, 5:18, 30:41]
    expected = phantom_data[..., -2:] @ found.scales[1:] * found.mask
    np.testing.assert_allclose(found.counts(box, slice(1, None)), expected[box], rtol=1e-4, atol=1e-3)
