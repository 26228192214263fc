"""Moving labels from one grid to another."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.model.segmentation import Labels, Segmentation

_FIRST_TEMPLATE_CODE = 3  # NIfTI's codes from here on name a template, such as Talairach or MNI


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
    source = laid_on(segmentation.grid, grid)
    if source.matches(grid):
        return replace(segmentation, grid=grid)
    labels = resample_labels(segmentation.labels, source, grid)
    # The hierarchy and the history are of the other grid.
    moved = replace(segmentation, runs=Runs.of(labels), grid=grid, hierarchy=None, history=None)
    lost = [segmentation.name(label) for label in segmentation.sizes if label not in moved.sizes]
    if lost and not moved.sizes:
        raise PetsegError(
            f"No labelled voxel lies inside the scan: the labels span {_span(source)} mm and the scan {_span(grid)} "
            "mm. Check that they belong together, and register them first."
        )
    report_lost(lost)
    return moved


def laid_on(labels: Grid, scan: Grid) -> Grid:
    """The grid of a label image, in the world of the scan. Refused where the labels may be shifted or mirrored."""
    check_same_world(labels.world, scan)
    certain = all(grid.oriented and grid.placed for grid in (labels, scan))
    if labels.matches(scan) or (certain and scan.forms.qform is None) or scan.pairing == "position":
        return labels
    if scan.pairing == "voxel":
        if labels.shape != scan.shape:
            raise PetsegError(
                f"Labels of {labels.shape} voxels cannot be paired voxel by voxel with a scan of {scan.shape}. "
                "Resample them, or use --pair-labels position."
            )
        return scan
    if view := _drawn_on(labels, scan):
        return replace(labels, affine=scan.affine @ np.linalg.solve(view.affine, labels.affine))
    if certain:
        if labels.forms.sform_code == scan.forms.sform_code >= _FIRST_TEMPLATE_CODE:
            return labels
        raise PetsegError(
            "The sform and the qform of the scan put it in different places, and the labels may belong to either. "
            "Use --form sform if the scan was registered to them, or --form qform if they fit it as it first lay."
        )
    if labels.shape == scan.shape and np.allclose(labels.affine[:3, :3], scan.affine[:3, :3], atol=1e-3):
        return scan  # they differ only in an origin that one of them does not know
    lacking = "labels do" if scan.oriented and scan.placed else "scan does"
    raise PetsegError(
        f"The {lacking} not record a position in the world, so the labels may be shifted or mirrored. Use "
        "--pair-labels voxel if they were drawn on the scan's own voxels, or --pair-labels position to trust the "
        "headers; or save the labels with the header of the converted scan."
    )


def check_same_world(world: str | None, scan: Grid) -> None:
    """Refuse DICOM labels from another examination, whose positions mean nothing in this one."""
    if world and scan.world and world != scan.world and not scan.pairing:
        raise PetsegError(
            "The labels were drawn in another DICOM frame of reference than the scan's, so they may lie anywhere on "
            "it. Register them first, or use --pair-labels position if the two do share their coordinates."
        )


def _views(scan: Grid) -> list[Grid]:
    """The places where programs show the scan's voxels, and so where labels that were drawn on it may lie."""
    affines = [scan.affine] if scan.forms.qform is None else [scan.affine, scan.forms.qform]
    if not scan.placed:  # ITK's default and a bare diagonal, both at the origin
        affines += [np.diag([*scan.voxel_mm * signs, 1]) for signs in ((-1, -1, 1), (1, 1, 1))]
    return [Grid(scan.shape, affine) for affine in affines]


def _drawn_on(labels: Grid, scan: Grid) -> Grid | None:
    """The one view of the scan that the labels share their voxels or their box with, if there is one."""
    views = _views(scan)
    if same := [view for view in views if labels.matches(view)]:
        return same[0]
    if not labels.placed:
        return None
    # A mirrored box proves nothing where the scan's own axes are only a convention.
    boxes = [view for view in views if _same_box(labels, view) and (scan.placed or labels.axes == view.axes)]
    fitting = boxes or [view for view in views if _is_crop(labels, view)]
    return fitting[0] if len(fitting) == 1 else None


def _is_crop(part: Grid, whole: Grid) -> bool:
    mapping = np.linalg.solve(whole.affine, part.affine)
    corner = mapping[:3, 3].round()
    aligned = np.allclose(mapping[:3], np.column_stack([np.eye(3), corner]), atol=1e-2)
    return aligned and bool((corner >= 0).all() and (corner + part.shape <= whole.shape).all())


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
