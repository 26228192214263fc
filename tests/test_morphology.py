import numpy as np
import pytest
from scipy import ndimage

from petseg import morphology


def random_shape(random):
    return tuple(random.choice([1, 2, 7, 18, 35], 3))


@pytest.mark.parametrize("seed", range(20))
def test_depths_are_scipys(seed):
    random = np.random.default_rng(seed)
    mask, voxel_mm = random.random(random_shape(random)) < random.choice([0.3, 0.9, 0.999]), random.uniform(0.3, 4, 3)
    mask.flat[random.integers(mask.size)] = False
    np.testing.assert_allclose(morphology.depths(mask, voxel_mm), ndimage.distance_transform_edt(mask, voxel_mm))


def test_a_mask_with_nothing_outside_is_infinitely_deep():
    assert np.isposinf(morphology.depths(np.ones((3, 4, 5), bool), 1)).all()


@pytest.mark.parametrize("seed", range(20))
def test_dilation_is_scipys_maximum_filter(seed):
    random = np.random.default_rng(seed)
    image, reach = random.normal(size=random_shape(random)).astype(np.float32), random.integers(0, 9, 3)
    for values in (image, image > 2):
        found = morphology.dilated(values, reach)
        np.testing.assert_array_equal(found, ndimage.maximum_filter(values, 2 * reach + 1), strict=True)
