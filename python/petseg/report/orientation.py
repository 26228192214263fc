"""Which way up a scan is drawn, and what the letters at the sides of its pictures rest on."""

from typing import Any, NamedTuple

import numpy as np

from petseg.model.grid import Grid
from petseg.qc.overview import Overview


class Plane(NamedTuple):
    """A way to look at the body, whose axes here run from head to feet, from front to back and from right to left.

    Attributes:
        name: Of its slices.
        view: Of its projections.
        axes: Those that run down the picture, into it and across it.
        sides: The letters at the picture's left and right.
    """

    name: str
    view: str
    axes: tuple[int, int, int]
    sides: str


PLANES = (
    Plane("Coronal", "front", (0, 1, 2), "RL"),
    Plane("Sagittal", "side", (0, 2, 1), "AP"),
    Plane("Transaxial", "below", (1, 0, 2), "RL"),
)
_DIRECTIONS = ("head", "back", "left")


class Orientation(NamedTuple):
    """How to turn a scan as radiologists view it: the head is up, and the subject's right is on the left.

    Attributes:
        order: Of the scan's axes.
        flips: Of the axes in that order, after which they run to the feet, to the back and to the left.
        settled: Those of "head", "back" and "left" that are known, for every subject.
        basis: A sentence on where that knowledge comes from.
    """

    order: tuple[int, ...]
    flips: tuple[slice, ...]
    settled: frozenset[str]
    basis: str

    def sides(self, plane: Plane) -> tuple[str, ...]:
        """The letters at the left and the right of a picture, with a question mark where they are a guess."""
        is_known = _DIRECTIONS[plane.axes[2]] in self.settled
        return tuple(letter if is_known else f"{letter}?" for letter in plane.sides)


def orientation(grid: Grid, overview: Overview | None) -> Orientation:
    """From the poses that were found with the organs, or else from the scan's header."""
    poses = overview.poses if overview else ()
    if not poses and not grid.oriented:
        return Orientation(*grid.upright, frozenset(), "The scan records no orientation, so the sides are a guess.")
    if not poses:
        basis = "The sides follow the scan's header alone, and animals often lie otherwise."
        return Orientation(*grid.upright, frozenset(_DIRECTIONS), basis)

    first = _upright(grid, poses[0])
    alike = frozenset(name for name in _DIRECTIONS if all(np.dot(pose[name], poses[0][name]) > 0.7 for pose in poses))
    settled = alike.intersection(*(pose["settled"] for pose in poses))
    if grid.oriented and first == grid.upright:
        basis = "The sides follow from the organs and the scan's header, which agree."
    elif grid.oriented:
        basis = "The pictures are turned by how the organs lie, which is not as the scan's header says."
    else:
        basis = "The pictures are turned by how the organs lie; the scan records no orientation."
    if len(alike) < len(_DIRECTIONS):
        basis = f"The subjects lie differently. The pictures are turned for subject {poses[0]['subject']}."
    if not settled >= {"back", "left"}:
        basis += " A letter with a question mark is not certain."
    return Orientation(*first, settled, basis)


def _upright(grid: Grid, pose: dict[str, Any]) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    affine = np.eye(4)
    affine[:3, :3] = [np.negative(pose["left"]), np.negative(pose["back"]), pose["head"]]
    return Grid(grid.shape, affine).upright
