"""The voxels that a stroke of a round brush covers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from petseg.model.grid import Grid


def stroke(grid: Grid, path: Sequence[tuple[int, ...]], radius_mm: float, flat_axis: int | None) -> NDArray[np.bool_]:
    """The mask of all within `radius_mm` of a path of voxels: in its slice across `flat_axis`, or else in 3D."""
    mask = np.zeros(grid.shape, bool, order="F")
    reach = np.floor(radius_mm / grid.voxel_mm).astype(int) * (np.arange(3) != flat_axis)
    for start, end in pairwise(np.array([path[0], *path])):
        low = np.maximum(np.minimum(start, end) - reach, 0)
        high = np.minimum(np.maximum(start, end) + reach + 1, grid.shape)
        box = tuple(map(slice, low, high))
        offsets, leg = (np.moveaxis(np.mgrid[box], 0, -1) - start) * grid.voxel_mm, (end - start) * grid.voxel_mm
        along = np.clip(offsets @ leg / max(leg @ leg, 1e-12), 0, 1)
        # A brush that is finer than the voxels still leaves an unbroken line.
        least = 0.5 * grid.voxel_mm.min()
        mask[box] |= np.linalg.norm(offsets - along[..., None] * leg, axis=-1) <= max(radius_mm, least)
    return mask
