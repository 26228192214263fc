"""The tree of a scan's regions, from parcels up to the whole body."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.model.curves import Sums
from petseg.model.runs import Runs

Choice = NDArray[np.bool_]
"""Some of the parcels: one value for each."""


class Cut(NamedTuple):
    """One level of a hierarchy: its label image, its regions' sums, and the names of those that have one."""

    labels: NDArray[np.uint32]
    totals: Sums
    names: dict[int, str]


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """Parcels and the order in which they merge. It holds all that a cut needs, so none reads the scan.

    At every level the regions are connected, do not overlap and cover the body.

    Attributes:
        runs: The image of the parcels, run-length encoded.
        shape: That image's (x, y, z).
        merges: Shape (merges, 2), in order. Each region goes by the index of one of its parcels, and a merge gives
            the second region's parcels to the first.
        totals: Each parcel's sum in each frame.
        default: The number of regions that suits the image.
        zones: For each parcel, its label in the anatomy that guided the analysis; 0 for none.
        zone_names: The names of those labels.
    """

    runs: Runs
    shape: tuple[int, ...]
    merges: NDArray[np.uint32]
    totals: Sums
    default: int
    zones: NDArray[np.uint32]
    zone_names: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, parcels: NDArray[np.uint32], *others: Any, **fields: Any) -> "Hierarchy":
        """From the image of the parcels, followed by the fields from `merges` on."""
        return cls(Runs.of(parcels), parcels.shape, *others, **fields)

    @cached_property
    def parcels(self) -> NDArray[np.uint32]:
        """Shape (x, y, z), read-only. 0 outside the body, and 1 + the parcel's index inside it."""
        image = self.runs.image(self.shape)
        image.flags.writeable = False
        return image

    @property
    def most(self) -> int:
        """The number of regions at the finest level."""
        return len(self.totals.sizes)

    @property
    def least(self) -> int:
        """The number of regions at the coarsest level: the separate pieces of the body, or of the anatomy."""
        return self.most - len(self.merges)

    def __repr__(self) -> str:
        return f"<Hierarchy of {self.least} to {self.most} regions>"

    def cut(self, segments: int) -> Cut:
        """The level with exactly `segments` regions, numbered from 1 for the faintest."""
        runs, totals, names = self.level(segments)
        return Cut(runs.image(self.shape), totals, names)

    def level(self, segments: int) -> tuple[Runs, Sums, dict[int, str]]:
        """As `cut`, with the labels as runs."""
        numbers, totals = self.totals.pooled(self.groups(segments))
        zones = dict(zip(numbers.tolist(), self.zones.tolist(), strict=True))
        names = {label: self.zone_names[zone] for label, zone in sorted(zones.items()) if zone in self.zone_names}
        return self._runs(numbers), totals, names

    def groups(self, segments: int) -> NDArray[np.uint32]:
        """For each parcel, the one that its region goes by at the level with `segments` regions."""
        if not isinstance(segments, int | np.integer):
            raise PetsegError(f"Cannot make {segments!r} segments. Give a whole number.")
        if segments < self.least:
            whole = "the anatomy has" if self.zones.any() else "the body has"
            raise PetsegError(
                f"Cannot make {segments} connected segments: {whole} {self.least} separate pieces. "
                f"Ask for at least {self.least}."
            )
        if segments > self.most:
            raise PetsegError(f"Cannot make {segments} segments of {self.most} parcels. Ask for at most {self.most}.")
        return self._after(self.merges[: self.most - segments])

    def divide(self, region: Choice, more: int = 1) -> NDArray[np.uint32]:
        """As `groups`, with the last `more` merges inside `region` undone. Other parcels stand alone."""
        inside = self.merges[region[self.merges].all(axis=1)]
        return self._after(inside[: max(len(inside) - more, 0)])

    def enclosing(self, region: Choice) -> Choice:
        """`region` and what it next merges with; `region` alone at the top of the tree."""
        crossing = np.flatnonzero(region[self.merges].sum(axis=1) == 1)
        if not len(crossing):
            return region
        groups = self._after(self.merges[: crossing[0] + 1])
        return region | (groups == groups[self.merges[crossing[0], 0]])

    def paint(self, numbers: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """The label image in which each parcel has its value from `numbers`."""
        return self._runs(numbers).image(self.shape)

    def _runs(self, numbers: NDArray[np.uint32]) -> Runs:
        return Runs.of(np.concatenate([[0], numbers]).astype(np.uint32)[self.runs.values], self.runs.ends)

    def _after(self, merges: NDArray[np.uint32]) -> NDArray[np.uint32]:
        owners = np.arange(self.most, dtype=np.uint32)
        owners[merges[:, 1]] = merges[:, 0]
        for _ in range(self.most.bit_length()):
            owners = owners[owners]
        return owners
