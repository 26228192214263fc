"""One subject's organs and activity, in the small boxes that the search for a part looks at."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import filters
from petseg._base.arrays import Box
from petseg.bodies import Bodies
from petseg.features import Mask, bounding_box
from petseg.model.scan import Volume
from petseg.organs.found import Evidence, Organs, Pose

Point = NDArray[np.float64]
"""Millimetres from the grid's first voxel, along its three axes."""


class Part(NamedTuple):
    """The voxels in `box` that get this name."""

    name: str
    evidence: Evidence
    box: Box
    mask: Mask


@dataclass(frozen=True, eq=False)
class NamedSubject:
    """A person or an animal. Lengths are in a person's millimetres, which `pose.scale` turns into the subject's."""

    bodies: Bodies
    organs: Organs
    number: int
    pose: Pose
    boxes: dict[int, Box]

    @classmethod
    def each(cls, bodies: Bodies, organs: Organs) -> Iterator["NamedSubject"]:
        boxes = _boxes(organs)
        return (cls(bodies, organs, number, pose, boxes) for number, pose in organs.poses.items())

    @property
    def voxel_mm(self) -> NDArray[np.float64]:
        return self.bodies.grid.voxel_mm

    @property
    def axes(self) -> NDArray[np.float64]:
        """The directions to the left, the back and the head, one in each row."""
        return np.array([self.pose.left, self.pose.back, self.pose.head])

    def labels_of(self, *organs: str) -> list[int]:
        return self.organs.numbers(*organs, subject=self.number)

    def outline(self, label: int, margin_mm: float) -> tuple[Box, Mask]:
        """A box around an organ, and the organ's voxels in it."""
        margins = np.ceil(margin_mm * self.pose.scale / self.voxel_mm)
        low, high = np.array([(span.start, span.stop) for span in self.boxes[label]]).T
        box = self._clipped(low - margins, high + margins)
        return box, np.asfortranarray(self.organs.labels[box] == label)

    def points(self, *organs: str) -> NDArray[np.float64]:
        """The places of these organs' voxels, or of an even sample of them, with shape (points, 3)."""
        found = [np.empty((0, 3))]
        for label in self.labels_of(*organs):
            box = self.boxes[label]
            step = 1 + min(span.stop - span.start for span in box) // 24
            sample = self.organs.labels[box][::step, ::step, ::step] == label
            found.append((np.argwhere(sample) * step + [span.start for span in box]) * self.voxel_mm)
        return np.concatenate(found)

    def box_around(self, centre: Point, reach_mm: ArrayLike) -> Box | None:
        """The box that reaches so far to the sides, to the back and front, and lengthways. None if out of view."""
        reach = np.asarray(reach_mm) @ abs(self.axes)
        box = self._clipped((centre - reach) / self.voxel_mm, (centre + reach) / self.voxel_mm + 1)
        return box if all(span.stop - span.start > 2 for span in box) else None

    def offsets(self, box: Box, origin: Point) -> NDArray[np.float32]:
        """How many millimetres each voxel lies to the left of, behind and above `origin`. Shape (3, x, y, z)."""
        along = [index * size - start for index, size, start in zip(np.ogrid[box], self.voxel_mm, origin, strict=True)]
        return np.array([along[0] * x + along[1] * y + along[2] * z for x, y, z in self.axes], np.float32)

    def activity(self, box: Box, phases: slice) -> Volume:
        """The mean of these phases in a box."""
        return self.bodies.counts(box, phases) / np.float32(self.bodies.scales[phases].sum() or 1)

    def inside(self, box: Box) -> Mask:
        return np.asfortranarray(self.bodies.subjects[box] == self.number)

    def smooth(self, image: ArrayLike, sigma_mm: float) -> Volume:
        """A Gaussian filter whose width is in a person's millimetres."""
        return filters.gaussian(np.asfortranarray(image, np.float32), sigma_mm * self.pose.scale / self.voxel_mm)

    def _clipped(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> Box:
        shape = self.bodies.grid.shape
        starts, stops = (np.clip(corner, 0, shape).astype(int).tolist() for corner in (low, high))
        return tuple(map(slice, starts, stops))


def _boxes(organs: Organs) -> dict[int, Box]:
    whole = bounding_box(organs.labels > 0)
    labels = organs.labels[whole]
    boxes = {}
    for label in organs.found:
        spans = zip(bounding_box(labels == label), whole, strict=True)
        boxes[label] = tuple(slice(span.start + outer.start, span.stop + outer.start) for span, outer in spans)
    return boxes
