"""Finding the arterial blood pool from the bolus's first pass.

Blood is where activity rises and falls again within a minute or two. The area of that first pass is the same on both
sides of the heart, and less in every tissue. The injection vein is brighter still, but thin. Of the thick and bright
blood, the part that fills last has crossed the lungs, and is arterial. Lengths follow from the size of the body.
"""

import warnings
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import regions
from petseg._base import runtime
from petseg._base.arrays import Box, Doubles
from petseg._core import PetsegError
from petseg.bodies.mask import body_mask
from petseg.features import Mask, bounding_box
from petseg.filters import SIGMA_PER_FWHM, gaussian
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

# Seconds.
PASS, WASHOUT = 30, 60
"""A first pass is the mean over PASS, less the mean over the WASHOUT that follows."""
SEARCH, SEARCH_STEP = 180, 10
"""First passes that begin in this long after the injection are tried, this far apart."""
LONGEST_FRAME = 120
BOLUS_FRAME = 10
"""Longer frames blunt a bolus."""

# Shares of the trunk's radius, which is about 150 mm in a person and 25 mm in a rat.
CHAMBER = 0.14
"""The heart's blood fills much of a ball of this radius, and a vein fills little of it."""
HEART = 0.75
"""The whole heart lies within this reach of any part of it."""

COARSE_VOXELS = 3_000_000
MAX_POINTS = 10_000
INNER_PERCENT = 20.0

NO_BOLUS = "The frames show no bolus: nowhere does the activity rise and fall. Give the blood pool with --region."
UNORDERED = (
    "The frames are too long to show which side of the heart fills first, so the pool was chosen by its place "
    "and may hold blood of both sides."
)


class _Window(NamedTuple):
    """The frames of a possible first pass, and those after it."""

    bright: range
    dark: range


def find_pools(scan: Scan, fwhm_voxels: Doubles, within: Mask | None = None) -> tuple[Segmentation, float | None]:
    """Outline the blood in and around the heart, in two passes over the first minutes.

    Args:
        scan: With timing, starting at the injection and with the heart in view.
        fwhm_voxels: The resolution along x, y and z.
        within: Look only here, such as in one of several animals.

    Returns:
        The left heart with the arteries that join it as region 1, and the other blood as region 2. Then the seconds by
        which it lags behind that, roughly; None where the frames do not show the order.
    """
    timing = scan.since_injection("Finding the blood pool")
    windows = _windows(timing)
    sigma = fwhm_voxels * SIGMA_PER_FWHM
    with runtime.stage("Finding the heart"):
        centre, trunk_mm, window = _find_heart(scan, timing, windows, sigma, within)
    with runtime.stage("Finding the arterial blood"):
        reach = np.ceil(HEART * trunk_mm / scan.grid.voxel_mm).astype(int)
        box = tuple(slice(max(at - far, 0), at + far + 1) for at, far in zip(centre, reach, strict=True))
        chamber = CHAMBER * trunk_mm / scan.grid.voxel_mm
        # An outline that followed the noise would pick the voxels that are bright by chance.
        first_pass, bright, arrival = _first_pass(scan, timing, window, box, chamber / 6)
        if within is not None:
            first_pass *= within[box]
        blood = _blood(first_pass, bright, chamber, fwhm_voxels)
        arterial, lag = _arterial_side(blood, arrival, scan.grid)
        if (chamber / fwhm_voxels).mean() > 2.5:
            # A pool this large needs little correction, so it can spare its dimmer voxels, which hold thin walls.
            arterial &= first_pass >= np.quantile(first_pass[arterial], 0.4)
    labels = np.zeros(scan.grid.shape, np.uint32, order="F")
    labels[box] = 2 * blood - arterial
    return Segmentation(labels, scan.grid, {1: "blood"}), lag


def falls(curve: Doubles) -> bool:
    """Whether a curve drops after its peak, as blood's does after any injection."""
    return bool(curve[curve.argmax() :].min() < 0.7 * curve.max())


def bolus_problem(curve: Doubles, timing: Timing) -> str | None:
    """Why a blood curve, with times since the injection, does not show the bolus; None if it does."""
    peak = int(curve.argmax())
    if timing.start[0] > BOLUS_FRAME and peak == 0:
        cause = f"the first starts {timing.start[0]:g} s after the injection. The curve lacks its beginning"
    elif timing.duration[peak] > BOLUS_FRAME:
        cause = (
            f"the curve peaks in one of {timing.duration[peak]:g} s, and a bolus needs {BOLUS_FRAME} s or less. "
            "The area under the curve holds, but the true peak is higher and its time is unknown"
        )
    elif peak == 0:
        cause = "the curve is highest in the first. Its rise, and perhaps its peak, came earlier"
    elif not falls(curve):
        cause = "the curve does not fall after its peak. Check that the region is blood"
    else:
        return None
    return f"The frames cannot show the bolus: {cause}."


