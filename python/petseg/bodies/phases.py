"""Pooling any number of frames into a few phases, each frame weighted by its own noise.

The noise is measured, not derived from durations and decay, so frame times are not needed. Pooling is linear in the
activity, as the scanner's blur is, so that borders stay where they are.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core, features
from petseg.bodies import blocks
from petseg.features import Mask
from petseg.model.scan import Scan, Volume
from petseg.model.timing import Timing

_THUMBNAIL_VOXELS = 100_000
_LEAST_NOISE = 0.01
"""The relative noise that is assumed of a simulation with none."""


_KEPT_BYTES = 400 * 2**20
"""The body's voxels of all frames stay in memory up to this size, which saves a pass over the scan."""

_HOTTEST = 0.04
"""This share of the body counts no more than the rest's brightest part, since it may be tubing or a depot."""

_FIRST_PASS_SECONDS = 31
"""The first pass has few counts, but tells blood from tissue. So a phase ends about this long after the arrival."""


class Survey(NamedTuple):
    """What a first pass over the frames shows.

    Attributes:
        mean: The mean image.
        blocks: For each of x, y and z, the block of each voxel.
        thumbnails: Each frame's sums over those blocks.
        noise: Each frame's squared noise, summed over groups of 3 x 3 x 3 blocks.
    """

    mean: Volume
    blocks: list[NDArray[np.int64]]
    thumbnails: list[Volume]
    noise: list[Volume]


class Pooling(NamedTuple):
    """How the frames make the phases.

    Attributes:
        weights: The factor that gives each frame a noise variance equal to its value; 0 for an empty frame.
        phases: The phase that each frame belongs to.
    """

    weights: NDArray[np.float64]
    phases: NDArray[np.int64]

    @property
    def scales(self) -> NDArray[np.float64]:
        """The sum of the weights in each phase."""
        return np.bincount(self.phases, self.weights).astype(np.float64)

    def timing(self, frames: Timing) -> Timing:
        """When each phase starts and ends, leaving out the empty frames."""
        members = [(self.phases == phase) & (self.weights > 0) for phase in range(self.phases[-1] + 1)]
        start = np.array([frames.start[chosen][0] for chosen in members])
        end = np.array([frames.end[chosen][-1] for chosen in members])
        return Timing(start, end - start)


def survey(scan: Scan) -> Survey:
    size = max(3, int(np.ceil(np.cbrt(scan.grid.n_voxels / _THUMBNAIL_VOXELS))))
    numbers = [blocks.numbers(length, size) for length in scan.grid.shape]
    found = Survey(np.zeros(scan.grid.shape, np.float32, order="F"), numbers, [], [])
    durations = scan.timing.duration if scan.timing else np.ones(scan.n_frames)
    for frame, weight in zip(scan.frames(borrow=True), durations / durations.sum(), strict=True):
        activity, noise = blocks.survey(frame, numbers, found.mean, weight)
        found.thumbnails.append(activity)
        found.noise.append(_grouped(noise))
    return found


def _grouped(thumbnail: NDArray[Any]) -> Volume:
    return blocks.sums(thumbnail, [blocks.numbers(length, 3) for length in thumbnail.shape])


def pooling(found: Survey, body: Mask, timing: Timing | None) -> Pooling:
    """Weigh and group the frames by what they show inside the body, whatever else lies in the field of view."""
    inside = blocks.middles(body, found.blocks)
    if not any(thumbnail[inside].max(initial=0) > 0 for thumbnail in found.thumbnails):  # it slips between them
        inside[:] = True
    activity = np.array([_winsorised(np.maximum(thumbnail[inside], 0)) for thumbnail in found.thumbnails], np.float64)
    if not activity.any():
        return Pooling(np.zeros(len(activity)), np.zeros(len(activity), np.int64))
    groups = _grouped(inside) > 0
    noise = [
        _variance_per_activity(_grouped(thumbnail)[groups], squares[groups])
        for thumbnail, squares in zip(found.thumbnails, found.noise, strict=True)
    ]
    levels = activity.mean(axis=0)
    typical = _weighted_median(levels, levels) * inside.size / body.size
    weights = activity.any(axis=1) / np.maximum(noise, _LEAST_NOISE**2 * typical)
    used = weights > 0
    phases = _phases((activity * weights[:, None])[used], int(used[: _first_pass(activity, timing)].sum()))
    # An empty frame joins the phase before it, so that no phase is empty.
    return Pooling(weights, phases[np.maximum(used.cumsum() - 1, 0)])


