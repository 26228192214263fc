"""Outlining the heart's blood, and telling its sides apart.

Of the thick and bright blood, the part that fills last has crossed the lungs, and is arterial.
"""

from typing import NamedTuple

import numpy as np

from petseg import morphology, regions
from petseg._base.arrays import Doubles
from petseg.features import Mask, bounding_box
from petseg.filters import gaussian
from petseg.kinetics.input_function.first_pass import CHAMBER, PASS, SEARCH, Heart, PassFrames, heart_likeness
from petseg.model.grid import Grid
from petseg.model.scan import Volume
from petseg.model.segmentation import Labels
from petseg.model.timing import Timing

__all__ = ["ARTERIAL", "RIGHT", "Chambers", "outline"]

ARTERIAL, RIGHT, OTHER, WALL = 1, 2, 3, 4
"""The left heart with its arteries, the right heart, other blood, and tissue with a first pass nearly like blood's."""

RETENTION = 1.5
"""A voxel is wall if it keeps this many times more activity, for the size of its first pass, than the purest blood."""


class Chambers(NamedTuple):
    """The blood in and around the heart.

    Attributes:
        labels: `ARTERIAL` and the other numbers above. There is no `RIGHT` unless the frames show the order of filling.
        thickness: The radius of the largest ball in the blood, over that expected of a chamber.
        contrast: The first pass of the blood, over the noise of one voxel's.
    """

    labels: Labels
    thickness: float
    contrast: float


def outline(
    frames: Volume, grid: Grid, timing: Timing, heart: Heart, fwhm_voxels: Doubles, body: Mask, organ: Mask
) -> Chambers | None:
    """From the `frames` of a box around the heart, shape (x, y, z, frames). None if they hold no first pass.

    `organ` is where the heart's blood may be: the named heart and aorta, or else the whole `body`.
    """
    chamber = CHAMBER * heart.trunk_mm / grid.voxel_mm
    # An outline that followed the noise would pick the voxels that are bright by chance.
    first_pass, bright, arrival = _first_pass(frames, timing, heart.window, chamber / 6)
    points, scores = heart_likeness(first_pass, bright, organ, 0.1, chamber)
    if not scores.max() > 0:
        return None
    level = np.median(first_pass[tuple(points[scores > 0.6 * scores.max()].T)])
    # The correction of a small pool depends on its outline, at half height. A large one can keep clear of the wall.
    size = (chamber / fwhm_voxels).mean()
    edge = np.interp(size, [1.5, 3], [0.5, 0.7])
    # Unmixed blood in a vein has a larger first pass than the chambers.
    blood = body & (first_pass >= edge * level) & (first_pass <= 2 * level)
    pool, depth = _thickest_piece(blood & organ, grid)
    arterial, right = _sides(blood & organ, pool, depth, arrival, grid)
    if size > 2.5:
        # A pool this large needs little correction, so it can spare its dimmer voxels, which hold thin walls.
        arterial &= first_pass >= np.quantile(first_pass[arterial], 0.4)

    wall = _wall(frames, timing, arterial | right, chamber / 6)
    if _thickest_piece(arterial & ~wall, grid)[1].max() < (fwhm_voxels * grid.voxel_mm).mean():
        # All of a small pool holds spill. Splitting it would hide that from the correction.
        wall[:] = False
    labels = np.select([wall, arterial, right, blood], [WALL, ARTERIAL, RIGHT, OTHER]).astype(np.uint32)
    noise = 1.5 * np.median(abs(first_pass[body] - gaussian(first_pass, chamber / 2)[body]))
    return Chambers(labels, depth.max() / (CHAMBER * heart.trunk_mm), float(level / max(noise, 1e-30)))


