"""Pooling any number of frames into a few phases, each frame weighted by its own noise.

The noise is measured, not derived from durations and decay, so frame times are not needed. Pooling is linear in the
activity, as the scanner's blur is, so that borders stay where they are.
"""

from itertools import pairwise
from typing import NamedTuple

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


class Survey(NamedTuple):
    """What a first pass over the frames shows.

    Attributes:
        mean: The mean image.
        weights: The factor that gives each frame a noise variance equal to its value; 0 for an empty frame.
        phases: The phase that each frame belongs to.
    """

    mean: Volume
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
    shape = scan.grid.shape
    size = max(3, int(np.ceil(np.cbrt(np.prod(shape) / _THUMBNAIL_VOXELS))))
    numbers = [blocks.numbers(length, size).tolist() for length in shape[::-1]]
    groups = [blocks.numbers(axis[-1] + 1, 3).tolist() for axis in numbers]
    thumbnails, noise = [], []

    def look(frame: Volume) -> Volume:
        sums = _core.lma_survey(frame.ravel("F"), numbers)
        thumbnails.append(np.maximum(sums[..., 0], 0).ravel())
        noise.append(_variance_per_activity(*blocks.sums(sums, groups).reshape(-1, 2).T))
        return frame

    mean = features.mean_of(map(look, scan.frames()), scan)
    activity = np.array(thumbnails, np.float64)
    if not activity.any():
        return Survey(mean, np.zeros(scan.n_frames), np.zeros(scan.n_frames, np.int64))
    levels = activity.mean(axis=0)
    typical = _weighted_median(levels, levels) / size**3
    weights = activity.any(axis=1) / np.maximum(noise, _LEAST_NOISE**2 * typical)
    used = weights > 0
    phases = _phases((activity * weights[:, None])[used])
    # An empty frame joins the phase before it, so that no phase is empty.
    return Survey(mean, weights, phases[np.maximum(used.cumsum() - 1, 0)])


def _variance_per_activity(activity: NDArray[np.floating], squares: NDArray[np.floating]) -> float:
    """Means inside the blocks, since a frame with few counts is all spikes; a median of them, since edges leak in."""
    active = activity > 0
    return _weighted_median(squares[active] / activity[active], activity[active]) if active.any() else 0.0


def _weighted_median(values: NDArray[np.floating], weights: NDArray[np.floating]) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])


def _phases(counts: NDArray[np.float64]) -> NDArray[np.int64]:
    """Join the successive frames whose thumbnails differ least, but for a factor, until few phases are left."""
    total = counts.sum(axis=0)
    pooled = list(counts[:, total > total.mean() / 2])
    starts = list(range(len(pooled)))
    losses = [_contrast(*pair) for pair in pairwise(pooled)]
    while len(pooled) > _core.LMA_PHASES:
        at = int(np.argmin(losses))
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


def pool(scan: Scan, mask: Mask, found: Survey) -> tuple[Mask, NDArray[np.float32]]:
    """The mask less the voxels that are NaN throughout, and its voxels' curves, of shape (phases, voxels)."""
    selection = features.select(scan, mask)
    curves = np.zeros((found.phases[-1] + 1, selection.count), np.float32)
    values, unseen = np.empty(selection.count, np.float32), np.ones(selection.count, bool)
    # For the phases with NaN: how much of the phase each voxel lacks.
    lacking: dict[int, NDArray[np.float32]] = {}
    shares = found.weights / found.scales[found.phases]
    for frame, phase, weight, share in zip(scan.frames(), found.phases, found.weights, shares, strict=True):
        if selection.gather(frame.ravel("F"), values):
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
    return mask, curves


def _fill_phases(curves: NDArray[np.float32]) -> NDArray[np.float32]:
    """Where a voxel lacks a whole phase, it follows the body's mean curve at its own level."""
    known = np.isfinite(curves)
    curves[~known] = 0
    mean = (abs(curves).sum(axis=1) / np.maximum(known.sum(axis=1), 1)).astype(np.float32)
    level = curves.sum(axis=0) / np.maximum(mean @ known, np.finfo(np.float32).tiny)
    return np.where(known, curves, mean[:, None] * level)
