"""The little of a scan that its report needs, gathered while the frames pass for another purpose."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Box
from petseg.features import bounding_box
from petseg.model.curves import Curves
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Labels, Segmentation
from petseg.qc import checks

_IMAGE_VOXELS = 20_000_000
_THUMBNAIL_VOXELS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Overview:
    """A scan's mean image as it is shown, and what is amiss in its frames.

    Attributes:
        image: 255 * sqrt(mean / top), cropped to the subject, in blocks of `step` voxels. Shape (x, y, z).
        start: Its first block, counted from the corner of the scan.
        step: The voxels in a block along each axis.
        top: The activity that is shown as white.
        warnings: Sentences on empty frames and on motion.
    """

    image: NDArray[np.uint8]
    start: tuple[int, ...]
    step: tuple[int, ...]
    top: float
    warnings: tuple[str, ...] = ()

    @property
    def box(self) -> Box:
        """The voxels of the scan that the image covers."""
        spans = zip(self.start, self.image.shape, self.step, strict=True)
        return tuple(slice(start * step, (start + count) * step) for start, count, step in spans)

    def window(self, box: Box) -> NDArray[np.uint8]:
        """The image with one value for each voxel of the scan in `box`; 0 where it was cropped."""
        image = np.pad(self.image.T, 1)
        for axis, (span, start, step) in enumerate(zip(box, self.start, self.step, strict=True)):
            image = image.take(np.arange(span.start, span.stop) // step - start + 1, 2 - axis, mode="clip")
        return image.T


class Watcher:
    """Looks at the frames in the first pass that anyone makes over its `scan`."""

    def __init__(self, scan: Scan) -> None:
        self.scan = replace(scan, read=self._read)
        self._source = scan
        self._step = _step(scan.grid.shape, scan.grid.voxel_mm, _IMAGE_VOXELS)
        self._mean = np.zeros(-(-np.array(scan.grid.shape) // self._step), np.float32, order="F")
        most = min(_THUMBNAIL_VOXELS, _IMAGE_VOXELS // scan.n_frames)
        self._coarse = _step(self._mean.shape, scan.grid.voxel_mm * self._step, most, least=2)
        durations = scan.timing.duration if scan.timing else np.ones(scan.n_frames)
        self._weights = durations / durations.sum()
        self._thumbnails: list[Volume] = []

    def _read(self) -> Iterator[Volume]:
        for index, frame in enumerate(self._source.read()):
            if index == len(self._thumbnails):
                reduced = _reduce(frame, self._step)
                _core.accumulate(self._mean.ravel("F"), reduced.ravel("F"), self._weights[index])
                self._thumbnails.append(_reduce(reduced, self._coarse))
            yield frame

    def overview(self, labels: Labels) -> Overview:
        """What was seen, with the grey scale fitted to the labelled voxels. Reads the scan if nobody has."""
        if len(self._thumbnails) < self.scan.n_frames:
            deque(self.scan.frames(), maxlen=0)
        frames, block_mm = np.array(self._thumbnails), self.scan.grid.voxel_mm * self._step * self._coarse
        found = checks.empty_frames(frames) + checks.motion(frames, block_mm, self.scan)
        return _shown(self._mean, labels, self._step, tuple(found))


def painted(segmentation: Segmentation, curves: Curves) -> Overview:
    """A stand-in where the scan is not at hand: each region filled with its mean."""
    grid = segmentation.grid
    step = _step(grid.shape, grid.voxel_mm, _IMAGE_VOXELS // 4)
    sampled = segmentation.labels[_every(step)]
    means = np.nan_to_num(np.append(0, curves.means)).astype(np.float32)
    image = means.take(np.searchsorted((0, *curves.labels), sampled.T), mode="clip").T
    note = "The scan was not at hand, so the grey pictures show each region's mean in its place."
    return _shown(image, segmentation.labels, step, (note,))


def _shown(mean: Volume, labels: Labels, step: NDArray[np.int64], warnings: tuple[str, ...]) -> Overview:
    inside = labels[_every(step)] > 0
    values = mean.T[inside.T] if inside.any() else mean.ravel("F")
    # The bladder or the injection site would leave all else black.
    top = float(np.quantile(values[:: 1 + len(values) // 200_000], 0.997))
    top = top if top > 0 else float(abs(mean).max()) or 1.0
    # Blocks average out the noise in the air, and find what of the subject lies outside a user's mask.
    coarse = _reduce(mean, np.full(3, 4))
    active = coarse > max(float(np.median(values[:: 1 + len(values) // 200_000])) / 2, float(coarse.mean()))
    boxes = [tuple(slice(4 * s.start, 4 * s.stop) for s in bounding_box(active))] if active.any() else []
    box = enclosing(boxes + ([bounding_box(inside, 3)] if inside.any() else []), mean.shape)
    image = np.clip(mean[box] * np.float32(255**2 / top), 0, 255**2)
    grey = np.rint(np.sqrt(image, out=image), out=image).astype(np.uint8)
    return Overview(grey, tuple(span.start for span in box), tuple(step.tolist()), top, warnings)


def enclosing(boxes: list[Box], shape: tuple[int, ...]) -> Box:
    """The smallest box inside `shape` that holds all `boxes`; without any, the whole."""
    boxes = boxes or [tuple(slice(0, length) for length in shape)]
    return tuple(
        slice(int(min(span.start for span in spans)), int(min(max(span.stop for span in spans), length)))
        for *spans, length in zip(*boxes, shape, strict=True)
    )


def _every(step: NDArray[np.int64]) -> Box:
    return tuple(slice(None, None, size) for size in step)


def _step(shape: tuple[int, ...], voxel_mm: NDArray[np.float64], most: int, least: int = 1) -> NDArray[np.int64]:
    """Blocks as near to cubes as may be, of which `shape` holds no more than `most`."""
    step = np.minimum(least, shape)
    while np.ceil(np.divide(shape, step)).prod() > most:
        step[np.argmin(np.where(step < shape, step * voxel_mm, np.inf))] += 1
    return step


def _reduce(image: Volume, step: NDArray[np.int64]) -> Volume:
    if (step == 1).all():
        return image
    means = np.empty(-(-np.array(image.shape) // step), np.float32, order="F")
    _core.block_means(np.asfortranarray(image, np.float32).T, step[::-1].tolist(), means.T)
    return means
