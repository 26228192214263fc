"""A projection and three planes through a point as one picture with square pixels, turned as radiologists view them."""

import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg.api.result import Result
from petseg.features import bounding_box
from petseg.model.segmentation import Segmentation
from petseg.qc.overview import Overview, enclosing
from petseg.report.orientation import PLANES, Plane, orientation

Index = NDArray[np.intp]

_LONGEST_SIDE = 640
_GAP = 36
_WIDEST = 2.3  # times its height, before the picture takes two rows
_IN_MEMORY_BYTES = 2**31


class _Pane(NamedTuple):
    """Where a plane lies in the picture, and for its rows and its columns the voxel axis and the indices."""

    plane: Plane
    top: int
    left: int
    down: int
    rows: Index
    across: int
    columns: Index

    @property
    def pixels(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + len(self.rows), self.left : self.left + len(self.columns)]


class Planes:
    """Which voxel each pixel shows. A projection from the front comes first, and then the three planes.

    Attributes:
        shape: Of the picture.
        axes: The voxel axis that each of `PLANES` is across.
        pixel_mm: The size of a pixel.
        projection: Its pixels.
        basis: What the letters at the sides rest on.
    """

    def __init__(self, segmentation: Segmentation, overview: Overview | None = None) -> None:
        grid = self._grid = segmentation.grid
        self._orientation = orientation(grid, overview)
        order, flips, _, self.basis = self._orientation
        boxes = [bounding_box(segmentation.labels > 0, 6)] if segmentation.sizes else []
        # Without the overview, a few lesions would not show where the body ends.
        is_sparse = sum(segmentation.sizes.values()) < 0.01 * grid.n_voxels
        box = enclosing([overview.box, *boxes] if overview else [] if is_sparse else boxes, grid.shape)
        spans = [np.arange(grid.shape[axis])[box[axis]][flip] for axis, flip in zip(order, flips, strict=True)]
        extents = [len(span) * grid.voxel_mm[axis] for span, axis in zip(spans, order, strict=True)]
        self.pixel_mm = max(extents) / _LONGEST_SIDE
        counts = (max(round(extent / self.pixel_mm), 1) for extent in extents)
        along = [span[(2 * np.arange(n) + 1) * len(span) // (2 * n)] for span, n in zip(spans, counts, strict=True)]
        shown = (PLANES[0], *PLANES)
        is_wide = sum(len(along[plane.axes[2]]) for plane in shown) > _WIDEST * len(along[0])
        self._panes, floor = [], 0
        for row in (shown[:2], shown[2:]) if is_wide else (shown,):
            height, left = max(len(along[plane.axes[0]]) for plane in row), 0
            for plane in row:
                down, _, across = plane.axes
                top = floor + (height - len(along[down])) // 2
                self._panes.append(_Pane(plane, top, left, order[down], along[down], order[across], along[across]))
                left += len(along[across]) + _GAP
            floor += height + _GAP
        self.shape = (floor - _GAP, max(pane.pixels[1].stop for pane in self._panes))
        self.axes = [order[plane.axes[1]] for plane in PLANES]
        self.projection, self._depths = self._panes[0].pixels, spans[1]

    def index(self, point: tuple[int, ...]) -> Index:
        """Each pixel's voxel, counted in Fortran order; -1 in the projection and between the planes."""
        index = np.full(self.shape, -1, np.intp)
        for pane in self._panes[1:]:
            index[pane.pixels] = self._voxels(pane, point)
        return index

    def hottest(self, values: Callable[[Index], NDArray]) -> Index:
        """For each pixel of the projection, the voxel on its ray that has the highest of `values`."""
        pane = self._panes[0]
        (rows, row_of), (columns, column_of) = (np.unique(at, return_inverse=True) for at in (pane.rows, pane.columns))
        once = pane._replace(rows=rows, columns=columns)
        best = self._voxels(once, (self._depths[0],) * 3)
        highest = values(best)
        for depth in self._depths[1:]:
            voxels = self._voxels(once, (depth,) * 3)
            found = values(voxels)
            best, highest = np.where(found > highest, voxels, best), np.maximum(found, highest)
        return best[np.ix_(row_of, column_of)]

    def axis_at(self, row: int, column: int) -> int | None:
        """The voxel axis that the plane at a pixel is across; None outside the three planes."""
        for pane, axis in zip(self._panes[1:], self.axes, strict=True):
            if 0 <= row - pane.top < len(pane.rows) and 0 <= column - pane.left < len(pane.columns):
                return axis
        return None

    def crosshair(self, point: tuple[int, ...]) -> NDArray[np.float64]:
        """Four ticks around the point in each plane, each as a start and a direction."""
        centres = [
            (pane.top + _pixel(pane.rows, point[pane.down]), pane.left + _pixel(pane.columns, point[pane.across]))
            for pane in self._panes
        ]
        directions = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
        return np.array([(centre + 6 * way, 12 * way) for centre in np.array(centres) for way in directions])

    def sides(self) -> tuple[list[tuple[float, float]], list[str]]:
        """Where to write which side of the body is which."""
        places = [(p.top - 14.0, p.left + share * len(p.columns)) for p in self._panes for share in (0.08, 0.92)]
        return places, [letter for pane in self._panes for letter in self._orientation.sides(pane.plane)]

    def _voxels(self, pane: _Pane, point: tuple[int, ...]) -> Index:
        at: list[Any] = list(point)
        at[pane.down], at[pane.across] = pane.rows[:, None], pane.columns
        return np.asarray(np.ravel_multi_index(at, self._grid.shape, order="F"))


def _pixel(indices: Index, index: int) -> float:
    distances = np.abs(indices - index)
    return float(np.flatnonzero(distances == distances.min()).mean())


class Movie:
    """The planes in every frame: an array of shape (frames, rows, columns), made as it is sliced.

    Attributes:
        index: From `Planes.index`.
        hottest: The same for the projection, which always shows the mean over time.
        averaged: Show the mean over time in place of each frame.
        top: The activity to show as white.
    """

    dtype, ndim = np.dtype(np.float32), 3

    def __init__(self, result: Result, planes: Planes, point: tuple[int, ...]) -> None:
        """Without the scan, each voxel has the value of its parcel or region."""
        self.index, self.averaged = planes.index(point), True
        curves, tree = result.curves, result.segmentation.hierarchy
        self.shape = (len(curves.values), *planes.shape)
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
        self.hottest = np.full(planes.shape, -1, np.intp)
        self.hottest[planes.projection] = planes.hottest(lambda voxels: self._rows[-1][self._columns(voxels)])
        self._maximum = self._rows[-1][self._columns(self.hottest.clip(0))] * (self.hottest >= 0)
        # The bladder or the injection site would leave all else black.
        self.top = float(np.quantile(self._maximum[planes.projection], 0.98) or self._maximum.max())

    def __getitem__(self, key: Any) -> NDArray[np.float32]:
        when, *where = key if isinstance(key, tuple) else (key,)
        frames, index = np.arange(self.shape[0])[when], self.index[tuple(where)]
        columns = self._columns(index)
        pictures = [self._rows[-1 if self.averaged else frame][columns] * (index >= 0) for frame in frames.flat]
        return np.reshape(pictures, frames.shape + index.shape) + self._maximum[tuple(where)]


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
    for frame, row in zip(result.scan.frames(borrow=True), rows, strict=False):
        row[:] = np.nan_to_num(frame.ravel("F"), posinf=0, neginf=0)
    return rows