def _first_pass(frames: Volume, timing: Timing, window: PassFrames, sigma: Doubles) -> tuple[Volume, ...]:
    """The size of the first pass in each voxel, the mean level during it, and its mean time.

    The window is widened, so that it holds the whole pass on both sides of the heart whichever it was found on.
    """
    start, end = timing.start[window.bright[0]] - PASS / 3, timing.end[window.bright[-1]] + PASS / 3
    first, stop = np.searchsorted(timing.middle, [start, end])
    stop = min(stop, window.dark[-1])
    window = PassFrames(range(first, stop), range(stop, window.dark.stop))
    frames = gaussian(frames[..., : window.dark.stop], sigma)
    bright, later = (np.average(frames[..., part], axis=-1, weights=timing.duration[part]) for part in window)
    # What stays above the later level is the bolus itself, to which the heart's wall adds nothing.
    excess = np.maximum(frames[..., window.bright] - later[..., None], 0) * timing.duration[window.bright]
    return bright - later, bright, excess @ timing.middle[window.bright] / np.maximum(excess.sum(axis=-1), 1e-30)


def _wall(frames: Volume, timing: Timing, pools: Mask, sigma: Doubles) -> Mask:
    """The voxels of `pools` that keep too much activity to be blood, as a well perfused wall does with water."""
    curve = frames[pools].mean(axis=0)
    peak = int(curve[timing.start < SEARCH + PASS].argmax())
    passing = (curve > 0.5 * curve[peak]) & (timing.start < timing.end[peak] + PASS / 3)
    sums = np.tensordot(np.array([passing, timing.duration], np.float32), frames.T, 1)
    early, whole = (gaussian(image.T, sigma) for image in sums)
    retained = whole / np.maximum(early, 1e-6 * early.max())
    purest = np.quantile(retained[pools], 0.1)
    return pools & (retained > RETENTION * purest) & (purest > 0)


def _sides(blood: Mask, pool: Mask, depth: Doubles, arrival: Volume, grid: Grid) -> tuple[Mask, Mask]:
    """The chambers that fill last and first. If the order does not show, the left half of the `pool` and nothing."""
    split, distinct = _two_groups(arrival[depth >= 0.4 * depth.max()])
    if distinct:
        late, late_depth = _thickest_piece(blood & (arrival > split), grid)
        # A rim around the pool may seem late too, through spill from the wall, but it is no chamber.
        if late_depth.max() >= 0.4 * depth.max():
            return late, _thickest_piece(blood & (arrival <= split), grid)[0]
    half = pool.copy()
    if grid.oriented:
        left_and_back = np.argwhere(pool) @ -grid.affine[:2, :3].sum(axis=0)
        half[pool] = left_and_back >= np.median(left_and_back)
    return _thickest_piece(half, grid)[0], np.zeros_like(pool)


def _thickest_piece(mask: Mask, grid: Grid) -> tuple[Mask, Doubles]:
    """The connected piece that holds the largest ball, and how many mm deep each voxel of `mask` lies."""
    if not mask.any():
        return mask, np.zeros(mask.shape)
    box, depth, pieces = bounding_box(mask, 1), np.zeros(mask.shape), regions.components(mask)
    depth[box] = morphology.depths(mask[box], grid.voxel_mm)
    return pieces == np.bincount(pieces[depth == depth.max()]).argmax(), depth


def _two_groups(times: Doubles) -> tuple[float, bool]:
    """Otsu's split of `times`, and whether the groups are really two."""
    ordered = np.sort(np.clip(times, *np.percentile(times, [2, 98])), axis=None).astype(np.float64)
    if np.ptp(ordered) < 0.1:
        return 0, False
    early = np.arange(1, len(ordered))
    late = len(ordered) - early
    lags = -np.cumsum(ordered - ordered.mean())[:-1] * len(ordered) / (early * late)
    explained = lags**2 * early * late / len(ordered) ** 2 / ordered.var()
    best = explained.argmax()
    # Splitting one bell curve explains 0.64 of its variance.
    return float(ordered[best]), explained[best] >= 0.72
