"""The organs that were found in a scan, and how each subject lies, as plain values."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box
from petseg.model.grid import Grid
from petseg.organs import names

__all__ = ["Direction", "Evidence", "Organ", "Organs", "Pose", "Species"]

Evidence = Literal["seen", "inferred", "cut_off"]
"""Whether an organ stands out from its surroundings, follows from its neighbours, or is partly out of view."""

Species = Literal["human", "rodent"]

Direction = tuple[float, float, float]
"""A unit vector along the grid's axes (x, y, z), in millimetres: divide it by `grid.voxel_mm` for a step in voxels."""


@dataclass(frozen=True)
class Organ:
    """A whole organ, or a part of one. Its `name` is a key of `names.NAMES`, and subjects count from 1."""

    name: str
    evidence: Evidence
    subject: int = 1

    @property
    def organ(self) -> str:
        return names.NAMES[self.name].organ

    @property
    def color(self) -> str:
        return names.NAMES[self.name].color

    @property
    def number(self) -> int:
        return names.number(self.name, self.subject)


@dataclass(frozen=True)
class Pose:
    """How a subject lies, as the image shows it.

    Attributes:
        species: Told by the girth.
        head: Towards the head.
        back: Towards the back.
        left: Towards the subject's left.
        settled: Those of "head", "back" and "left" that the image or the header settles. The others are guesses.
        scale: The subject's size relative to an adult person's: 1 for adults, and about 0.07 for a mouse.
    """

    species: Species
    head: Direction
    back: Direction
    left: Direction
    settled: frozenset[str]
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Organs:
    """A label image of organs.

    Attributes:
        labels: Each organ's `number`, and 0 elsewhere. Shape (x, y, z), in Fortran order.
        grid: The scan's grid.
        found: The organ of each label in the image.
        poses: The pose of each subject in which an organ was found.
    """

    labels: NDArray[np.uint16] = field(repr=False)
    grid: Grid
    found: dict[int, Organ] = field(default_factory=dict)
    poses: dict[int, Pose] = field(default_factory=dict)

    @classmethod
    def none(cls, grid: Grid) -> "Organs":
        return cls(np.zeros(grid.shape, np.uint16, order="F"), grid)

    def cropped(self, box: Box) -> "Organs":
        return replace(self, labels=np.asfortranarray(self.labels[box]), grid=self.grid.cropped(box))

    def numbers(self, *organs: str, subject: int | None = None) -> list[int]:
        """The labels of these whole organs and of their parts, in one subject or in all."""
        return [n for n, one in self.found.items() if one.organ in organs and subject in (None, one.subject)]
