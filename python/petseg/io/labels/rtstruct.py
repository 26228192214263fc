"""DICOM RTSTRUCT: outlines on parallel planes, read by pydicom and filled by matplotlib.

A voxel belongs to a region if its centre lies inside an odd number of the region's outlines on the nearest plane.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.io.images.dicom.files import parsing
from petseg.io.labels.label_tables import hex_color
from petseg.io.labels.masks import combine
from petseg.model.grid import LPS_TO_RAS, Grid
from petseg.model.resample import check_same_world, report_lost
from petseg.model.segmentation import Segmentation

Points = NDArray[np.float64]
"""Shape (points, 3)."""

_SAME_PLANE_MM = 0.05


def legend(dataset: Any) -> tuple[dict[int, str], dict[int, str]]:
    """The names and the colours of the regions."""
    labels = _labels(dataset)
    names = {
        labels[int(roi.ROINumber)]: str(roi.ROIName) for roi in dataset.StructureSetROISequence if roi.get("ROIName")
    }
    colors = {
        labels[int(roi.ReferencedROINumber)]: hex_color(*np.clip(roi.ROIDisplayColor, 0, 255))
        for roi in dataset.ROIContourSequence
        if roi.get("ROIDisplayColor")
    }
    return names, colors


def read(path: Path, dataset: Any, grid: Grid | None) -> Segmentation:
    """The regions on the scan's grid. Points and open lines enclose nothing, and are passed over."""
    if grid is None:
        raise PetsegError(f"{path.name} holds outlines and has no voxels of its own. Use it together with its scan.")
    if not (grid.oriented and grid.placed) and grid.pairing != "position":
        raise PetsegError(
            f"The scan does not record a position in the world, so the outlines in {path.name} may be shifted or "
            "mirrored on it. Give the DICOM series that they were drawn on, or trust the header with "
            "--pair-labels position."
        )
    with parsing(path):
        names, colors = legend(dataset)
        outlines = _outlines(dataset)
        for roi in dataset.StructureSetROISequence:
            check_same_world(roi.get("ReferencedFrameOfReferenceUID"), grid)
    if not outlines:
        raise PetsegError(f"{path.name} holds no closed outline. Export the regions again.")
    to_planes = _plane_axes([outline for own in outlines.values() for outline in own], path)
    from_voxels = to_planes @ (LPS_TO_RAS @ grid.affine)[:3]
    planes = {label: _by_plane([outline @ to_planes.T for outline in own]) for label, own in outlines.items()}
    gaps = [gap for own in planes.values() for gap in np.diff(list(own))]
    thickness = float(np.quantile(gaps, 0.5, method="lower") if gaps else np.abs(from_voxels[2, :3]).max())
    masks = ((label, _filled(own, thickness, from_voxels, grid)) for label, own in planes.items())
    found = Segmentation(combine(masks, grid.shape), grid, names, colors)
    if not found.sizes:
        raise PetsegError(f"No outline in {path.name} lies inside the scan. Check that the two belong together.")
    report_lost([found.name(label) for label in outlines if label not in found.sizes])
    return found


def _labels(dataset: Any) -> dict[int, int]:
    """Each region keeps its number, unless the numbers begin at 0, which means no region."""
    numbers = [int(roi.ROINumber) for roi in dataset.StructureSetROISequence]
    usable = all(0 < number <= 2**16 for number in numbers)
    return {number: number if usable else index for index, number in enumerate(numbers, 1)}


def _outlines(dataset: Any) -> dict[int, list[Points]]:
    labels, found = _labels(dataset), defaultdict(list)
    for roi in dataset.ROIContourSequence:
        for contour in roi.get("ContourSequence") or ():
            points = np.array(contour.ContourData, np.float64).reshape(-1, 3)
            if not (np.abs(points) < 1e6).all():
                raise ValueError("an outline lies nowhere")
            if contour.ContourGeometricType.startswith("CLOSED") and len(points) > 2:
                found[labels[int(roi.ReferencedROINumber)]].append(points)
    return found


def _plane_axes(outlines: list[Points], path: Path) -> NDArray[np.float64]:
    """Two unit vectors along the planes and their normal, as rows: the direction in which no outline extends."""
    spread = np.concatenate([outline - outline.mean(axis=0) for outline in outlines])
    axes = np.linalg.eigh(spread.T @ spread).eigenvectors.T[::-1]
    if np.abs(spread @ axes[2]).max() > 10 * _SAME_PLANE_MM:
        raise PetsegError(f"The outlines in {path.name} are not on parallel planes. Export them as DICOM SEG or NIfTI.")
    return axes


def _by_plane(outlines: list[Points]) -> dict[float, list[Points]]:
    """The outlines by their depth along the normal, in rising order."""
    planes: dict[float, list[Points]] = {}
    depth = -np.inf
    for outline in sorted(outlines, key=lambda outline: outline[:, 2].mean()):
        if outline[:, 2].mean() > depth + _SAME_PLANE_MM:
            depth = outline[:, 2].mean()
        planes.setdefault(depth, []).append(outline)
    return planes


def _filled(planes: dict[float, list[Points]], thickness: float, from_voxels: NDArray, grid: Grid) -> NDArray[np.bool_]:
    from matplotlib.path import Path as Polygon

    mask = np.zeros(grid.shape, bool, order="F")
    depths = np.array(list(planes))
    # Slices are not always evenly spaced, so neighbours meet halfway.
    gaps = np.diff(depths)
    reach = np.pad(np.where(gaps < 1.5 * thickness, gaps, thickness), 1, constant_values=thickness) / 2
    for low, high, outlines in zip(depths - reach[:-1], depths + reach[1:], planes.values(), strict=True):
        for outline in outlines:
            flat = outline[:, :2]
            box = (*flat.min(axis=0), low), (*flat.max(axis=0), high)
            for voxels, points in _voxels_between(*box, from_voxels, grid):
                mask[tuple(voxels.T)] ^= Polygon(flat).contains_points(points[:, :2])
    return mask


def _voxels_between(low: Any, high: Any, from_voxels: NDArray, grid: Grid) -> Iterator[tuple[NDArray[np.intp], Points]]:
    """The indices and centres of the voxels in a box of the planes' coordinates, one slice at a time."""
    corners = np.where(np.indices((2, 2, 2)).reshape(3, 8).T, high, low)
    indices = np.linalg.solve(from_voxels[:, :3], (corners - from_voxels[:, 3]).T)
    first = np.floor(indices.min(axis=1)).clip(0, grid.shape).astype(int)
    last = (np.ceil(indices.max(axis=1)) + 1).clip(0, grid.shape).astype(int)
    for z in range(first[2], last[2]):
        voxels = np.mgrid[first[0] : last[0], first[1] : last[1], z : z + 1].reshape(3, -1).T
        # The nudge sends a centre that lies on the border of two planes to one of them, whatever the rounding.
        points = voxels @ from_voxels[:, :3].T + from_voxels[:, 3] + 1e-4
        inside = ((points >= low) & (points < high)).all(axis=1)
        yield voxels[inside], points[inside]
