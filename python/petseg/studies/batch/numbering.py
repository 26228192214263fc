"""One number and one colour for each organ across a cohort, kept in the derivative's `dseg.tsv`."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from petseg._core import PetsegError
from petseg.api.result import Result
from petseg.io import outputs
from petseg.io.labels.label_tables import read_label_table
from petseg.io.labels.loading import load_labels, load_names
from petseg.io.text.tables import write_tsv
from petseg.model.grid import Grid
from petseg.model.segmentation import Segmentation, default_color
from petseg.qc import cohort
from petseg.studies.batch.listing import Entry

TABLE = "dseg.tsv"
_FIRST_OTHER = 1001


class Numbering(NamedTuple):
    label: int
    color: str


def register(root: Path, entries: Sequence[Entry]) -> dict[str, dict[str, Numbering]]:
    """Add the names in all the entries' anatomies to the table, and return each entry's organs by name.

    An organ keeps its anatomy's number if that is free. Every job of an array comes to the same table by itself.
    """
    names, colors = read_label_table(root / TABLE) if (root / TABLE).exists() else ({}, {})
    table = {name: Numbering(label, colors.get(label, default_color(label))) for label, name in names.items()}
    anatomies = {path: _names(path) for path in {entry.guides.get("anatomy") for entry in entries} if path}
    own = {entry.name: anatomies[entry.guides["anatomy"]] for entry in entries if "anatomy" in entry.guides}
    known, taken = len(table), set(names)
    for anatomy in sorted(own.values(), key=len, reverse=True):
        for name, (label, color) in anatomy.items():
            if name not in table:
                number = next(free for free in count(label) if free not in taken)
                table[name] = Numbering(number, color or default_color(number))
                taken.add(number)
    if len(table) > known:
        with outputs.staged(root, force=True) as scratch:
            rows = sorted((label, name, color) for name, (label, color) in table.items())
            write_tsv(scratch / TABLE, ["index", "name", "color"], rows)
    return {scan: {name: table[name] for name in anatomy} for scan, anatomy in own.items()}


def _names(anatomy: Path) -> dict[str, Numbering]:
    """With an empty colour where it has none. One that cannot be read has no names, and fails with its own scan."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = load_names(anatomy)
    except (PetsegError, OSError):
        return {}
    labels = sorted(found.names.keys() - {0} or found.sizes)
    return {_organ(found.name(label)): Numbering(label, found.colors.get(label, "")) for label in labels}


def _organ(name: str) -> str:
    """An anatomy's label without a name is still the same organ in every scan, which `segment_5` would deny."""
    return re.sub(r"^segment_(?=\d+$)", "anatomy_", name)


def named_anatomy(path: Path, grid: Grid) -> Segmentation:
    """An anatomy on a scan's grid, in which every label has the name that it has in the cohort's table."""
    anatomy = load_labels(path, grid)
    return replace(anatomy, names={label: _organ(anatomy.name(label)) for label in anatomy.sizes})


def renumbered(result: Result, organs: dict[str, Numbering]) -> Result:
    """Each organ's largest region with its number, name and colour. Its other parts, and all else, count from 1001."""
    old, curves = result.segmentation, result.curves
    taken = {organ.label for organ in organs.values()}
    free = (number for number in count(_FIRST_OTHER) if number not in taken)
    parts: Counter[str] = Counter()
    numbers, names, colors = {}, {}, {}
    for label in sorted(old.sizes, key=lambda label: -old.sizes[label]):
        name = old.names.get(label, "")
        parts[name] += 1
        organ = organs.get(name)
        numbers[label] = number = organ.label if organ and parts[name] == 1 else next(free)
        if name:
            names[number] = cohort.part_name(name, parts[name])
        if organ:
            colors[number] = _tint(organ.color, parts[name])
    columns = {title: {numbers[n]: text for n, text in cells.items()} for title, cells in old.columns.items()}
    # A part's new name no longer tells its organ.
    columns["organ"] = {numbers[label]: word for label in old.sizes if (word := old.organ(label))}
    new = replace(old, runs=old.runs.mapped(numbers), names=names, colors=colors, columns=columns)
    order, rising = np.argsort([numbers[label] for label in curves.labels]), tuple(sorted(numbers.values()))
    values, volumes = curves.values[:, order], curves.volumes_mm3[order]
    counts = None if curves.counts is None else curves.counts[:, order]
    curves = replace(curves, values=values, labels=rising, volumes_mm3=volumes, counts=counts).renamed(new.name)
    return replace(result, segmentation=new, curves=curves)


def _tint(color: str, part: int) -> str:
    """The organ's colour for its first part, and lighter and darker ones for the others."""
    share, towards = (0 if part == 1 else (0.45, 0.25, 0.6)[(part // 2 - 1) % 3]), 255 * (part % 2 == 0)
    return "#" + bytes(round(value + share * (towards - value)) for value in bytes.fromhex(color[1:7])).hex()
