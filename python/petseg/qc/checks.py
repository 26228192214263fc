"""Finding faults in a scan from small copies of its frames, of shape (frames, x, y, z)."""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg.features import bounding_box
from petseg.model.scan import Scan

Images = NDArray[np.float32]

_PARTS = 3
"""The body is also tested in this many parts, so that a moving head or a turn shows."""

_EXPLAINED = 0.45
"""A shift counts where it explains this share of the change between two frames. Uptake and noise explain far less."""

_LIKENESS = 0.9
"""Frames that correlate less after the shift show the bolus or only noise, and cannot be compared."""


def failed_frames(frames: Images) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which frames have no activity, and which have far less than those on both sides."""
    totals = frames.sum(axis=(1, 2, 3), dtype=np.float64)
    empty = ~(frames > 0).any(axis=(1, 2, 3)) | (abs(totals) <= 1e-5 * totals.max())
    before, after = np.maximum.accumulate(totals), np.maximum.accumulate(totals[::-1])[::-1]
    lower = np.minimum(before, after)
    return empty, ~empty & (totals < 0.2 * lower) & (lower > 0.05 * totals.max())


def empty_frames(frames: Images) -> list[str]:
    """`failed_frames` in words."""
    empty, faint = failed_frames(frames)
    found = []
    if empty.any():
        late = empty[np.argmin(empty) :].any()
        advice = "Leave them out of any model fit." if late else "That is usual before the tracer arrives."
        found.append(f"Empty frames: {numbered(empty)}. {advice}")
    if faint.any():
        found.append(
            f"Nearly empty frames: {numbered(faint)}, with under a fifth of the activity before and after. "
            "Check their reconstruction and scale."
        )
    return found


def numbered(chosen: NDArray[np.bool_]) -> str:
    """Like "1-3, 7", counted from 1."""
    runs = [list(run) for on, run in groupby(range(1, len(chosen) + 1), lambda number: chosen[number - 1]) if on]
    return listed([f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs])


class Move(NamedTuple):
    """A shift between two frames, which count from 0."""

    mm: float
    before: int
    after: int

    def __str__(self) -> str:
        return f"about {self.mm:.2g} mm between frames {self.before + 1} and {self.after + 1}"


def motion(frames: Images, block_mm: NDArray[np.float64], scan: Scan) -> list[str]:
    """The `moves` of about a voxel or more, in words."""
    if not (found := moves(frames, block_mm, 0.9 * scan.grid.voxel_mm.min())):
        return []
    return [
        f"Possible motion: {listed(list(map(str, found)), 4)}. Regions then mix tissues at their borders, and their "
        "curves may jump. Look at these frames, and correct the motion before segmenting."
    ]


def moves(frames: Images, block_mm: NDArray[np.float64], least_mm: float, parts: int = _PARTS) -> list[Move]:
    """Shifts of one of the body's `parts` by more than `least_mm`: from one frame to the next, or else slowly."""
    frames = np.maximum(frames, 0)
    mean = frames.mean(axis=0)
    body = mean > mean.mean() / 2
    if len(frames) < 2 or body.sum() < 50:
        return []
    box = bounding_box(body, 2)
    frames, body = frames[(slice(None), *box)], body[box]
    levels = np.median(frames[:, body], axis=1)
    usable = np.flatnonzero(levels > 0.02 * levels.max()).tolist()
    # Saturating at each frame's own level leaves the outline of the body, which uptake changes least.
    shapes = {index: _blur(np.tanh(frames[index] / levels[index])) for index in usable}
    along = int(np.argmax(body.shape * block_mm))

    def between(pairs: list[tuple[int, int]]) -> list[Move]:
        found = (Move(_distance(shapes[a], shapes[b], along, parts, block_mm), a, b) for a, b in pairs)
        return [move for move in found if move.mm > least_mm]

    earlier = usable[-3 :: -max(len(usable) // 8, 1)]
    return between(list(pairwise(usable))) or sorted(between([(index, usable[-1]) for index in earlier]))[-1:]


def _blur(image: Images) -> Images:
    for axis in range(3):
        image = (_shifted(image, axis, -1) + image + image + _shifted(image, axis, 1)) * np.float32(0.25)
    return image


def _shifted(image: Images, axis: int, by: int) -> Images:
    return image.take(np.arange(image.shape[axis]) + by, axis, mode="clip")


def _distance(first: Images, second: Images, along: int, count: int, block_mm: NDArray[np.float64]) -> float:
    """The largest shift in mm that convincingly takes a part of `first` to `second`, or else 0."""
    parts = zip(np.array_split(first, count, along), np.array_split(second, count, along), strict=True)
    shifts = [_shift(a, b) for a, b in parts if a.size >= 100]
    return max((float(np.linalg.norm(shift * block_mm)) for shift in shifts), default=0.0)


def _shift(first: Images, second: Images) -> NDArray[np.float64]:
    """By Lucas and Kanade's method, in blocks."""
    shift, unmoved, promised, _ = _fit(first, second)
    if np.linalg.norm(shift) < 0.03 or promised > (1 - _EXPLAINED / 4) * unmoved:
        return np.zeros(3)
    for _ in range(8):
        moved = second
        for axis, (whole, part) in enumerate(zip(*np.divmod(shift, 1), strict=True)):
            low, high = (_shifted(moved, axis, int(whole) + more) for more in (0, 1))
            moved = low + np.float32(part) * (high - low)
        more, left, promised, doubt = _fit(first, moved)
        if promised > 0.9 * left:
            break
        shift = np.clip(shift + more, -8, 8)
    convincing = left < (1 - _EXPLAINED) * unmoved and left < (1 - _LIKENESS**2) * first.var() * first.size
    # Along a leg, say, a shift looks much like a change of uptake.
    return shift * convincing * (abs(shift) > doubt)


def _fit(first: Images, second: Images) -> tuple[NDArray[np.float64], float, float, NDArray[np.float64]]:
    """The shift that best explains the difference, the squares that are left without it and with it, and its doubt.

    A change of contrast explains what it can in both cases. The doubt is the shift along each axis that would change
    the image as much as what is left.
    """
    middle = (first + second) / 2
    square = middle * middle
    slopes = [(_shifted(middle, axis, 1) - _shifted(middle, axis, -1)) / 2 for axis in range(3)]
    columns = np.array([*slopes, middle, square, square * middle, first - second]).reshape(7, -1)
    gram = (columns @ columns.T).astype(np.float64)
    gram[:6, :6] += np.eye(6) * (1e-6 * gram.trace() + 1e-12)
    fitted, contrast = (np.linalg.solve(gram[at:6, at:6], gram[at:6, 6]) for at in (0, 3))
    left = max(gram[6, 6] - fitted @ gram[:6, 6], 0)
    return (
        fitted[:3].astype(np.float64),
        gram[6, 6] - contrast @ gram[3:6, 6],
        left,
        np.sqrt(left / gram.diagonal()[:3]),
    )
