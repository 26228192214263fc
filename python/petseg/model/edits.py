"""Changes to a segmentation as plain values, which can be listed, stored, replayed and undone."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

from petseg._base.limits import MAX_NAME
from petseg._core import PetsegError
from petseg.model.runs import Runs

Region = int | str
"""A region's number, its name, or a point in it from `mm` or `voxel`."""

Columns = dict[str, dict[int, str]]
"""Text about regions, by the column's title and then by label."""

POINT = re.compile(r"\s*(mm|voxel)\s*:(.*)", re.IGNORECASE)
PLACEHOLDER = re.compile(r"(?:segment|label)[_ ][0-9]+", re.IGNORECASE)
"""What petseg, 3D Slicer and ITK-SNAP call a region that has no name."""
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def mm(x: float, y: float, z: float) -> str:
    """The region at a point of the world, in millimetres to the right, the front and the head (RAS)."""
    return f"mm:{x:g},{y:g},{z:g}"


def voxel(i: int, j: int, k: int) -> str:
    """The region at `labels[i, j, k]`, counted from 0."""
    return f"voxel:{i:g},{j:g},{k:g}"


@dataclass(frozen=True, init=False)
class Edit:
    """One change: a kind from docs/editing.md and its arguments, as in `Edit("merge", regions=[3, 7])`."""

    kind: str
    arguments: dict[str, Any]

    def __init__(self, kind: str, /, **arguments: Any) -> None:
        if unknown := arguments.keys() - _CHECKS.keys():
            raise PetsegError(f"No edit takes {min(unknown)!r}. Choose from {', '.join(_CHECKS)}.")
        checked = {key: _CHECKS[key](value) for key, value in arguments.items() if value is not None and value != {}}
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "arguments", checked)

    def __str__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self.arguments.items() if key != "drawing")
        return " ".join([self.kind, *shown])

    @property
    def by_number(self) -> bool:
        """Whether it picks regions by their numbers, which mean something else in other labels."""
        numbered = (isinstance(pick, int) or PLACEHOLDER.fullmatch(pick) for pick in self.picks)
        return self.kind == "redraw" or any(numbered)

    @property
    def picks(self) -> list[Region]:
        """The regions that it names."""
        given = self.arguments
        picks = [given.get("region"), *given.get("regions", ()), *given.get("names", ()), *given.get("colors", ())]
        picks += [pick for cells in given.get("cells", {}).values() for pick in cells]
        return [pick for pick in picks if pick is not None]


class State(NamedTuple):
    """All of a segmentation that edits change."""

    runs: Runs
    names: dict[int, str]
    colors: dict[int, str]
    kept: frozenset[int]
    columns: Columns


class History(NamedTuple):
    """How a segmentation came from the one that its method made.

    Attributes:
        origin: What the method made.
        edits: What was done to that, in order.
        abandoned: The lists as they stood before each undo, which may be overwritten where they were saved.
        undone: The edits that can be redone, the next one first.
    """

    origin: State
    edits: tuple[Edit, ...] = ()
    abandoned: tuple[tuple[Edit, ...], ...] = ()
    undone: tuple[Edit, ...] = ()

    def covers(self, other: "History") -> bool:
        """Whether every edit of `other` is also here, or was undone on purpose."""
        lists = (self.edits, *self.abandoned)
        continued = any(edits[: len(other.edits)] == other.edits for edits in lists)
        return not other.edits or (continued and self.origin.runs == other.origin.runs)


def _region(value: Any) -> Region:
    if isinstance(value, str) and value.strip():
        return int(value) if re.fullmatch(r"\s*[0-9]{1,18}\s*", value) else value.strip()
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    raise PetsegError(
        f"{value!r} is no region. Give a number, a name, or a point as petseg.mm(x, y, z) or petseg.voxel(i, j, k)."
    )


def _regions(values: Any) -> list[Region]:
    if not isinstance(values, list | tuple) or not values:
        raise PetsegError(f"{values!r} is no list of regions. Give one or more.")
    return [_region(value) for value in values]


def _name(value: Any) -> str:
    """An empty name takes a region's name away."""
    name = " ".join(value.split()) if isinstance(value, str) else None
    if name is None or name.isdecimal() or name == "n/a" or POINT.match(name) or _UNWRITABLE.search(name):
        raise PetsegError(f"{value!r} cannot be a name. Give plain text, and not a number, a point or n/a.")
    if len(name) > MAX_NAME:
        raise PetsegError(f"The name {name[:30]!r}... has {len(name)} characters. Give at most {MAX_NAME}.")
    return name


def _color(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch("#?[0-9a-fA-F]{6}", value):
        raise PetsegError(f"{value!r} is no colour. Give red, green and blue in hexadecimal, like ff8800.")
    return "#" + value[-6:].lower()


def _count(value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise PetsegError(f"Cannot make {value!r} segments, parts or steps. Give a whole number, 1 or more.")
    return int(value)


def _distance(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < inf:
        raise PetsegError(f"Cannot move a border by {value!r} mm. Give a number above 0.")
    return float(value)


def _text(value: Any) -> str:
    if not isinstance(value, str | Real):
        raise PetsegError(f"{value!r} cannot stand in a table. Give text or a number.")
    return " ".join(_UNWRITABLE.sub(" ", str(value)).split())


def _cells(columns: Any) -> dict[str, dict[Region, str]]:
    cells = {_text(title): _table(_text)(texts) for title, texts in _of_type(Mapping)(columns).items()}
    if taken := cells.keys() & {"", "index", "name", "color"}:
        raise PetsegError(f"{min(taken)!r} cannot be the title of a further column. Choose another.")
    return cells


def _table(check: Callable[[Any], str]) -> Callable[[Any], dict[Region, str]]:
    return lambda table: {_region(key): check(value) for key, value in _of_type(Mapping)(table).items()}


def _of_type(kind: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise PetsegError(f"An edit has {value!r} in place of a {kind.__name__}. See docs/editing.md.")
        return value

    return check


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "region": _region,
    "regions": _regions,
    "segments": _count,
    "steps": _count,
    "parts": _count,
    "mm": _distance,
    "name": _name,
    "names": _table(_name),
    "titles": _table(_name),
    "colors": _table(_color),
    "cells": _cells,
    "everything": _of_type(bool),
    "keep_numbers": _of_type(bool),
    "merge": _of_type(bool),
    "drawing": _of_type(Runs),
}