def spill_problem(corrected: Doubles, uncorrected: Doubles, timing: Timing) -> str | None:
    """A caution if what was measured is largely not blood; otherwise None."""
    area, measured = timing.duration @ corrected, timing.duration @ uncorrected
    if measured <= 1.5 * area:
        return None
    return (
        f"{min(1 - area / measured, 1) if measured > 0 else 1:.0%} of the pool's signal is spill from the tissue "
        "around it, so the curve after the first pass is unreliable. Check it against blood samples."
    )


def _windows(timing: Timing) -> list[_Window]:
    def lasting(first: int, seconds: float) -> range:
        last = np.searchsorted(timing.end, timing.start[first] + seconds - 0.5)
        return range(first, min(last + 1, len(timing)))

    windows, earliest = [], -np.inf
    for first, (start, end) in enumerate(zip(timing.start, timing.end, strict=True)):
        bright = lasting(first, PASS)
        if end > 0 and earliest <= start <= SEARCH and end - start <= LONGEST_FRAME and bright.stop < len(timing):
            windows.append(_Window(bright, lasting(bright.stop, WASHOUT)))
            earliest = start + SEARCH_STEP
    if not windows:
        raise PetsegError(
            f"The frames cannot show the bolus, so the blood pool cannot be found: the first of {len(timing)} lasts "
            f"from {timing.start[0]:g} to {timing.end[0]:g} s after the injection. It takes frames of at most "
            f"{LONGEST_FRAME} s in the first {SEARCH} s, and more after them. Give the pool with --region."
        )
    return windows


def _smooth_frames(scan: Scan, count: int, box: Box, sigma: Doubles) -> Iterator[Volume]:
    for frame in islice(scan.frames(), count):
        part = frame[box]
        yield gaussian(part if np.isfinite(part).all() else np.nan_to_num(part, posinf=0, neginf=0), sigma)


def _find_heart(
    scan: Scan, timing: Timing, windows: list[_Window], sigma: Doubles, within: Mask | None
) -> tuple[NDArray[np.intp], float, _Window]:
    """A voxel in the brightest thick blood, the trunk's radius in mm, and the window of the first pass there."""
    spacing = np.cbrt(scan.grid.n_voxels * scan.grid.voxel_mm3 / COARSE_VOXELS)
    step = np.maximum(np.rint(spacing / scan.grid.voxel_mm), 1).astype(int)
    coarse = tuple(slice(None, None, int(every)) for every in step)
    shape = np.broadcast_to(0, scan.grid.shape)[coarse].shape
    grid = Grid((shape[0], shape[1], shape[2]), scan.grid.affine * [*step, 1])

    # The mean of any run of frames is the difference of two running totals.
    edges = {edge for window in windows for edge in (window.bright.start, window.dark.start, window.dark.stop)}
    totals = {0: (total := np.zeros(shape, np.float32, order="F"))}
    for index, frame in enumerate(_smooth_frames(scan, max(edges), (), np.maximum(sigma, step / 2))):
        total = total + frame[coarse] * np.float32(timing.duration[index])
        if index + 1 in edges:
            totals[index + 1] = total
    body = body_mask(total, grid) & (True if within is None else within[coarse])
    if not body.any():
        raise PetsegError(NO_BOLUS)
    trunk_mm, box = _trunk_radius(body, grid), bounding_box(body)

    def mean(frames: range) -> Volume:
        return (totals[frames.stop][box] - totals[frames.start][box]) / np.float32(timing.duration[frames].sum())

    def best_in(window: _Window) -> tuple[float, NDArray[np.intp], _Window]:
        bright = mean(window.bright)
        first_pass = bright - mean(window.dark)
        points, scores = _score(first_pass, bright, body[box], 0.05, CHAMBER * trunk_mm / grid.voxel_mm)
        return scores.max(), points[scores.argmax()], window

    _, heart, window = max(map(best_in, windows), key=lambda found: found[0])
    return (heart + [side.start for side in box]) * step, trunk_mm, window


def _trunk_radius(body: Mask, grid: Grid) -> float:
    """That of a disc as large as the body's widest cross-section, which is the same however much of it is in view."""
    pieces = regions.components(body)
    sizes = np.bincount(pieces[body])
    if (sizes > sizes.max() / 2).sum() > 1:
        warnings.warn("Several bodies are in view, and the blood is that of one. Choose it with --mask.", stacklevel=4)
    largest = pieces == sizes.argmax()
    areas = [
        largest.sum(axis=across).max() * grid.voxel_mm[list(across)].prod() for across in combinations(range(3), 2)
    ]
    return float(np.sqrt(min(areas) / np.pi))


