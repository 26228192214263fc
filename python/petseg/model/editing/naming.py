"""Edits that take regions whole: naming, merging and dropping them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.editing import picking
from petseg.model.edits import PLACEHOLDER, Edit, Region
from petseg.model.label_map import LabelMap
from petseg.model.runs import Overlap, Runs

_LEAST_DICE = 0.3
"""An organ that fills most of no region still names its best match, if their Dice coefficient is at least this."""


def name(
    old: LabelMap, names: Mapping[Region, str] | None = None, colors: Mapping[Region, str] | None = None
) -> LabelMap:
    named, colored = (
        {label: text for region, text in (table or {}).items() for label in picking.every(old, [region])}
        for table in (names, colors)
    )
    new = picking.changed(old, names=named, colors=colored, keep=named)
    unnamed = {label for label, text in named.items() if not text}
    return replace(new, kept=new.kept - unnamed)


def merge(old: LabelMap, regions: Sequence[Region], name: str | None = None) -> LabelMap:
    """Join regions under the number of the first, and the first name among them."""
    labels = picking.every(old, regions)
    if len(labels) < 2 and not name:
        raise PetsegError(f"That is only {old.name(labels[0])}. Give two or more regions to merge.")
    name = name or next((old.names[label] for label in labels if label in old.names), "")
    runs = old.runs.mapped(dict.fromkeys(labels, labels[0]))
    return picking.changed(old, runs, names={labels[0]: name}, keep=labels[:1])


def drop(old: LabelMap, regions: Sequence[Region]) -> LabelMap:
    return picking.changed(old, old.runs.mapped(dict.fromkeys(picking.every(old, regions), 0)))


def overlap(old: LabelMap, drawing: Runs, titles: Mapping[int, str] | None = None, merge: bool = False) -> LabelMap:
    """Name each region after the organ of `drawing` that holds most of it. `merge` joins those of one organ."""
    pairs = Overlap(old.runs, drawing)
    own, theirs = (np.bincount(side, pairs.sizes)[side] for side in (pairs.first, pairs.second))
    dice = 2 * pairs.sizes / (own + theirs)
    both = np.flatnonzero((pairs.first > 0) & (pairs.second > 0))
    chosen = {int(pairs.first[pair]): pair for pair in both[2 * pairs.sizes[both] > own[both]]}
    found = {int(pairs.second[pair]) for pair in chosen.values()}
    for organ, pair in picking.greatest(pairs.second[both], both, dice[both]).items():
        label = int(pairs.first[pair])
        if organ not in found and dice[pair] >= _LEAST_DICE and dice[pair] >= dice[chosen.get(label, pair)]:
            chosen[label] = pair
    if not chosen:
        raise PetsegError("No region lies mostly inside any of those labels. Check that they belong to this scan.")

    title = {organ: (titles or {}).get(organ, f"organ_{organ}") for organ in np.unique(pairs.second).tolist() if organ}
    largest_first = sorted(chosen, key=lambda label: -old.sizes[label])
    names = {label: title[int(pairs.second[chosen[label]])] for label in largest_first}
    if missed := [text for text in title.values() if text not in names.values()]:
        warnings.warn(f"No region matches {listed(missed)}. A finer cut may have one.", stacklevel=2)
    largest = {text: label for label, text in reversed(names.items())}
    runs = old.runs.mapped({label: largest[text] for label, text in names.items()}) if merge else None
    return picking.changed(old, runs, names=names, keep=names)


def from_table(old: LabelMap, names: Mapping[int, str], colors: Mapping[int, str]) -> list[Edit]:
    """The edit, if any, that takes over what is new in a table of names and colours."""
    if not (names or colors):
        raise PetsegError("The table names no region. Give each a row with its index and name.")
    absent = sorted(label for label in names if label not in old.sizes)
    if names and len(absent) == len(names):
        raise PetsegError(f"The table names only regions that do not exist: {listed(list(map(str, absent)))}.")
    if unknown := [f"{label} ({names[label]})" for label in absent if not PLACEHOLDER.fullmatch(names[label])]:
        warnings.warn(f"The table names regions that do not exist: {listed(unknown)}.", stacklevel=2)
    new_names = {
        label: text
        for label, text in names.items()
        if label in old.sizes and not PLACEHOLDER.fullmatch(text) and text != old.name(label)
    }
    new_colors = {label: color for label, color in colors.items() if label in old.sizes and color != old.color(label)}
    return [Edit("name", names=new_names, colors=new_colors)] if new_names or new_colors else []
