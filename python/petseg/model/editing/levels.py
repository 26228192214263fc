"""Edits that follow the hierarchy: for the whole body, or for one region."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.editing import picking
from petseg.model.edits import Region
from petseg.model.hierarchy import Choice, Hierarchy
from petseg.model.label_map import LabelMap, components, history_of
from petseg.model.runs import Overlap, Runs

_CRUMB = 0.01
"""Separate pieces below this share of their region stay together when it is split."""


def cut(old: LabelMap, segments: int, everything: bool = False, keep_numbers: bool = False) -> LabelMap:
    """Another level. Unless it is for `everything`, kept regions and dropped voxels stay as they are."""
    tree = _tree(old)
    untouched = all(edit.kind == "cut" and "keep_numbers" not in edit.arguments for edit in old.edits)
    names, colors = (set(texts.values()) for texts in (tree.legend.names, tree.legend.colors))
    if untouched and not keep_numbers and names >= set(old.names.values()) and colors >= set(old.colors.values()):
        level = tree.level(segments)  # just what segmenting with that many gives
        return replace(
            old, runs=level.runs, names=level.names, colors=level.colors, columns=level.columns, kept=frozenset()
        )
    founders = tree.groups(segments)
    pairs = Overlap(tree.runs, old.runs)
    groups = np.concatenate([[-1], founders])[pairs.first]
    held = np.isin(pairs.second, [] if everything else [0, *old.kept])
    moving = ~held & (groups >= 0)

    # A number, and so a colour, goes to the region that is most like the one that had it.
    width = int(pairs.second.max()) + 1
    links, link = np.unique(groups[moving] * width + pairs.second[moving], return_inverse=True)
    (group, label), shared = np.divmod(links, width), np.bincount(link, pairs.sizes[moving])
    matches, free = picking.likest(group, label, shared), picking.free_numbers(old)
    entries = dict(zip(np.unique(founders).tolist(), map(tree.legend.entry, tree.contents(founders)), strict=True))
    # An organ that a coarser level had lost gets its own number and colour back.
    lost_entries = tree.legend.names.keys() - old.sizes.keys() if tree.legend.first_free > 1 else set()
    largest_last = group[np.argsort(shared, kind="stable")].tolist()
    returned = {entries[new]: new for new in largest_last if entries[new] in lost_entries}
    matches |= {new: entry for entry, new in returned.items()}
    numbers = {new: matches.get(new) or next(free) for new in np.unique(group).tolist()}
    table = np.zeros(tree.most, np.int64)
    table[list(numbers)] = list(numbers.values())
    labels = np.where(moving, table[groups], pairs.second * held)

    differs = labels != pairs.second
    touched = {*labels[differs].tolist(), *pairs.second[differs].tolist()}
    zones = {n: tree.legend.names.get(entries[new], "") for new, n in numbers.items() if n in touched}
    new = picking.changed(old, pairs.runs(labels), names=zones)
    if everything and (lost := [old.name(label) for label in sorted(old.kept & touched & new.sizes.keys())]):
        warnings.warn(f"These regions are cut anew, and no longer as you made them: {listed(lost)}.", stacklevel=2)
    if len(new.sizes) != segments:
        warnings.warn(
            f"There are {len(new.sizes)} regions and not {segments}, because those that you named, shaped or dropped "
            "stay as they are. --recut (everything=True) cuts them too.",
            stacklevel=2,
        )
    own_colors = {entry: tree.legend.colors[entry] for entry in returned if entry in tree.legend.colors}
    return replace(new, colors=new.colors | own_colors, kept=new.kept - touched)


def coarser(old: LabelMap, region: Region, steps: int = 1) -> LabelMap:
    """Join a region with what the hierarchy joins it with next, less the kept regions."""
    tree, label = _tree(old), picking.one(old, region)
    pairs = Overlap(tree.runs, old.runs)
    labels, parcels = pairs.second.copy(), _parcels(tree, pairs, label)
    held, taken = np.isin(labels, list(old.kept - {label})), 0
    while taken < steps:
        wider = tree.enclosing(parcels)
        if wider.sum() == parcels.sum():
            raise PetsegError(
                f"{old.name(label)} is {taken} steps from the top of the hierarchy, and cannot go {steps}. "
                "Join it with another region by merging them."
            )
        added = np.concatenate([[False], wider & ~parcels])[pairs.first] & (labels > 0) & (labels != label)
        if added.any() and held[added].all():
            names = listed([old.name(other) for other in np.unique(labels[added]).tolist()])
            raise PetsegError(f"Next, {old.name(label)} would take in {names}, which you made. To do so, merge them.")
        labels[added & ~held] = label
        parcels, taken = wider, taken + added.any()
    entry = tree.legend.entry(set(tree.zones[parcels].tolist()))
    became_whole = entry in tree.legend.wholes.values() and label not in old.kept
    return picking.changed(old, pairs.runs(labels), names={label: tree.legend.names[entry]} if became_whole else {})


def finer(old: LabelMap, region: Region, steps: int = 1) -> LabelMap:
    """Undo a region's last merge. The part at the point, or else the larger, goes on as the region."""
    label, at = picking.one(old, region), picking.point(old.grid, region)
    for _ in range(steps):
        old = _share_out(old, label, _divided(old, label, 2), at)
    return old