def _score(
    first_pass: Volume, bright: Volume, mask: Mask, share: float, radius: Doubles
) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """The `share` of `mask` with the largest first pass, a row of indices each, and how much each looks like the heart.

    That is its first pass times the evenness of the `bright` image on a sphere around it. In and beside anything thin
    much of the sphere is far below the highest value, and the score is zero however large the first pass.
    """
    from scipy.ndimage import map_coordinates

    points = np.argwhere(mask & (first_pass >= np.quantile(first_pass[mask], 1 - share)))
    points = points[:: 1 + len(points) // MAX_POINTS]
    heights, turns = np.linspace(-1, 1, 65)[1::2], np.pi * (3 - np.sqrt(5)) * np.arange(32)  # an even spiral
    rings = np.sqrt(1 - heights**2)
    sphere = np.column_stack([rings * np.cos(turns), rings * np.sin(turns), heights]) * radius
    around = np.array([map_coordinates(bright, (points + at).T, order=1, mode="nearest") for at in (*sphere, 0)])
    evenness = np.quantile(around, 0.25, axis=0) / np.maximum(around.max(axis=0), 1e-30)
    return points, first_pass[tuple(points.T)] * np.where(evenness >= 0.22, evenness, 0)


def _first_pass(scan: Scan, timing: Timing, window: _Window, box: Box, sigma: Doubles) -> tuple[Volume, ...]:
    """The size of the first pass in each voxel of `box`, the mean level during it, and its mean time.

    The window is widened, so that it holds the whole pass on both sides of the heart whichever it was found on.
    """
    start, end = timing.start[window.bright[0]] - PASS / 3, timing.end[window.bright[-1]] + PASS / 3
    first, stop = np.searchsorted(timing.middle, [start, end])
    stop = min(stop, window.dark[-1])
    window = _Window(range(first, stop), range(stop, window.dark.stop))
    frames = np.stack([frame.T for frame in _smooth_frames(scan, window.dark.stop, box, sigma)]).T
    bright, later = (np.average(frames[..., part], axis=-1, weights=timing.duration[part]) for part in window)
    # What stays above the later level is the bolus itself, to which the heart's wall adds nothing.
    excess = np.maximum(frames[..., window.bright] - later[..., None], 0) * timing.duration[window.bright]
    return bright - later, bright, excess @ timing.middle[window.bright] / np.maximum(excess.sum(axis=-1), 1e-30)


def _blood(first_pass: Volume, bright: Volume, chamber: Doubles, fwhm_voxels: Doubles) -> Mask:
    """The voxels whose first pass is about that of the heart's chambers. Unmixed blood in a vein has more."""
    points, scores = _score(first_pass, bright, np.ones_like(bright, bool), 0.1, chamber)
    cores = tuple(points[scores > 0.6 * scores.max()].T)
    if not scores.max() > 0 or (level := np.median(first_pass[cores])) < 0.17 * np.median(bright[cores]):
        raise PetsegError(NO_BOLUS)
    # The correction of a small pool depends on its outline, at half height. A large one can keep clear of the wall.
    edge = np.interp((chamber / fwhm_voxels).mean(), [1.5, 3], [0.5, 0.7])
    return (first_pass >= edge * level) & (first_pass <= 2 * level)


def _arterial_side(blood: Mask, arrival: Volume, grid: Grid) -> tuple[Mask, float | None]:
    """The pool that fills last, and its lag behind the rest. If the order does not show, the heart's left half."""
    heart, depth = _thickest_piece(blood, grid)
    split, lag, distinct = _two_groups(arrival[depth >= 0.4 * depth.max()])
    if distinct:
        late, late_depth = _thickest_piece(blood & (arrival > split), grid)
        # A rim around the pool may seem late too, through spill from the wall, but it is no chamber.
        if late_depth.max() >= 0.4 * depth.max():
            return late, lag
    if grid.oriented:
        left_and_back = np.argwhere(heart) @ -grid.affine[:2, :3].sum(axis=0)
        heart[heart] = left_and_back >= np.median(left_and_back)
    return _thickest_piece(heart, grid)[0], None


def _thickest_piece(mask: Mask, grid: Grid) -> tuple[Mask, Doubles]:
    """The connected piece that holds the largest ball, and how many mm deep each voxel of `mask` lies."""
    from scipy.ndimage import distance_transform_edt

    box, depth, pieces = bounding_box(mask, 1), np.zeros(mask.shape), regions.components(mask)
    depth[box] = distance_transform_edt(mask[box], grid.voxel_mm)
    return pieces == np.bincount(pieces[depth == depth.max()]).argmax(), depth


def _two_groups(times: Doubles) -> tuple[float, float, bool]:
    """Otsu's split of `times`, the difference between the two groups' means, and whether they are really two."""
    ordered = np.sort(np.clip(times, *np.percentile(times, [2, 98])), axis=None).astype(np.float64)
    if np.ptp(ordered) < 0.1:
        return 0, 0, False
    early = np.arange(1, len(ordered))
    late = len(ordered) - early
    lags = -np.cumsum(ordered - ordered.mean())[:-1] * len(ordered) / (early * late)
    explained = lags**2 * early * late / len(ordered) ** 2 / ordered.var()
    best = explained.argmax()
    # Splitting one bell curve explains 0.64 of its variance.
    return float(ordered[best]), float(lags[best]), explained[best] >= 0.72
