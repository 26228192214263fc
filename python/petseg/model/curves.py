"""Time-activity curves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg.model.timing import Timing


@dataclass(frozen=True, eq=False)
class Curves:
    """The mean of each region in each frame. `curves["liver"]` or `curves[7]` is one region's.

    Attributes:
        values: Shape (frames, regions).
        labels: Each column's region number, rising.
        names: Each column's name.
        volumes_mm3: Each column's volume.
        timing: None where the scan has none.
        units: The scan's; None where it does not say.
        counts: How many voxels each value is the mean of; None where that is not known.
    """

    values: NDArray[np.float64]
    labels: tuple[int, ...]
    names: tuple[str, ...]
    volumes_mm3: NDArray[np.float64]
    timing: Timing | None = None
    units: str | None = None
    counts: NDArray[np.uint64] | None = field(default=None, repr=False)

    @property
    def means(self) -> NDArray[np.float64]:
        """Each region's mean over time. Frames weigh by their duration, and gaps are left out."""
        durations = self.timing.duration if self.timing else np.ones(len(self.values))
        seen = durations @ np.isfinite(self.values)
        return np.divide(durations @ np.nan_to_num(self.values), seen, out=np.full_like(seen, np.nan), where=seen > 0)

    def __getitem__(self, region: int | str) -> NDArray[np.float64]:
        keys = self.names if isinstance(region, str) else self.labels
        if region not in keys:
            raise KeyError(region)
        return self.values[:, keys.index(region)]

    def renamed(self, name: Callable[[int], str]) -> "Curves":
        """With each column under the `name` of its label."""
        return replace(self, names=tuple(map(name, self.labels)))


class Sums(NamedTuple):
    """Each region's total in each frame.

    Attributes:
        labels: The regions that have voxels, rising and without 0.
        sizes: The number of voxels in each.
        sums: Of the finite values, shape (frames, regions).
        counts: How many values were finite, shape (frames, regions).
    """

    labels: tuple[int, ...]
    sizes: NDArray[np.int64]
    sums: NDArray[np.float64]
    counts: NDArray[np.uint64]

    @property
    def means(self) -> NDArray[np.float64]:
        """Shape (frames, regions); NaN where a region has no finite value in a frame."""
        return np.divide(self.sums, self.counts, out=np.full_like(self.sums, np.nan), where=self.counts > 0)

    def pooled(self, groups: NDArray[np.integer]) -> tuple[NDArray[np.uint32], "Sums"]:
        """Join the regions that have the same value in `groups`, and number them from 1 for the faintest.

        Returns each old region's new number, and the new regions' sums.
        """
        member = np.unique(groups, return_inverse=True)[1]
        sums, counts = (
            np.array([np.bincount(member, frame) for frame in table], np.float64) for table in (self.sums, self.counts)
        )
        order = np.argsort(sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1), kind="stable")
        sizes = np.bincount(member, self.sizes).astype(np.int64)
        pooled = Sums(tuple(range(1, len(order) + 1)), sizes[order], sums[:, order], counts[:, order].astype(np.uint64))
        return (order.argsort()[member] + 1).astype(np.uint32), pooled
