"""Moving labels from one grid to another."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.segmentation import Labels, Segmentation


def resample_labels(labels: Labels, source: Grid, target: Grid) -> Labels:
    """For each voxel of `target`, the label at the same place in the world; 0 outside `source`."""
    if source.matches(target):
        return labels
    # A centre on the border of two voxels goes to the same side of the body however the labels are stored.
    nudged = target.affine.copy()
    nudged[:3, 3] += 1e-3 * source.voxel_mm.min()
    mapping = np.linalg.solve(source.affine, nudged)[:3]
    mapping[:, 3] += 0.5
    moves = np.abs(mapping[:, :3]) * target.shape > 1e-4
    if (moves.sum(axis=0) == 1).all() and (moves.sum(axis=1) == 1).all():
        return _along_axes(labels, mapping, moves.argmax(axis=0), target.shape)
    return _oblique(labels, mapping, target.shape)


def _along_axes(labels: Labels, mapping: NDArray, source_axes: NDArray, shape: tuple[int, int, int]) -> Labels:
    """Flips, swaps, shifts and scalings: each axis is looked up on its own."""
    turned = labels.transpose(source_axes)
    picks, box = [], []
    for axis, along in enumerate(source_axes):
        index = np.floor(mapping[along, axis] * np.arange(shape[axis]) + mapping[along, 3])
        inside = np.flatnonzero((index >= 0) & (index < turned.shape[axis]))
        picks.append(index[inside].astype(np.intp))
        box.append(slice(inside[0], inside[-1] + 1) if inside.size else slice(0, 0))
    result = np.zeros(shape, np.uint32, order="F")
    for plane, z in zip(result[tuple(box)].T, picks[2], strict=True):
        plane[...] = turned.T[z][picks[1]].take(picks[0], axis=1)
    return result


def _oblique(labels: Labels, mapping: NDArray, shape: tuple[int, int, int]) -> Labels:
    from scipy import ndimage

    matrix, offset = mapping[::-1, 2::-1], mapping[::-1, 3] - 0.5
    return ndimage.affine_transform(labels.T, matrix, offset, shape[::-1], order=0, mode="grid-constant").T


def onto(segmentation: Segmentation, grid: Grid) -> Segmentation:
    """The same regions on `grid`, by world position. Warns of regions that are lost on the way."""
    source = segmentation.grid
    if source.matches(grid):
        return replace(segmentation, grid=grid)
    segmentation = replace(segmentation, hierarchy=None, history=None)  # they are of the other grid
    if not (source.oriented and grid.oriented):
        lacking = f"The {'scan does' if source.oriented else 'labels do'} not record a position in the world"
        if source.shape == grid.shape and not (source.oriented and _same_box(source, grid)):
            warnings.warn(f"{lacking}, so labels and scan are paired voxel by voxel. Check the overlay.", stacklevel=2)
            return replace(segmentation, grid=grid)
        warnings.warn(f"{lacking}, so the labels may be shifted or mirrored. Check the overlay.", stacklevel=2)
    moved = replace(segmentation, labels=resample_labels(segmentation.labels, source, grid), grid=grid)
    lost = [segmentation.name(label) for label in segmentation.sizes if label not in moved.sizes]
    if lost and not moved.sizes:
        raise PetsegError(
            f"No labelled voxel lies inside the scan: the labels span {_span(source)} mm and the scan {_span(grid)} "
            "mm. Check that they belong together, and register them first."
        )
    report_lost(lost)
    return moved


def report_lost(names: list[str]) -> None:
    if names:
        warnings.warn(
            f"Regions outside the scan or smaller than its voxels are left out: {listed(names)}.", stacklevel=2
        )


def _box(grid: Grid) -> NDArray[np.float64]:
    """The least and greatest world coordinates of the grid's corners, shape (3, 2)."""
    corners = np.indices((2, 2, 2)).reshape(3, 8) * np.array(grid.shape)[:, None] - 0.5
    world = grid.affine[:3, :3] @ corners + grid.affine[:3, 3:]
    return np.stack([world.min(axis=1), world.max(axis=1)], axis=1)


def _same_box(one: Grid, other: Grid) -> bool:
    return np.allclose(_box(one), _box(other), atol=0.01 * one.voxel_mm.min())


def _span(grid: Grid) -> str:
    return ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, (low, high) in zip("xyz", _box(grid), strict=True))
