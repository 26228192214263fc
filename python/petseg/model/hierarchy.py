"""The tree of a scan's regions, from parcels up to the whole body."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._core import PetsegError
from petseg.model.curves import Sums
from petseg.model.edits import Columns
from petseg.model.legend import Legend
from petseg.model.runs import Runs

Choice = NDArray[np.bool_]
"""Some of the parcels: one value for each."""

Merges = NDArray[np.uint32]
"""Shape (merges, 2), in order. A region goes by the index of one of its parcels, and the second joins the first."""

_MARGIN = 3
"""A region that takes in only part of a far larger one takes up to this many times its own volume."""


class Cut(NamedTuple):
    """One level of a hierarchy: its label image, its regions' sums, and what is known of each region."""

    labels: NDArray[np.uint32]
    totals: Sums
    names: dict[int, str]
    colors: dict[int, str]
    columns: Columns


class Level(NamedTuple):
    """A `Cut` whose labels are run-length encoded."""

    runs: Runs
    totals: Sums
    names: dict[int, str]
    colors: dict[int, str]
    columns: Columns


def owners_after(merges: Merges, count: int) -> NDArray[np.uint32]:
    """For each of `count` parcels, the one that its region goes by after `merges`."""
    owners = np.arange(count, dtype=np.uint32)
    owners[merges[:, 1]] = merges[:, 0]
    for _ in range(count.bit_length()):
        owners = owners[owners]
    return owners


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """Parcels and the order in which they merge. It holds all that a cut needs, so none reads the scan.

    At every level the regions cover the body and do not overlap, and none lies in two subjects.

    Attributes:
        runs: The image of the parcels, run-length encoded.
        shape: That image's (x, y, z).
        merges: Up to one region for each subject.
        totals: Each parcel's sum in each frame.
        default: The number of regions that suits the image. At that level each zone is one region.
        zones: For each parcel, the label of the organ or the anatomy that it lies in; 0 for none.
        subjects: For each parcel, its person or animal.
        legend: What the zones are.
        longest_step: A step up takes in the whole sibling if that is at most this many times as large.
    """

    runs: Runs
    shape: tuple[int, ...]
    merges: Merges
    totals: Sums
    default: int
    zones: NDArray[np.uint32]
    subjects: NDArray[np.uint32]
    legend: Legend = field(default_factory=Legend)
    longest_step: float = 10

    @property
    def zone_names(self) -> dict[int, str]:
        return {zone: name for zone, name in self.legend.names.items() if name}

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
        """The number of regions at the coarsest level: one for each subject."""
        return self.most - len(self.merges)

    def __repr__(self) -> str:
        return f"<Hierarchy of {self.least} to {self.most} regions>"

    def cut(self, segments: int) -> Cut:
        """The level with exactly `segments` regions. Zones keep their labels; the rest count up from the faintest."""
        runs, *others = self.level(segments)
        return Cut(runs.image(self.shape), *others)  # type: ignore[arg-type]

    def level(self, segments: int) -> Level:
        """As `cut`, with the labels as runs."""
        ranks, totals = self.totals.pooled(self.groups(segments))
        labels, names, colors, columns = self.legend.describe(self.contents(ranks), totals.sizes.tolist())
        numbers, order = np.array(labels, np.uint32)[ranks - 1], np.argsort(labels)
        if self.subjects.max() > 1:
            columns["subject"] = dict(sorted(zip(numbers.tolist(), map(str, self.subjects.tolist()), strict=True)))
        totals = Sums(tuple(sorted(labels)), totals.sizes[order], totals.sums[:, order], totals.counts[:, order])
        return Level(self._runs(numbers), totals, names, colors, columns)

    def contents(self, groups: NDArray[np.uint32]) -> list[set[int]]:
        """The zones in each of the `groups` of parcels, in rising order of the groups."""
        contents: dict[int, set[int]] = {}
        for group, zone in sorted(set(zip(groups.tolist(), self.zones.tolist(), strict=True))):
            contents.setdefault(group, set()).add(zone)
        return list(contents.values())

    def groups(self, segments: int) -> NDArray[np.uint32]:
        """For each parcel, the one that its region goes by at the level with `segments` regions."""
        if not isinstance(segments, int | np.integer):
            raise PetsegError(f"Cannot make {segments!r} segments. Give a whole number.")
        if segments < self.least:
            raise PetsegError(
                f"Cannot make {segments} segments: there are {self.least} separate pieces. "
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
        """`region` and what it next merges with; `region` alone at the top of the tree.

        Of a far larger sibling, such as the liver around a lesion, it takes in only the parts that it touches.
        """
        crossing = np.flatnonzero(region[self.merges].sum(axis=1) == 1)
        if not len(crossing):
            return region
        groups = self._after(self.merges[: crossing[0] + 1])
        sibling = ~region & (groups == groups[self.merges[crossing[0], 0]])
        size = self.totals.sizes[region].sum()
        if self.totals.sizes[sibling].sum() <= self.longest_step * size or not (near := self._touching(region)).any():
            return region | sibling
        if not (near & sibling).any():  # they were joined across a gap
            sibling = ~region
        # Even the parcels that it touches may be too much. The smallest come first.
        touched = np.flatnonzero(near & sibling)
        touched = touched[np.argsort(self.totals.sizes[touched], kind="stable")]
        touched = touched[: max(np.searchsorted(self.totals.sizes[touched].cumsum(), self.longest_step * size), 1)]
        inside = self.merges[sibling[self.merges].all(axis=1)]

        def margin(merged: int) -> Choice:
            parts = self._after(inside[:merged])
            return np.isin(parts, parts[touched])

        levels = bisect_right(range(len(inside)), _MARGIN * size, key=lambda n: self.totals.sizes[margin(n)].sum())
        return region | margin(max(levels - 1, 0))

    def _touching(self, region: Choice) -> Choice:
        """The other parcels of the same subject that share a face with `region`."""
        runs = np.flatnonzero(np.append(False, region)[self.runs.values])
        area = self.shape[0] * self.shape[1]
        first = int(self.runs.ends[runs[0]] - self.runs.lengths[runs[0]]) // area
        last = int(self.runs.ends[runs[-1]] - 1) // area
        slab = self.parcels[:, :, max(first - 1, 0) : last + 2]
        pairs = np.array(_core.neighbours(slab.T), np.int64).reshape(-1, 3)[:, :2] - 1
        near = np.zeros(self.most, bool)
        near[pairs[(pairs >= 0).all(axis=1) & region[pairs].any(axis=1)]] = True
        return near & ~region & np.isin(self.subjects, self.subjects[region])

    def paint(self, numbers: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """The label image in which each parcel has its value from `numbers`."""
        return self._runs(numbers).image(self.shape)

    def _runs(self, numbers: NDArray[np.uint32]) -> Runs:
        return Runs.of(np.concatenate([[0], numbers]).astype(np.uint32)[self.runs.values], self.runs.ends)

    def _after(self, merges: Merges) -> NDArray[np.uint32]:
        return owners_after(merges, self.most)
