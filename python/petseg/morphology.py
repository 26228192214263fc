"""Distances and dilation, which the search for hot spots needs hundreds of times in a scan."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._base.arrays import Doubles


def depths(mask: NDArray[np.bool_], voxel_mm: ArrayLike) -> Doubles:
    """Each voxel's distance from the nearest one outside `mask`, as in `scipy.ndimage.distance_transform_edt`."""
    found = np.empty(mask.shape, order="F")
    _core.depths(mask.T, np.broadcast_to(voxel_mm, 3)[::-1].tolist(), found.T)
    return found


def dilated(image: NDArray[Any], reach: ArrayLike) -> NDArray[Any]:
    """The maximum of a mask or a float32 image within `reach` voxels along each axis."""
    greatest = np.array(image, np.float32, order="F")
    _core.maximum(greatest.T, np.broadcast_to(reach, 3)[::-1].tolist())
    return greatest.astype(image.dtype, copy=False)
