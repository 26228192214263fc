"""Run-length encoding of label images, in which form they are stored, compared and renumbered."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Each run's value and the voxel after its last, in Fortran order. Neighbouring runs differ."""

    values: NDArray[np.uint32]
    ends: NDArray[np.uint32]

    @classmethod
    def of(cls, image: NDArray, ends: NDArray[np.uint32] | None = None) -> "Runs":
        """The runs of an image or, given their `ends`, of stretches that may repeat a value."""
        values = image.ravel("F")
        changes = np.ones(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=changes[:-1])
        last = np.flatnonzero(changes)
        return cls(values[last].astype(np.uint32), (last + 1).astype(np.uint32) if ends is None else ends[last])

    @cached_property
    def lengths(self) -> NDArray[np.uint32]:
        return np.diff(self.ends, prepend=np.uint32(0))

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The number of voxels of each value but 0, in rising order."""
        if self.values.max() < len(self.values):
            counts = np.bincount(self.values, self.lengths)
            labels = np.arange(len(counts))
        else:  # a table with a place for every number could be huge
            labels, member = np.unique(self.values, return_inverse=True)
            counts = np.bincount(member, self.lengths)
        present = (labels > 0) & (counts > 0)
        return dict(zip(labels[present].tolist(), counts[present].astype(np.int64).tolist(), strict=True))

    @cached_property
    def digest(self) -> str:
        """A short text that is the same for the same image."""
        digest = sha256(self.values.data)
        digest.update(self.ends.data)
        return digest.hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runs) and all(
            map(np.array_equal, (self.ends, self.values), (other.ends, other.values))
        )

    def __repr__(self) -> str:
        return f"<Runs {self.digest}>"

    def image(self, shape: tuple[int, ...], dtype: DTypeLike = np.uint32) -> NDArray:
        """The decoded image, in Fortran order."""
        return np.repeat(self.values.astype(dtype), self.lengths).reshape(shape, order="F")

    def at(self, voxels: ArrayLike) -> NDArray[np.uint32]:
        """The values of voxels that are counted in Fortran order."""
        return self.values[self.ends.searchsorted(np.asarray(voxels, np.uint32), "right")]

    def filled(self, values: NDArray[np.uint32]) -> "Runs":
        """The image in which the voxels that are not 0 have these `values`, in their order. It is never decoded."""
        is_zero = self.values == 0
        stops = np.cumsum(self.lengths[~is_zero], dtype=np.int64)
        is_last = np.append(values[1:] != values[:-1], True)
        is_last[stops - 1] = True
        last = np.flatnonzero(is_last)
        zeros_before = self.ends[~is_zero] - stops
        ends = last + 1 + zeros_before[stops.searchsorted(last, "right")]
        gaps = ends.searchsorted(self.ends[is_zero])
        return Runs.of(np.insert(values[last], gaps, 0), np.insert(ends, gaps, self.ends[is_zero]).astype(np.uint32))

    def mapped(self, numbers: dict[int, int]) -> "Runs":
        """With the values in `numbers` replaced, and the others as they are."""
        table = np.arange(max([int(self.values.max()), *numbers]) + 1, dtype=np.uint32)
        table[list(numbers)] = list(numbers.values())
        return Runs.of(table[self.values], self.ends)


class Overlap:
    """The pairs of values that two images on one grid hold in the same voxel, in rising order.

    Attributes:
        first: Each pair's value in the first image.
        second: Its value in the second.
        sizes: Its number of voxels.
    """

    def __init__(self, first: Runs, second: Runs) -> None:
        # The first's runs are cut wherever one of the second's ends inside them, which with parcels is seldom.
        at = first.ends.searchsorted(second.ends)
        inside = first.ends[at] != second.ends
        self._ends = np.insert(first.ends, at[inside], second.ends[inside])
        width = int(second.values.max()) + 1
        keys = np.insert(first.values, at[inside], first.values[at[inside]]) * np.int64(width)
        keys += np.repeat(second.values, np.diff(at + inside.cumsum() - inside, prepend=-1))
        if (slots := int(keys.max()) + 1) < 32 * len(keys):
            occurs, ranks = np.zeros(slots, bool), np.empty(slots, np.int32)
            occurs[keys] = True
            pairs = np.flatnonzero(occurs)
            ranks[pairs] = np.arange(len(pairs))
            self._pair: NDArray[np.integer] = ranks[keys]
        else:
            pairs, self._pair = np.unique(keys, return_inverse=True)
        self.first, self.second = np.divmod(pairs, width)
        self.sizes = np.bincount(self._pair, np.diff(self._ends, prepend=np.uint32(0))).astype(np.int64)

    def runs(self, values: ArrayLike) -> Runs:
        """The image in which each pair's voxels have its entry in `values`."""
        return Runs.of(np.asarray(values, np.uint32)[self._pair], self._ends)
