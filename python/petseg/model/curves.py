"""Time-activity curves."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.extras import require
from petseg._base.units import number
from petseg._base.wording import counted, listed, suggestion
from petseg._core import PetsegError
from petseg.model.runs import Runs
from petseg.model.timing import Timing


class UnknownRegionError(PetsegError, KeyError):
    """A name or number that no curve has."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """The mean of each region in each frame. `curves["liver"]` or `curves[7]` is one region's.

    An organ's word gives the curve of all its regions together. Like a dict, it iterates over its names.

    Attributes:
        values: Shape (frames, regions).
        labels: Each column's region number, rising.
        names: Each column's name.
        volumes_mm3: Each column's volume.
        timing: None where the scan has none.
        units: The scan's; None where it does not say.
        counts: How many voxels each value is the mean of; None where that is not known.
        organs: The labels that make up each organ.
        metadata: The scan's facts under their BIDS keys, such as InjectionStart and ImageDecayCorrected.
        warnings: What was amiss in reading the scan and the labels.
    """

    values: NDArray[np.float64]
    labels: tuple[int, ...]
    names: tuple[str, ...]
    volumes_mm3: NDArray[np.float64]
    timing: Timing | None = None
    units: str | None = None
    counts: NDArray[np.uint64] | None = None
    organs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def means(self) -> NDArray[np.float64]:
        """Each region's mean over time. Frames weigh by their duration, and gaps are left out."""
        durations = self.timing.duration if self.timing else np.ones(len(self.values))
        seen = durations @ np.isfinite(self.values)
        return np.divide(durations @ np.nan_to_num(self.values), seen, out=np.full_like(seen, np.nan), where=seen > 0)

    @property
    def since_injection(self) -> Timing | None:
        """The timing, counted from the injection where the scan says when that was."""
        injection = number(self.metadata.get("InjectionStart"))
        return Timing(self.timing.start - injection, self.timing.duration) if self.timing and injection else self.timing

    def __repr__(self) -> str:
        size = f"{counted(len(self), 'region')}, {counted(len(self.values), 'frame')}"
        return f"<Curves: {size}{f', {self.units}' if self.units else ''} ({listed(self.names, 4)})>"

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, region: object) -> bool:
        return region in self.names or region in self.labels or region in self._whole_organs

    def __getitem__(self, region: int | str) -> NDArray[np.float64]:
        keys = self.names if isinstance(region, str) else self.labels
        if region in keys:
            return self.values[:, keys.index(region)]
        if region in self._whole_organs:
            return self.of_organs()[region]
        known = list(dict.fromkeys([*self._whole_organs, *self.names]))
        raise UnknownRegionError(f"There is no curve for {region!r}. {suggestion(region, known)}")

    def items(self) -> Iterator[tuple[str, NDArray[np.float64]]]:
        """Each column's name and values."""
        return zip(self.names, self.values.T, strict=True)

    def select(self, labels: Iterable[int]) -> "Curves":
        """Only the columns of these regions."""
        chosen = tuple(sorted(labels))
        at = np.array([self.labels.index(label) for label in chosen], np.intp)
        names, counts = tuple(self.names[i] for i in at), None if self.counts is None else self.counts[:, at]
        values, volumes = self.values[:, at], self.volumes_mm3[at]
        return replace(self, values=values, labels=chosen, names=names, volumes_mm3=volumes, counts=counts)

    def of_organs(self) -> "Curves":
        """One curve for each organ: the mean over all its voxels. It goes by the lowest label of its regions."""
        wholes = sorted(self._whole_organs.items(), key=lambda organ: min(organ[1]))
        members = (
            np.array([np.isin(self.labels, parts) for _, parts in wholes], float).reshape(len(wholes), len(self)).T
        )
        seen = np.isfinite(self.values)
        weights = seen * (self.volumes_mm3 if self.counts is None else self.counts)
        sums, totals = (np.where(seen, self.values, 0) * weights) @ members, weights @ members
        values = np.divide(sums, totals, out=np.full_like(sums, np.nan), where=is_covered(totals))
        labels, names = tuple(min(parts) for _, parts in wholes), tuple(organ for organ, _ in wholes)
        volumes = self.volumes_mm3 @ members
        return replace(self, values=values, labels=labels, names=names, volumes_mm3=volumes, counts=None, organs={})

    def to_pandas(self) -> Any:
        """A DataFrame with a column for each region, and a row for each frame under its mid-time in seconds."""
        pandas = require("pandas", "notebook")
        index = pandas.Index(self.timing.middle, name="time") if self.timing else pandas.RangeIndex(len(self.values))
        return pandas.DataFrame(self.values.copy(), index, list(self.names))

    def plot(self, *regions: int | str, ax: Any = None) -> Any:
        """Draw some curves with Matplotlib and return the axes. Default: the organs, or else the ten highest."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots()[1]
        highest = [self.names[column] for column in np.argsort(-self.means)[:10]]
        times = self.timing.middle / 60 if self.timing else np.arange(1, len(self.values) + 1)
        for region in regions or self._whole_organs or highest:
            values = self[region]
            name = region if isinstance(region, str) else self.names[self.labels.index(region)]
            ax.plot(times, values, ".-", label=name.replace("$", r"\$"))
        ax.set(xlabel="Time (min)" if self.timing else "Frame", ylabel=self.units or "Activity")
        ax.legend()
        return ax

    @property
    def _whole_organs(self) -> dict[str, tuple[int, ...]]:
        """The organs of which every region has a curve here."""
        present = set(self.labels)
        return {organ: parts for organ, parts in self.organs.items() if present.issuperset(parts)}

    def renamed(self, name: Callable[[int], str]) -> "Curves":
        """With each column under the `name` of its label."""
        return replace(self, names=tuple(map(name, self.labels)))


def is_covered(counts: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether a frame saw over half of what any frame saw of a region. Less, as at a bed's edge, cannot stand for it.

    `counts` are the measured voxels, with shape (frames, regions).
    """
    return np.asarray(counts > counts.max(axis=0) / 2)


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


class Measured(NamedTuple):
    """The smallest patches of an image whose sums are known: at first the parcels, or else the regions.

    An edit that goes through a patch divides it for good, so the edit can be undone without the scan.
    """

    runs: Runs
    totals: Sums
