"""Measuring an image's effective resolution from its edge spread function, without labels.

Organs end abruptly, so the image's profile across a border is a step blurred by the point spread function. Profiles
across the strongest edges along each axis are fitted with

    a + b Φ((x - x0) / sigma) + c Φ((x - x1) / sigma),

where Φ is the normal distribution function. The second step is the far side of a thin wall, which would otherwise
look sharper than the image is, or a neighbour's border. The profiles that fit best are the true steps, and their
typical sigma is the blur. It includes the post-filter, and whatever breathing has added.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.features import bounding_box
from petseg.filters import SIGMA_PER_FWHM, gaussian
from petseg.model.scan import Volume

__all__ = ["MAX_FWHM_VOXELS", "measure_fwhm"]

MAX_FWHM_VOXELS = 25


class _Rules(NamedTuple):
    """Which edges are used.

    Attributes:
        least_contrast: An edge is this many times as steep as the lower quartile of the body's slopes; noise is not.
        least_ratio: Its bright side is this many times its dark side.
        least_alignment: The squared cosine between its normal and the axis.
        strongest: The share of such edges that are fitted.
        varied: But at least this many where there are, so that one organ does not decide.
        best_fitting: The share of those that count.
        shoulder_gain: How many times better a second rise must fit, since it also explains blur and noise away.
        worst_misfit: The share of their variance that the fit may leave.
        sharper: The quantile of their widths that is taken, since a soft border can only add to the blur.
        fewest: The edges that an axis needs.
    """

    least_contrast: float = 15.0
    least_ratio: float = 1.6
    least_alignment: float = 0.75
    strongest: float = 0.15
    varied: int = 500
    best_fitting: float = 0.35
    shoulder_gain: float = 8.0
    worst_misfit: float = 0.01
    sharper: float = 0.45
    fewest: int = 8


_RULES = _Rules()
_SEARCHED_VOXELS = 1_500_000
_MOST_PROFILES = 1000
_ROUNDS = 7
_WIDEST_TRIED = 4
"""Wide edges may be hidden by noise, so smoothing is raised as far as this sigma in voxels calls for."""


def measure_fwhm(image: Volume, voxel_mm: Doubles) -> Doubles:
    """The FWHM in mm along the three axes of a still `image`, such as a scan's mean over time.

    Raises:
        PetsegError: If the image shows too few clear edges.
    """
    image, floor = _subject(image)
    sigma = np.ones(3)
    for _ in range(_ROUNDS):
        # Smoothing steadies the profiles against noise, and its known width is taken off again.
        smoothing = np.maximum(0.5 * sigma, 0.7)
        smooth = gaussian(image, smoothing)
        expected = np.hypot(sigma, smoothing)
        seen = [_blur_along(smooth, floor, voxel_mm, axis, smoothing[axis], expected[axis]) for axis in range(3)]
        if np.isnan(seen).all():
            sigma = 2 * sigma
            if sigma.max() > _WIDEST_TRIED:
                raise _refusal("it shows too few edges that are clear, and blurred as a scanner's are")
            continue
        sigma = np.where(np.isnan(seen), np.nanmean(seen * voxel_mm) / voxel_mm, seen)
        if sigma.max() > MAX_FWHM_VOXELS * SIGMA_PER_FWHM:
            break
        if np.allclose(np.hypot(sigma, smoothing), expected, rtol=0.12):
            return _pooled_in_plane(sigma / SIGMA_PER_FWHM * voxel_mm)
    raise _refusal("its edges are gradual, with no definite width")


def _refusal(cause: str) -> PetsegError:
    return PetsegError(
        f"Cannot measure the image's resolution: {cause}. "
        "Give --fwhm in mm, from a phantom that was reconstructed in the same way."
    )


def _subject(image: Volume) -> tuple[Volume, float]:
    """The part of the image that holds the subject, and an activity between those of air and of tissue."""
    sample = np.nan_to_num(image[::2, ::2, ::2], posinf=0, neginf=0)
    if not sample.mean() > 0:
        raise _refusal("it holds no activity")
    floor = 0.3 * float(np.median(sample[sample > sample.mean() / 2]))
    box = bounding_box(gaussian(sample, 1) > floor, 8)
    return np.asfortranarray(image[tuple(slice(2 * side.start, 2 * side.stop) for side in box)]), floor


def _pooled_in_plane(fwhm: Doubles) -> Doubles:
    """A scanner's ring blurs x and y alike, so a small difference between them is the measurement's own scatter."""
    if np.isclose(fwhm[0], fwhm[1], rtol=0.2):
        fwhm[:2] = fwhm[:2].mean()
    return fwhm


def _blur_along(smooth: Volume, floor: float, voxel_mm: Doubles, axis: int, smoothing: float, expected: float) -> float:
    """The sigma in voxels of the edges that face along `axis`, sought near `expected`; NaN if too few are clear."""
    order = [axis, *np.delete(range(3), axis)]
    reach = max(round(3 * expected + 0.5), 4)
    profiles, alignment, strength = _profiles(smooth.transpose(order), floor, voxel_mm[order], reach)
    if len(profiles) < _RULES.fewest:
        return np.nan
    sigma, misfit = _fit_steps(profiles, expected * np.geomspace(0.45, 1.8, 45))
    # An edge that is met at a slant looks wider by one over the cosine.
    variance = sigma**2 * alignment - smoothing**2
    # No scanner draws an edge under a voxel wide: that is a mask's, or noise.
    imaged = variance > SIGMA_PER_FWHM**2
    if imaged.sum() < max(_RULES.fewest, len(imaged) / 8):
        return np.nan
    best = imaged & (misfit <= np.quantile(misfit[imaged], _RULES.best_fitting))
    if np.median(misfit[best]) > _RULES.worst_misfit:
        return np.nan
    return float(np.sqrt(np.quantile(variance[best], _RULES.sharper, weights=strength[best], method="inverted_cdf")))


def _profiles(image: Volume, floor: float, voxel_mm: Doubles, reach: int) -> tuple[Doubles, ...]:
    """Rising profiles across the strongest edges along the first axis, a row each; their alignment and strength."""
    stride = int(np.ceil(np.sqrt(image.size / _SEARCHED_VOXELS)))
    lines = image[:, ::stride, ::stride]
    brighter = np.maximum(lines[1:], lines[:-1])
    # Noise grows with the root of the activity.
    strength = abs(np.diff(lines, axis=0)) / np.sqrt(abs(brighter) + floor)
    inside = brighter > floor
    if len(lines) < 2 * reach or not inside.any():
        return np.empty((0, 2 * reach)), np.empty(0), np.empty(0)
    steepest = inside & (strength > _RULES.least_contrast * np.nanquantile(strength[inside], 0.25))
    steepest[1:-1] &= (strength[1:-1] > strength[:-2]) & (strength[1:-1] >= strength[2:])
    steepest[: reach - 1] = steepest[len(lines) - reach :] = False

    order = np.argsort(-strength[steepest], kind="stable")
    points, strengths = np.argwhere(steepest)[order] * np.array([1, stride, stride], np.intp), strength[steepest][order]
    gradient = _gradient(image, points) / voxel_mm
    alignment = gradient[:, 0] ** 2 / (gradient**2).sum(axis=1)
    chosen = np.flatnonzero(alignment > _RULES.least_alignment)
    chosen = chosen[: max(int(_RULES.strongest * len(chosen)), _RULES.varied)]
    chosen = chosen[:: 1 + len(chosen) // _MOST_PROFILES]

    along, second, third = points[chosen].T[..., None]
    profiles = image[along + np.arange(1 - reach, reach + 1), second, third].astype(np.float64)
    profiles = np.where(gradient[chosen, :1] > 0, profiles, profiles[:, ::-1])
    # A speck of noise falls again at once, and a profile with NaN fails too.
    lasting = profiles[:, reach:].mean(axis=1) > _RULES.least_ratio * profiles[:, :reach].mean(axis=1)
    return profiles[lasting], alignment[chosen][lasting], strengths[chosen][lasting]


def _gradient(image: Volume, points: NDArray[np.intp]) -> Doubles:
    """The change per voxel along each axis, halfway from each point to the next voxel along the first axis."""

    def at(offset: NDArray[np.intp]) -> Doubles:
        return image[tuple(np.clip(points + offset, 0, np.array(image.shape) - 1).T)].astype(np.float64)

    ahead, *sideways = np.eye(3, dtype=np.intp)
    across = [(at(side) + at(ahead + side) - at(-side) - at(ahead - side)) / 4 for side in sideways]
    return np.column_stack([at(ahead) - at(0 * ahead), *across])


def _fit_steps(profiles: Doubles, sigmas: Doubles) -> tuple[Doubles, Doubles]:
    """Each profile's best of `sigmas`, and the share of its variance that the fit leaves.

    For given positions of the two steps the model is linear, so every position is tried by one matrix product.
    """
    from scipy.special import ndtr

    x = np.arange(profiles.shape[1]) - (profiles.shape[1] - 1) / 2
    profiles = _standardised(profiles)
    distances = np.outer([-1, 1], np.arange(1.5, 4.6, 0.25)).ravel()
    misfits = np.empty((2, len(sigmas), len(profiles)))
    for index, sigma in enumerate(sigmas):
        centres = np.linspace(-1, 1, 21)[:, None] * max(0.7, sigma / 2)
        first = _standardised(ndtr((x - centres) / sigma))
        second = _standardised(ndtr((x - centres[:, None]) / sigma - distances[:, None]))
        second = _standardised(second - (second @ first[..., None]) * first[:, None])
        heights, left = second @ profiles.T, 1 - (first @ profiles.T) ** 2
        fall = np.minimum(heights.min(axis=1), 0)
        rise = np.maximum(heights[:, abs(distances) >= 2.5].max(axis=1), 0)
        misfits[:, index] = [(left - height**2).min(axis=0) for height in (fall, rise)]
    misfit = np.minimum(misfits[0], _RULES.shoulder_gain * misfits[1])
    return sigmas[misfit.argmin(axis=0)], misfit.min(axis=0)


def _standardised(rows: Doubles) -> Doubles:
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-300)