def _first_pass(activity: NDArray[np.float64], timing: Timing | None) -> int:
    """How many frames lie before the end of the tracer's first pass; 0 if no frame ends about then."""
    if timing is None:
        return 0
    totals = activity.sum(axis=1)
    arrival = timing.start[np.argmax(totals > totals.max() / 4)]
    misses = abs(timing.end - arrival - _FIRST_PASS_SECONDS)
    return int(misses.argmin()) + 1 if misses.min() <= _FIRST_PASS_SECONDS else 0


def _winsorised(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.minimum(values, np.quantile(values, 1 - _HOTTEST) or np.inf)


def _variance_per_activity(activity: NDArray[np.float32], squares: NDArray[np.float32]) -> float:
    """Means inside the blocks, since a frame with few counts is all spikes; a median of them, since edges leak in."""
    active = activity > 0
    return _weighted_median(squares[active] / activity[active], _winsorised(activity[active])) if active.any() else 0.0


def _weighted_median(values: NDArray[np.floating], weights: NDArray[np.floating]) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])


def _phases(counts: NDArray[np.float64], boundary: int) -> NDArray[np.int64]:
    """Join the successive frames whose thumbnails differ least, but for a factor, until few phases are left.

    A phase always starts at the frame `boundary`.
    """
    pooled = list(counts)
    starts = list(range(len(pooled)))
    losses = [_contrast(*pair) for pair in pairwise(pooled)]
    while len(pooled) > _core.LMA_PHASES:
        at = int(np.argmin(np.where(np.equal(starts[1:], boundary), np.inf, losses)))
        pooled[at] = pooled[at] + pooled.pop(at + 1)
        del starts[at + 1], losses[at]
        for before in {max(at - 1, 0), min(at, len(losses) - 1)}:
            losses[before] = _contrast(pooled[before], pooled[before + 1])
    return np.searchsorted(starts, np.arange(len(counts)), "right") - 1


def _contrast(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """Pearson's chi-squared between two thumbnails: the information that their sum loses."""
    a, b = first.sum(), second.sum()
    if not a * b:
        return -np.inf
    return float(((first * b - second * a) ** 2 / (first + second + 0.1 * (a + b) / len(first))).sum() / (a * b))


class Pooled(NamedTuple):
    """The body's voxels.

    Attributes:
        mask: The one given, less the voxels that are NaN throughout.
        curves: Shape (phases, voxels).
        frames: Shape (frames, voxels), as in the scan. None if it is too large to keep, or quicker to read again.
    """

    mask: Mask
    curves: NDArray[np.float32]
    frames: NDArray[np.float32] | None


def pool(scan: Scan, mask: Mask, found: Pooling) -> Pooled:
    """Read the voxels in `mask`, in one pass."""
    count, kept = np.count_nonzero(mask), None
    frames: Iterable[NDArray[np.float32]] = features.voxel_frames(scan, mask)
    if 4 * count * scan.n_frames <= _KEPT_BYTES and not scan.quick_parts:
        frames = kept = np.fromiter(frames, (np.float32, (count,)), scan.n_frames)
    curves = np.zeros((found.phases[-1] + 1, count), np.float32)
    unseen = np.ones(count, bool)
    # For the phases with NaN: how much of the phase each voxel lacks.
    lacking: dict[int, NDArray[np.float32]] = {}
    shares = found.weights / found.scales[found.phases]
    for values, phase, weight, share in zip(frames, found.phases, found.weights, shares, strict=True):
        if np.isfinite(values).all():
            unseen &= not weight
        elif weight:
            gaps = ~np.isfinite(values)
            unseen &= gaps
            lacking[phase] = lacking.get(phase, 0) + gaps * np.array(share, np.float32)
        _core.accumulate(curves[phase], values, weight)
    for phase, lack in lacking.items():
        curves[phase] /= np.where(lack < 0.999, 1 - lack, np.nan)
    if lacking:
        mask = features.keep_seen(mask, ~unseen)
        curves = _fill_phases(curves[:, ~unseen])
        kept = None if kept is None else kept[:, ~unseen]
    return Pooled(mask, curves, kept)


def _fill_phases(curves: NDArray[np.float32]) -> NDArray[np.float32]:
    """Where a voxel lacks a whole phase, it follows the body's mean curve at its own level."""
    known = np.isfinite(curves)
    curves[~known] = 0
    mean = (abs(curves).sum(axis=1) / np.maximum(known.sum(axis=1), 1)).astype(np.float32)
    level = curves.sum(axis=0) / np.maximum(mean @ known, np.finfo(np.float32).tiny)
    return np.where(known, curves, mean[:, None] * level)
