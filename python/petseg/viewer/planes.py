"""Three planes through a point as one picture with square pixels, turned as radiologists view them."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg.api.result import Result
from petseg.features import bounding_box
from petseg.model.segmentation import Segmentation
from petseg.report.orientation import PLANES

Index = NDArray[np.intp]

_LONGEST_SIDE = 640
_GAP = 36
_IN_MEMORY_BYTES = 2**31


class Planes:
    """Which voxel each pixel shows.

    Attributes:
        shape: Of the picture.
        axes: The voxel axis that each of `PLANES` is across.
    """

    def __init__(self, segmentation: Segmentation) -> None:
        grid = self._grid = segmentation.grid
        order, flips = grid.upright
        box = bounding_box(segmentation.labels > 0, 6)
        spans = [np.arange(grid.shape[axis])[box[axis]][flip] for axis, flip in zip(order, flips, strict=True)]
        extents = [len(span) * grid.voxel_mm[axis] for span, axis in zip(spans, order, strict=True)]
        counts = (max(round(extent / max(extents) * _LONGEST_SIDE), 1) for extent in extents)
        along = [span[(2 * np.arange(n) + 1) * len(span) // (2 * n)] for span, n in zip(spans, counts, strict=True)]
        height, left = max(len(along[plane.axes[0]]) for plane in PLANES), 0
        self._panels = []
        for down, _, across in (plane.axes for plane in PLANES):
            top = (height - len(along[down])) // 2
            self._panels.append((top, left, (order[down], along[down]), (order[across], along[across])))
            left += len(along[across]) + _GAP
        self.shape = (height, left - _GAP)
        self.axes = [order[plane.axes[1]] for plane in PLANES]

    def index(self, point: tuple[int, ...]) -> Index:
        """Each pixel's voxel, counted in Fortran order; -1 between the planes."""
        index = np.full(self.shape, -1, np.intp)
        for top, left, (down, rows), (across, columns) in self._panels:
            at: list[Any] = list(point)
            at[down], at[across] = rows[:, None], columns
            voxels = np.ravel_multi_index(at, self._grid.shape, order="F")
            index[top : top + len(rows), left : left + len(columns)] = voxels
        return index

    def crosshair(self, point: tuple[int, ...]) -> NDArray[np.float64]:
        """Four ticks around the point in each plane, each as a start and a direction."""
        centres = [
            (top + _pixel(rows, point[down]), left + _pixel(columns, point[across]))
            for top, left, (down, rows), (across, columns) in self._panels
        ]
        directions = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
        return np.array([(centre + 6 * way, 12 * way) for centre in np.array(centres) for way in directions])

    def sides(self) -> tuple[list[tuple[float, float]], list[str]]:
        """Where to write which side of the body is which."""
        places = [
            (top - 14.0, left + share * len(columns))
            for top, left, _, (_, columns) in self._panels
            for share in (0.08, 0.92)
        ]
        return places, [letter + "?" * (not self._grid.oriented) for plane in PLANES for letter in plane.sides]


def _pixel(indices: Index, index: int) -> float:
    distances = np.abs(indices - index)
    return float(np.flatnonzero(distances == distances.min()).mean())


class Movie:
    """The planes in every frame: an array of shape (frames, rows, columns), made as it is sliced.

    Attributes:
        index: From `Planes.index`.
        averaged: Show the mean over time in place of each frame.
        top: The activity to show as white.
    """

    dtype, ndim = np.dtype(np.float32), 3

    def __init__(self, result: Result, index: Index) -> None:
        """Without the scan, each voxel has the value of its parcel or region."""
        self.index, self.averaged = index, True
        curves, tree = result.curves, result.segmentation.hierarchy
        self.shape = (len(curves.values), *index.shape)
        self.size = int(np.prod(self.shape))
        weights = curves.timing.duration if curves.timing else np.ones(len(curves.values))
        self._columns: Callable[[Index], Index]
        if result.scan:
            self._rows, self._columns = _frames(result), lambda voxels: voxels
        else:
            pieces, means = (tree.parcels, tree.totals.means) if tree else (result.labels, curves.values)
            numbers = np.array([0, *(tree.totals.labels if tree else curves.labels)])
            self._rows = np.pad(np.nan_to_num(means), ((0, 1), (1, 0))).astype(np.float32)
            self._columns = lambda voxels: numbers.searchsorted(pieces.ravel("F")[voxels])
        for weight, frame in zip(weights / weights.sum(), self._rows, strict=False):
            self._rows[-1] += np.float32(weight) * frame
        body = np.flatnonzero(result.labels.ravel("F"))
        self.top = float(np.quantile(self._rows[-1][self._columns(body[:: len(body) // 100_000 + 1])], 0.995))

    def __getitem__(self, key: Any) -> NDArray[np.float32]:
        when, *where = key if isinstance(key, tuple) else (key,)
        frames, index = np.arange(self.shape[0])[when], self.index[tuple(where)]
        columns = self._columns(index)
        pictures = [self._rows[-1 if self.averaged else frame][columns] * (index >= 0) for frame in frames.flat]
        return np.reshape(pictures, frames.shape + index.shape)


def _frames(result: Result) -> NDArray[np.float32]:
    """One row for each frame, and an empty one. A large scan goes in a temporary file."""
    assert result.scan
    shape = (result.scan.n_frames + 1, result.scan.grid.n_voxels)
    rows: NDArray[np.float32]
    if 4 * shape[0] * shape[1] <= _IN_MEMORY_BYTES:
        rows = np.zeros(shape, np.float32)
    else:
        with tempfile.TemporaryFile() as file:
            rows = np.memmap(file, np.float32, "w+", shape=shape)
    for frame, row in zip(result.scan.frames(), rows, strict=False):
        row[:] = np.nan_to_num(frame.ravel("F"), posinf=0, neginf=0)
    return rows