def split(old: LabelMap, region: Region, parts: int | None = None) -> LabelMap:
    """Make a region's separate pieces regions. One in a single piece, or for a number of `parts`, is divided."""
    label, at = picking.one(old, region), picking.point(old.grid, region)
    if parts == 1:
        raise PetsegError("Cannot split a region into 1 part. Give 2 or more.")
    if parts is None or old.hierarchy is None:
        box = picking.box(old, label)
        pieces = components(old.labels[box] == label)
        sizes = np.bincount(pieces.ravel("F"))[1:]
        if len(sizes) >= (parts or 2):
            apart = parts - 1 if parts else max(int((sizes >= _CRUMB * sizes.sum()).sum()), 1)
            ranks = np.minimum(np.argsort(-sizes, kind="stable").argsort(), apart) + 1
            image = np.zeros(old.grid.shape, np.uint32, order="F")
            image[box] = np.concatenate([[0], ranks])[pieces]
            return _share_out(old, label, Runs.of(image), at)
        if old.hierarchy is None:
            raise PetsegError(
                f"{old.name(label)} has too few separate pieces ({len(sizes)}), and these labels have no hierarchy "
                "to divide it by. Paint a part of it as a new region, or segment with lma."
            )
    return _share_out(old, label, _divided(old, label, parts or 2), at)


def _tree(segmentation: LabelMap) -> Hierarchy:
    if segmentation.hierarchy is None:
        raise PetsegError("These labels have no hierarchy of levels. Segment with lma, or again with --segments.")
    return segmentation.hierarchy


def _parcels(tree: Hierarchy, pairs: Overlap, label: int) -> Choice:
    """The parcels that lie mostly in a region or, where it was drawn so small that none does, those that it touches."""
    own = pairs.second == label
    shares = np.bincount(pairs.first[own], pairs.sizes[own], tree.most + 1)[1:] / tree.totals.sizes
    return shares > (0.5 if shares.max() > 0.5 else 0)


def _divided(old: LabelMap, label: int, parts: int) -> Runs:
    """An image of a region's `parts` in the hierarchy, or of more where it was merged from more; 0 elsewhere."""
    tree = _tree(old)
    pairs = Overlap(tree.runs, old.runs)
    parcels = _parcels(tree, pairs, label)
    if parcels.sum() < parts:
        raise PetsegError(
            f"{old.name(label)} cannot make {parts} parts: at the finest level it has {parcels.sum()}. "
            "Shrink it, or paint a part of it as a new region."
        )
    groups = tree.divide(parcels, max(parts - len(np.unique(tree.divide(parcels, 0)[parcels])), 0))
    own = pairs.second == label
    numbers = np.concatenate([[0], (groups + 1) * parcels])[pairs.first] * own
    if numbers[own].all():
        return pairs.runs(numbers)

    from scipy import ndimage

    # What was grown or painted onto the region goes to the nearest part.
    image, box = pairs.runs(numbers).image(old.grid.shape), picking.box(old, label)
    nearest: NDArray = ndimage.distance_transform_edt(
        image[box] == 0, old.grid.voxel_mm, return_distances=False, return_indices=True
    )
    image[box] = image[box][tuple(nearest)] * (old.labels[box] == label)
    return Runs.of(image)


def _share_out(old: LabelMap, label: int, parts: Runs, at: int | None) -> LabelMap:
    """Give each part of a region a number. The one `at` a voxel, or else the largest, keeps the region's."""
    pairs = Overlap(parts, old.runs)
    inside = np.flatnonzero(pairs.first)
    inside = inside[np.argsort(-pairs.sizes[inside], kind="stable")]
    heir = pairs.first[inside[0]] if at is None else parts.at(at)
    others = inside[pairs.first[inside] != heir]
    labels, free = pairs.second.copy(), picking.free_numbers(old)
    labels[others] = [next(free) for _ in others]
    # A name from the anatomy or a class fits every part; one that the user gave need not.
    name = old.names.get(label, "") if old.names.get(label) in history_of(old).origin.names.values() else ""
    return picking.changed(old, pairs.runs(labels), names=dict.fromkeys(labels[others].tolist(), name))
