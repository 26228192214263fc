"""Edits that move borders voxel by voxel."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.model.editing import picking
from petseg.model.edits import PLACEHOLDER, POINT, Edit, Region
from petseg.model.label_map import LabelMap
from petseg.model.runs import Overlap, Runs


def grow(old: LabelMap, region: Region, mm: float | None = None) -> LabelMap:
    """Take every voxel within `mm` of a region, from its neighbours too."""
    return _move_border(old, picking.one(old, region), mm, outwards=True)


def shrink(old: LabelMap, region: Region, mm: float | None = None) -> LabelMap:
    """Leave unlabelled a region's voxels within `mm` of a voxel outside it. The image's edge is no border."""
    return _move_border(old, picking.one(old, region), mm, outwards=False)


def _move_border(old: LabelMap, label: int, mm: float | None, *, outwards: bool) -> LabelMap:
    from scipy import ndimage

    voxel_mm = old.grid.voxel_mm
    reach = (mm or voxel_mm.min()) * 1.0001  # headers round the voxel size
    box = picking.box(old, label, np.minimum(reach / voxel_mm + 1, old.grid.shape).astype(int))
    inside = old.labels[box] == label
    side = ~inside if outwards else inside
    if inside.all():
        raise PetsegError(f"{old.name(label)} fills the image, and has no border to move. Paint or erase instead.")
    moved: NDArray[np.bool_] = side & (ndimage.distance_transform_edt(side, voxel_mm) <= reach)
    if not moved.any():
        sizes = " x ".join(f"{size:.3g}" for size in voxel_mm)
        raise PetsegError(f"Moving a border by {reach:.3g} mm changes no voxel of {sizes} mm. Give more.")
    if not outwards and moved[inside].all():
        raise PetsegError(f"Shrinking by {reach:.3g} mm leaves nothing of {old.name(label)}. Give less, or drop it.")
    labels = old.labels.copy(order="F")
    labels[box][moved] = label if outwards else 0
    return picking.changed(old, Runs.of(labels), keep=[label])


def paint(
    old: LabelMap, drawing: Runs, region: Region | None = None, titles: Mapping[int, str] | None = None
) -> LabelMap:
    """Give what is drawn to `region`, or each of its labels to the region of that title. Those may be new."""
    pairs = _drawn(old, drawing)
    free = picking.free_numbers(old)
    numbers: dict[Region, int] = {}
    names, labels = {}, pairs.second.copy()
    for value in np.unique(pairs.first[pairs.first > 0]).tolist():
        target = (titles or {}).get(value) if region is None else region
        if target is None:
            label = next(free)
        elif target in numbers:
            label = numbers[target]
        elif isinstance(target, int) or POINT.match(target) or picking.matching(old, target):
            label = numbers[target] = picking.one(old, target)
        else:
            label = numbers[target] = next(free)
            names[label] = target
        labels[pairs.first == value] = label
    return picking.changed(old, pairs.runs(labels), names=names, keep=labels[pairs.first > 0].tolist())


def erase(old: LabelMap, drawing: Runs) -> LabelMap:
    pairs = _drawn(old, drawing)
    return picking.changed(old, pairs.runs(np.where(pairs.first, 0, pairs.second)))


def redraw(old: LabelMap, drawing: Runs) -> LabelMap:
    """`drawing` is 0 where a voxel stays, and elsewhere 1 + its new label."""
    pairs = _drawn(old, drawing)
    labels = np.where(pairs.first, pairs.first - 1, pairs.second)
    return picking.changed(old, pairs.runs(labels), keep=labels[pairs.first > 0].tolist())


def _drawn(old: LabelMap, drawing: Runs) -> Overlap:
    if not drawing.values.any():
        raise PetsegError("The mask is empty: every voxel is 0. Check that the drawing was saved.")
    return Overlap(drawing, old.runs)


def from_labels(old: LabelMap, painted: LabelMap) -> list[Edit]:
    """The edits that make `old` into `painted`, a version of it from another tool and on the same grid."""
    edits, numbers = [], {label: label for label in painted.runs.sizes}
    if painted.runs != old.runs:
        pairs = Overlap(painted.runs, old.runs)
        numbers = _numbers_before_export(old, painted, pairs) or numbers
        labels = np.array([numbers.get(label, 0) for label in pairs.first.tolist()])
        if (differs := labels != pairs.second).any():
            edits.append(Edit("redraw", drawing=pairs.runs((labels + 1) * differs)))

    def is_new(label: int, text: str) -> bool:  # Slicer's colour tables have no spaces
        return not PLACEHOLDER.fullmatch(text) and text.replace(" ", "_") != old.name(label).replace(" ", "_")

    names = {numbers[n]: text for n, text in painted.names.items() if n in numbers and is_new(numbers[n], text)}
    colors = {numbers[n]: rgb for n, rgb in painted.colors.items() if n in numbers and rgb != old.color(numbers[n])}
    return [*edits, Edit("name", names=names, colors=colors)] if names or colors else edits


def _numbers_before_export(old: LabelMap, painted: LabelMap, pairs: Overlap) -> dict[int, int] | None:
    """3D Slicer exports segments as 1, 2, 3... If that has happened, the number of the region that each one was.

    Painting moves voxels between numbers too, but hardly makes a region the exact copy of one with another number.
    """
    both = (pairs.first > 0) & (pairs.second > 0)
    new, was, shared = pairs.first[both], pairs.second[both], pairs.sizes[both]
    copies = [a != b for a, b, size in zip(new, was, shared, strict=True) if painted.sizes[a] == size == old.sizes[b]]
    consecutive = max(painted.sizes, default=0) == len(painted.sizes)
    if not (any(copies) and (consecutive or 2 * sum(copies) > len(copies))):
        return None
    matches, free = picking.likest(new, was, shared), picking.free_numbers(old)
    return {label: matches.get(label) or next(free) for label in painted.sizes}
