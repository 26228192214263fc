"""The little of a scan that its report needs, gathered while the frames pass for another purpose."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Box, Doubles
from petseg.features import bounding_box
from petseg.filters import block_means
from petseg.model.curves import Curves
from petseg.model.scan import Scan, Selective, Volume
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing
from petseg.qc import checks

WHOLE_SCAN = "Mean of all frames"
_IMAGE_VOXELS = 12_000_000
_THUMBNAIL_VOXELS = 100_000
# How far a picture's values reach above its white, and how far below white they become linear.
_RANGE = 16
_EARLY_SECONDS = 120


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """The mean of some frames, at one byte a voxel.

    Attributes:
        title: Which frames, such as "Late: 40-60 min".
        codes: Indices into `levels`, shape (x, y, z).
        levels: The 256 activities that the codes stand for, rising.
        white: The activity that is shown as white at first.
    """

    title: str
    codes: NDArray[np.uint8]
    levels: Doubles
    white: float

    @property
    def greys(self) -> NDArray[np.uint8]:
        """The grey of each code: 255 * sqrt(activity / white)."""
        return np.rint(255 * np.sqrt(np.minimum(self.levels / self.white, 1))).astype(np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class Overview:
    """A scan's images as they are shown, cropped to the subject and in blocks, and what is amiss in its frames.

    Attributes:
        pictures: The mean of all frames and then, for a dynamic scan, of the early and of the late ones.
        start: Their first block, counted from the corner of the scan.
        step: The voxels in a block along each axis.
        warnings: Sentences on empty frames and on motion.
        poses: How each subject lies, as plain JSON: its number as `subject`, and the fields of its `organs.Pose`.
    """

    pictures: tuple[Picture, ...]
    start: tuple[int, ...]
    step: tuple[int, ...]
    warnings: tuple[str, ...] = ()
    poses: tuple[dict[str, Any], ...] = ()

    @property
    def image(self) -> NDArray[np.uint8]:
        """The mean of all frames in greys."""
        return self.pictures[0].greys[self.pictures[0].codes]

    @property
    def box(self) -> Box:
        """The voxels of the scan that the pictures cover."""
        spans = zip(self.start, self.pictures[0].codes.shape, self.step, strict=True)
        return tuple(slice(start * step, (start + count) * step) for start, count, step in spans)

    def covering(self, box: Box) -> "Overview":
        """A copy that is widened with zeros until it covers `box` too."""
        margins = [
            (max(own.start // step - span.start // step, 0), max(-((own.stop - span.stop) // step), 0))
            for own, span, step in zip(self.box, box, self.step, strict=True)
        ]
        if not np.any(margins):
            return self
        pictures = tuple(replace(picture, codes=np.pad(picture.codes, margins)) for picture in self.pictures)
        start = tuple(int(first - before) for first, (before, _) in zip(self.start, margins, strict=True))
        return replace(self, pictures=pictures, start=start)


class Watcher:
    """Looks at the frames in the first pass that anyone makes over its `scan`."""

    def __init__(self, scan: Scan) -> None:
        self.scan = replace(scan, read=Selective(self._read, scan.read_parts))
        self._source = scan
        self._step = block_step(scan.grid.shape, scan.grid.voxel_mm, _IMAGE_VOXELS)
        shape = tuple(-(-np.array(scan.grid.shape) // self._step))
        most = min(_THUMBNAIL_VOXELS, _IMAGE_VOXELS // scan.n_frames)
        self._coarse = block_step(shape, scan.grid.voxel_mm * self._step, most, least=2)
        self._durations = scan.timing.duration if scan.timing else np.ones(scan.n_frames)
        self._periods = _periods(scan)
        self._means = {period: np.zeros(shape, np.float32, order="F") for period in dict.fromkeys(self._periods)}
        self._thumbnails: list[Volume] = []

    def _read(self) -> Iterator[Volume]:
        for index, frame in enumerate(self._source.read()):
            if index == len(self._thumbnails):
                reduced = frame if (self._step == 1).all() else block_means(frame, self._step)
                period = self._periods[index]
                weight = self._durations[index] / self._durations[self._periods == period].sum()
                _core.accumulate(self._means[period].ravel("F"), reduced.ravel("F"), weight)
                self._thumbnails.append(block_means(reduced, self._coarse))
            yield frame

    def overview(self, labels: NDArray[np.unsignedinteger], poses: Mapping[int, Any] | None = None) -> Overview:
        """What was seen, with the grey scale fitted to the labelled voxels. Reads the scan if nobody has."""
        if len(self._thumbnails) < self.scan.n_frames:
            deque(self.scan.frames(borrow=True), maxlen=0)
        frames, block_mm = np.array(self._thumbnails), self.scan.grid.voxel_mm * self._step * self._coarse
        found = checks.empty_frames(frames) + checks.motion(frames, block_mm, self.scan)
        plain = tuple(_plain(subject, pose) for subject, pose in sorted((poses or {}).items()))
        return replace(_shown(self._images(), labels, self._step, tuple(found)), poses=plain)

    def _images(self) -> dict[str, Volume]:
        first, *others = self._means.values()
        if not others:
            return {"Static image" if self.scan.n_frames == 1 else WHOLE_SCAN: first}
        whole = np.zeros_like(first)
        for period, mean in self._means.items():
            share = self._durations[self._periods == period].sum() / self._durations.sum()
            _core.accumulate(whole.ravel("F"), mean.ravel("F"), share)
        return {WHOLE_SCAN: whole} | {self._title(period): self._means[period] for period in ("Early", "Late")}

    def _title(self, period: str) -> str:
        first, last = np.flatnonzero(self._periods == period)[[0, -1]]
        if timing := self.scan.timing:
            return f"{period}: {timing.start[first] / 60:.3g} to {timing.end[last] / 60:.3g} min"
        return f"{period}: frames {first + 1} to {last + 1}"


def _plain(subject: int, pose: Any) -> dict[str, Any]:
    directions = {name: list(map(float, getattr(pose, name))) for name in ("head", "back", "left")}
    return {"subject": int(subject), "species": pose.species, "settled": sorted(pose.settled), **directions}


def _periods(scan: Scan) -> NDArray[np.str_]:
    """Each frame's period: "Early", "Middle" or "Late".

    Early is the first twentieth of the scan, but at least two minutes and at most a quarter. Late is the last third.
    """
    timing = scan.timing or Timing.from_durations(np.ones(scan.n_frames))
    elapsed, span = timing.middle - timing.start[0], timing.end[-1] - timing.start[0]
    early = min(max(_EARLY_SECONDS, span / 20), span / 4)
    periods = np.select([elapsed < early, elapsed > 2 * span / 3], ["Early", "Late"], "Middle")
    periods[0], periods[-1] = "Early", "Late"
    return periods


def painted(segmentation: Segmentation, curves: Curves) -> Overview:
    """A stand-in where the scan is not at hand: each region filled with its mean."""
    grid = segmentation.grid
    step = block_step(grid.shape, grid.voxel_mm, _IMAGE_VOXELS // 3)
    sampled = segmentation.labels[_every(step)]
    means = np.nan_to_num(np.append(0, curves.means)).astype(np.float32)
    image = means.take(np.searchsorted((0, *curves.labels), sampled.T), mode="clip").T
    note = "The scan was not at hand, so the grey pictures show each region's mean in its place."
    return _shown({"Each region's mean": image}, segmentation.labels, step, (note,))


def _shown(
    images: dict[str, Volume], labels: NDArray[np.unsignedinteger], step: NDArray[np.int64], warnings: tuple[str, ...]
) -> Overview:
    """The first of `images` decides the crop."""
    mean = next(iter(images.values()))
    labelled = labels[_every(step)] > 0
    # Blocks average out the noise in the air, and find what of the subject lies outside the regions.
    coarse = block_means(mean, np.full(3, 4))
    active = coarse > max(float(coarse.mean()), 0)
    boxes = [tuple(slice(4 * s.start, 4 * s.stop) for s in bounding_box(active))] if active.any() else []
    box = enclosing(boxes + ([bounding_box(labelled, 3)] if labelled.any() else []), mean.shape)
    # A few lesions say nothing of the grey scale that suits the body.
    if labelled.sum() < 0.05 * 4**3 * active.sum() or not labelled.any():
        labelled = mean >= coarse.mean()
    inside = np.flatnonzero(labelled[box].T)
    sample = inside[:: 1 + len(inside) // 200_000]
    pictures = tuple(_picture(title, np.array(image[box], order="F"), sample) for title, image in images.items())
    return Overview(pictures, tuple(span.start for span in box), tuple(step.tolist()), warnings)


def _picture(title: str, image: Volume, sample: NDArray[np.intp]) -> Picture:
    """Logarithmic companding, in place: code = 255 * log(1 + activity / knee) / log(1 + highest / knee)."""
    greatest = float(image.max())
    # The bladder or the injection site would leave all else black.
    white = float(np.quantile(image.ravel("F")[sample], 0.997)) if len(sample) else 0
    white = white if white > 1e-30 else greatest if greatest > 1e-30 else 1.0
    knee, highest = white / _RANGE, min(max(greatest, white), _RANGE * white)
    span = np.log1p(highest / knee)
    np.clip(image, 0, highest, out=image)
    image /= knee
    image += 1
    np.log(image, out=image)
    image *= np.float32(255 / span)
    codes = np.rint(image, out=image).astype(np.uint8)
    return Picture(title, codes, knee * np.expm1(np.linspace(0, span, 256)), white)


def enclosing(boxes: list[Box], shape: tuple[int, ...]) -> Box:
    """The smallest box inside `shape` that holds all `boxes`; without any, the whole."""
    boxes = boxes or [tuple(slice(0, length) for length in shape)]
    return tuple(
        slice(int(min(span.start for span in spans)), int(min(max(span.stop for span in spans), length)))
        for *spans, length in zip(*boxes, shape, strict=True)
    )


def _every(step: NDArray[np.int64]) -> Box:
    return tuple(slice(None, None, size) for size in step)


def block_step(shape: tuple[int, ...], voxel_mm: NDArray[np.float64], most: int, least: int = 1) -> NDArray[np.int64]:
    """Blocks as near to cubes as may be, of which `shape` holds no more than `most`."""
    step = np.minimum(least, shape)
    while np.ceil(np.divide(shape, step)).prod() > most:
        step[np.argmin(np.where(step < shape, step * voxel_mm, np.inf))] += 1
    return step
