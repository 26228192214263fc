"""Spheres and cylinders on a grid, each voxel weighted by the share of it that lies inside."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from petseg._base.arrays import Doubles, Floats
from petseg.model.scan import Volume
from petseg.spots.shapes import Patch

__all__ = ["PEAK_RADIUS_MM", "around", "cylinder", "peaks", "sphere"]

PEAK_RADIUS_MM = float(np.cbrt(3000 / (4 * np.pi)))
"""That of a sphere of 1 mL."""

_SAMPLES_ACROSS = 48
_SEARCH_STEP_MM = 1.2
_CHUNK_VALUES = 1 << 21


def sphere(radius_mm: float, voxel_mm: Doubles, shift: tuple[float, ...] = (0, 0, 0)) -> Doubles:
    """Weights that sum to 1, around the middle voxel. `shift` moves the centre by up to half a voxel."""
    return _weights(lambda x, y, z: x**2 + y**2 + z**2 <= radius_mm**2, np.full(3, radius_mm), voxel_mm, shift)


def cylinder(radius_mm: float, length_mm: float, axis: int, voxel_mm: Doubles) -> Doubles:
    """The same for a cylinder along one of the grid's axes."""

    def inside(*place: Doubles) -> NDArray[np.bool_]:
        first, second = (place[other] for other in range(3) if other != axis)
        return (first**2 + second**2 <= radius_mm**2) & (abs(place[axis]) <= length_mm / 2)

    return _weights(inside, np.where(np.arange(3) == axis, length_mm / 2, radius_mm), voxel_mm, (0, 0, 0))


def _weights(
    inside: Callable[..., NDArray[np.bool_]], reach_mm: Doubles, voxel_mm: Doubles, shift: tuple[float, ...]
) -> Doubles:
    reach = np.ceil(reach_mm / voxel_mm).astype(int)
    samples = np.ceil(_SAMPLES_ACROSS * voxel_mm / (2 * reach_mm)).astype(int)
    axes = [
        ((np.arange((2 * half + 1) * count) + 0.5) / count - half - 0.5 - moved) * step
        for half, count, moved, step in zip(reach, samples, shift, voxel_mm, strict=True)
    ]
    hits = inside(*np.ix_(*axes))
    for axis, count in enumerate(samples):
        hits = np.add.reduceat(hits, np.arange(0, hits.shape[axis], count), axis, np.float64)
    return hits / hits.sum()


def around(image: Volume, patch: Patch, shape: tuple[int, ...]) -> Floats:
    """The patch's box with room for a kernel of this shape at every voxel. Beyond the image it holds NaN."""
    reach = np.array(shape) // 2
    start, stop = patch.corner - reach, patch.corner + patch.mask.shape + reach
    inner = image[tuple(map(slice, np.maximum(start, 0), stop))]
    beyond = np.column_stack([np.maximum(-start, 0), np.maximum(stop - image.shape, 0)])
    return np.pad(inner, beyond, constant_values=np.nan)


def peaks(image: Volume, voxels: NDArray[np.intp], voxel_mm: Doubles) -> Floats:
    """For each voxel, the highest mean of a 1 mL sphere whose centre lies in it, searched in steps of about 1 mm.

    The part of a sphere that lies beyond the image, or holds NaN, is left out of its mean.
    """
    kernels, shape = _shifted_spheres(tuple(voxel_mm))
    patch = Patch.of(voxels, image.shape)
    windows = sliding_window_view(around(image, patch, shape), shape)
    highest = []
    for chunk in np.array_split(voxels - patch.corner, 1 + len(voxels) * len(kernels) // _CHUNK_VALUES):
        values = windows[tuple(chunk.T)].reshape(len(chunk), -1).astype(np.float64)
        known = np.isfinite(values)
        covered = 1.0 if known.all() else np.maximum(known @ kernels, 1e-12)
        highest.append((np.where(known, values, 0) @ kernels / covered).max(axis=1))
    return np.concatenate(highest).astype(np.float32)


@cache
def _shifted_spheres(voxel_mm: tuple[float, ...]) -> tuple[Doubles, tuple[int, ...]]:
    """One column of weights for each place of the centre within a voxel, and the shape of a column."""
    halves = [min(int(np.ceil(step / 2 / _SEARCH_STEP_MM)), 2) if step > _SEARCH_STEP_MM else 0 for step in voxel_mm]
    # A sphere that is shifted the other way is the mirror image, so only one corner of the voxel is worked out.
    spheres = []
    for steps in product(*(range(half + 1) for half in halves)):
        shift = tuple(step / (2 * half or 1) for step, half in zip(steps, halves, strict=True))
        weights = sphere(PEAK_RADIUS_MM, np.array(voxel_mm), shift)
        spheres += [weights[flips] for flips in product(*([np.s_[:], np.s_[::-1]][: 1 + bool(step)] for step in steps))]
    return np.column_stack([weights.ravel() for weights in spheres]), spheres[0].shape
