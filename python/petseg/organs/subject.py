"""One subject of a scan: its size, its long axis, and its curves on grids of any step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Box, Doubles, Floats
from petseg.bodies import Bodies
from petseg.features import bounding_box

__all__ = ["Sampling", "SubjectImage", "subjects"]

_MARGIN_MM = 24


class Sampling(NamedTuple):
    """A grid whose axes are the scan's: its first centre and its step, both in the scan's voxels, and its shape."""

    start: Doubles
    step: Doubles
    shape: NDArray[np.int64]

    @classmethod
    def covering(cls, low: Doubles, high: Doubles, step: Doubles) -> "Sampling":
        """Centred between two positions, so that flipping the scan flips the grid."""
        shape = np.floor((high - low) / step + 1e-6).astype(np.int64) + 1
        return cls((low + high - (shape - 1) * step) / 2, step, shape)

    @classmethod
    def of(cls, box: Box) -> "Sampling":
        """The scan's own voxels in a box."""
        start, stop = np.array([(side.start, side.stop) for side in box]).T
        return cls(start.astype(np.float64), np.ones(3), stop - start)

    @property
    def box(self) -> Box:
        """The inverse of `of`."""
        return tuple(slice(int(start), int(start) + n) for start, n in zip(self.start, self.shape, strict=True))

    def part(self, box: Box) -> "Sampling":
        start, stop = np.array([side.indices(n)[:2] for side, n in zip(box, self.shape, strict=True)]).T
        return Sampling(self.start + start * self.step, self.step, stop - start)

    def in_scan(self, shape: tuple[int, int, int]) -> "Sampling":
        """The voxels of a scan of this shape that the grid covers."""
        ends = np.floor(self.start - self.step / 2), np.ceil(self.start + (self.shape - 0.5) * self.step) + 1
        return Sampling.of(tuple(map(slice, *np.clip(ends, 0, shape).astype(np.int64))))

    def axes(self, source: "Sampling | None" = None) -> list[tuple[float, float, int]]:
        """This grid as the core takes it, in voxels of `source` or of the scan."""
        start, step = self.start, self.step
        if source is not None:
            start, step = (start - source.start) / source.step, step / source.step
        return list(zip(start.tolist(), step.tolist(), self.shape.tolist(), strict=True))[::-1]

    def resampled(self, volumes: Floats, source: "Sampling") -> Floats:
        """Volumes of shape (x, y, z, channels) on the grid `source`, brought to this one."""
        return _core.organs_resample(np.asarray(volumes.T, np.float32), self.axes(source)).T


@dataclass(frozen=True, eq=False)
class SubjectImage:
    """A person or an animal.

    Attributes:
        bodies: Those of the whole scan.
        number: Its label in `bodies.subjects`.
        box: The voxels that hold it.
        long_axis: The grid's axis that runs along the body.
        girth_mm: The square root of the trunk's cross-section.
        is_outlined: Whether the image shows its outline around the long axis, which a crop of tissue does not.
        row_starts: The number of body voxels before each row of the scan.
    """

    bodies: Bodies
    number: int
    box: Box
    long_axis: int
    girth_mm: float
    is_outlined: bool
    row_starts: NDArray[np.uint64]

    @property
    def length_mm(self) -> float:
        along = self.box[self.long_axis]
        return float((along.stop - along.start) * self.bodies.grid.voxel_mm[self.long_axis])

    def sampling(self, step_mm: float, voxel_mm: Doubles) -> Sampling:
        """A grid over the subject and some air around it, if the scan's voxels count as `voxel_mm`."""
        margin = np.ceil(_MARGIN_MM / voxel_mm)
        low = np.maximum([side.start for side in self.box] - margin, 0)
        high = np.minimum([side.stop for side in self.box] + margin, self.bodies.grid.shape) - 1
        return Sampling.covering(low, high, step_mm / voxel_mm)

    def sample(self, sampling: Sampling) -> tuple[Floats, Floats]:
        """The phases, with shape (x, y, z, phases) and 0 outside the subject, and its share of each voxel."""
        labels, curves = self.bodies.subjects.T, self.bodies.curves
        channels = _core.organs_resample_body(labels, curves, self.row_starts, self.number, sampling.axes()).T
        return channels[..., :-1], channels[..., -1]

    def frame(self) -> NDArray[np.int64]:
        """Rows that take the grid's axes to three with the long one last, and the handedness of left, back, head."""
        order, flips = self.bodies.grid.upright
        signs = np.array([flip.step for flip in flips]) * (-1, 1, 1)
        rows = (np.eye(3, dtype=np.int64)[list(order)] * signs[:, None])[::-1]
        return np.roll(rows, 2 - int(np.flatnonzero(rows[:, self.long_axis])[0]), axis=0)


def subjects(bodies: Bodies) -> list[SubjectImage]:
    counts = bodies.mask.T.view(np.uint8).sum(axis=2, dtype=np.uint32).ravel()
    row_starts = np.cumsum(counts, dtype=np.uint64) - counts
    count, found = bodies.count, []
    for number in range(1, count + 1):
        mask = bodies.mask if count == 1 else bodies.subjects == number
        if mask.any():
            box = bounding_box(mask)
            found.append(SubjectImage(bodies, number, box, *_build(mask, box, bodies.grid.voxel_mm), row_starts))
    return found


def _build(mask: NDArray[np.bool_], box: Box, voxel_mm: Doubles) -> tuple[int, float, bool]:
    """The long axis, the girth, and whether it is outlined. A body counts as longer where the view cuts it."""
    inside = mask[box].view(np.uint8)
    plane = inside.sum(axis=2, dtype=np.uint16)
    profiles = plane.sum(axis=1), plane.sum(axis=0), inside.sum(axis=(0, 1), dtype=np.uint32)
    girths, cuts = np.zeros((2, 3))
    for axis, (profile, side) in enumerate(zip(profiles, box, strict=True)):
        area = np.percentile(profile, 80)
        girths[axis] = np.sqrt(area * voxel_mm.prod() / voxel_mm[axis])
        cuts[axis] = (profile[0] * (side.start == 0) + profile[-1] * (side.stop == mask.shape[axis])) / max(area, 1)
    axis = int(np.argmax(np.array(inside.shape) * voxel_mm * (1 + 2 * cuts)))
    return axis, float(girths[axis]), bool(np.delete(cuts, axis).min() < 0.5)
