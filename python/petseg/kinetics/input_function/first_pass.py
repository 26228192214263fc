"""Finding the heart from the bolus's first pass.

Blood is where activity rises and falls again within a minute or two. The area of that first pass is the same on both
sides of the heart, and less in every tissue. The injection vein is brighter still, but thin. Lengths follow from the
size of the body.
"""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import regions
from petseg._base.arrays import Box, Doubles
from petseg.features import Mask, around, bounding_box
from petseg.filters import SIGMA_PER_FWHM, gaussian
from petseg.kinetics.input_function.landmarks import BloodSites
from petseg.model.scan import Scan, Volume
from petseg.model.timing import Timing

__all__ = ["CHAMBER", "HEART", "Heart", "PassFrames", "find_hearts", "heart_likeness", "trunk_radius", "windows"]

# Seconds.
PASS, WASHOUT = 30, 60
"""A first pass is the mean over PASS, less the mean over the WASHOUT that follows."""
SEARCH, SEARCH_STEP = 180, 10
"""First passes that begin in this long after the injection are tried, this far apart."""
LONGEST_FRAME = 120

# Shares of the trunk's radius, which is about 150 mm in a person and 25 mm in a rat.
CHAMBER = 0.14
"""The heart's blood fills much of a ball of this radius, and a vein fills little of it."""
HEART = 0.75
"""The whole heart lies within this reach of any part of it."""

COARSE_VOXELS = 3_000_000
MAX_POINTS = 10_000


class PassFrames(NamedTuple):
    """The frames of a possible first pass, and those after it."""

    bright: range
    dark: range


class Heart(NamedTuple):
    """Where and when the first pass is strongest.

    Attributes:
        centre: A voxel in the brightest thick blood.
        trunk_mm: The trunk's radius.
        window: The frames of the first pass there.
        named: Whether it lies in the organ that is named heart.
    """

    centre: NDArray[np.intp]
    trunk_mm: float
    window: PassFrames
    named: bool


def windows(timing: Timing) -> list[PassFrames]:
    """The first passes that frames with these times since the injection could show."""

    def lasting(first: int, seconds: float) -> range:
        last = np.searchsorted(timing.end, timing.start[first] + seconds - 0.5)
        return range(first, min(last + 1, len(timing)))

    found, earliest = [], -np.inf
    for first, (start, end) in enumerate(zip(timing.start, timing.end, strict=True)):
        bright = lasting(first, PASS)
        if end > 0 and earliest <= start <= SEARCH and end - start <= LONGEST_FRAME and bright.stop < len(timing):
            found.append(PassFrames(bright, lasting(bright.stop, WASHOUT)))
            earliest = start + SEARCH_STEP
    return found


def find_hearts(scan: Scan, timing: Timing, fwhm_voxels: Doubles, landmarks: BloodSites) -> list[Heart]:
    """The places to try, from one pass over the first minutes: the best in the named heart, then the best of all.

    There are none if nothing in the subject rises and falls.
    """
    spacing = np.cbrt(scan.grid.n_voxels * scan.grid.voxel_mm3 / COARSE_VOXELS)
    step = np.maximum(np.rint(spacing / scan.grid.voxel_mm), 1).astype(int)
    coarse = tuple(slice(None, None, int(every)) for every in step)
    body, tried = landmarks.body(coarse), windows(timing)
    if not tried or not body.any():
        return []
    box, voxel_mm = bounding_box(body), scan.grid.voxel_mm * step
    body, heart = body[box], landmarks.heart(coarse)[box]
    trunk_mm = trunk_radius(body, voxel_mm)

    # The mean of any run of frames is the difference of two running totals.
    edges = {edge for window in tried for edge in (window.bright.start, window.dark.start, window.dark.stop)}
    totals = {0: (total := np.zeros(body.shape, np.float32, order="F"))}
    sigma = np.maximum(fwhm_voxels * SIGMA_PER_FWHM, step / 2)
    for index, frame in enumerate(islice(_coarse_frames(scan, box, step, sigma), max(edges))):
        total = total + frame * np.float32(timing.duration[index])
        if index + 1 in edges:
            totals[index + 1] = total

    def mean(frames: range) -> Volume:
        return (totals[frames.stop] - totals[frames.start]) / np.float32(timing.duration[frames].sum())

    def best_in(mask: Mask, share: float, window: PassFrames) -> tuple[float, NDArray[np.intp], PassFrames]:
        bright = mean(window.bright)
        points, scores = heart_likeness(bright - mean(window.dark), bright, mask, share, CHAMBER * trunk_mm / voxel_mm)
        return scores.max(), points[scores.argmax()], window

    found: list[Heart] = []
    for mask, share in [(heart, 0.3)] * bool(heart.any()) + [(body, 0.05)]:
        score, point, window = max((best_in(mask, share, each) for each in tried), key=lambda best: best[0])
        named = bool(heart[tuple(point)])
        if score > 0 and not (named and found):
            found.append(Heart((point + [side.start for side in box]) * step, trunk_mm, window, named))
    return found


def trunk_radius(body: Mask, voxel_mm: Doubles) -> float:
    """That of a disc as large as the body's widest cross-section, which is the same however much of it is in view."""
    pieces = regions.components(body)
    largest = pieces == np.bincount(pieces[body]).argmax()
    areas = [largest.sum(axis=across).max() * voxel_mm[list(across)].prod() for across in combinations(range(3), 2)]
    return float(np.sqrt(min(areas) / np.pi))


def _coarse_frames(scan: Scan, box: Box, step: NDArray[np.intp], sigma: Doubles) -> Iterator[Volume]:
    """Each frame, smoothed, in a `box` of the grid that has every `step`-th voxel."""
    first, last = (np.array([(side.start, side.stop - 1) for side in box]) * step[:, None]).T
    read = around(tuple(map(slice, first, last + 1)), 4 * sigma + 1, scan.grid.shape)
    corner = np.array([side.start for side in read])
    sampled = tuple(map(slice, first - corner, last - corner + 1, step))
    for part in scan.parts(read):
        yield gaussian(part if np.isfinite(part).all() else np.nan_to_num(part, posinf=0, neginf=0), sigma)[sampled]


def heart_likeness(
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
    samples = np.array([map_coordinates(bright, (points + at).T, order=1, mode="nearest") for at in (*sphere, 0)])
    evenness = np.quantile(samples, 0.25, axis=0) / np.maximum(samples.max(axis=0), 1e-30)
    return points, first_pass[tuple(points.T)] * np.where(evenness >= 0.22, evenness, 0)
