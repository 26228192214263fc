import numpy as np
import pytest
from scipy import ndimage

from petseg.bodies.mask import body_mask
from petseg.model.grid import Grid


def find(image):
    return body_mask(np.asfortranarray(image, np.float32), Grid(image.shape, np.eye(4)))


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
