"""Smoothing of volumes and of streams of frames. Widths are in voxels, and results are float32."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._base.arrays import Floats
from petseg._core import PetsegError

__all__ = ["SIGMA_PER_FWHM", "gaussian", "gaussian_frames", "median", "noise", "nonlocal_means", "total_variation"]

Mode = Literal["reflect", "nearest", "constant"]

SIGMA_PER_FWHM = float(1 / np.sqrt(8 * np.log(2)))


def gaussian(volume: ArrayLike, sigma: ArrayLike, *, time_sigma: float = 0, mode: Mode = "reflect") -> Floats:
    """Smooth with a Gaussian, as `scipy.ndimage.gaussian_filter` does. NaN spreads as far as the kernel reaches.

    Args:
        volume: Shape (x, y, z) or (x, y, z, frames), in any memory order.
        sigma: Standard deviation in voxels: one number, or one for each of x, y and z. It is FWHM / 2.355.
        time_sigma: Standard deviation in frames. The first and last frames are reflected.
        mode: What lies outside the volume: its mirror image, the nearest voxel, or zero ("constant").

    Example:
        >>> smooth = gaussian(np.ones((8, 8, 8)), (1.3, 1.3, 0.9))
    """
    widths = _per_axis(sigma, "sigma")
    smooth = _each_frame(volume, lambda frame, axes, out: _core.gaussian(frame, widths[axes].tolist(), mode, None, out))
    if time_sigma and smooth.ndim == 4:
        frames = smooth.T.reshape(smooth.shape[3], -1)
        for index, frame in enumerate(_along_time((frame.copy() for frame in frames), time_sigma)):
            frames[index] = frame
    return smooth


def gaussian_frames(
    frames: Iterable[ArrayLike], sigma: ArrayLike, *, time_sigma: float = 0, mask: ArrayLike | None = None
) -> Iterator[Floats]:
    """Smooth frames that arrive one at a time, as `gaussian` does. About 8 x `time_sigma` + 1 stay in memory.

    Args:
        frames: Volumes of one shape (x, y, z), in time order.
        sigma: In voxels: one number, or one for each of x, y and z.
        time_sigma: In frames.
        mask: Keep only these voxels, which saves memory and time. The voxels around them still contribute.

    Yields:
        Each smoothed frame or, with `mask`, its values `frame.T[mask.T]` (x runs fastest).
    """
    widths = _per_axis(sigma, "sigma")[::-1].tolist()
    inside = None if mask is None else np.asfortranarray(mask, bool).T
    count = None if inside is None else np.count_nonzero(inside)
    shape = None if inside is None else inside.T.shape

    def in_space(frame: ArrayLike) -> Floats:
        nonlocal shape
        volume = np.asfortranarray(_checked(frame, (3,)), np.float32)
        shape = shape or volume.shape
        if volume.shape != shape:
            raise PetsegError(f"A frame has shape {volume.shape}, not {shape}. Give frames and a mask on one grid.")
        out = np.empty(volume.size if count is None else count, np.float32)
        _core.gaussian(volume.T, widths, "reflect", inside, out)
        return out

    smooth = map(in_space, frames)
    for values in _along_time(smooth, time_sigma) if time_sigma else smooth:
        yield values.reshape(shape, order="F") if inside is None else values


def block_means(volume: NDArray, step: NDArray[np.int64]) -> Floats:
    """The mean of each block of `step` voxels, in which NaN counts as 0. The last blocks may be smaller."""
    means = np.empty(-(-np.array(volume.shape) // step), np.float32, order="F")
    _core.block_means(np.asfortranarray(volume, np.float32).T, step[::-1].tolist(), means.T)
    return means


def median(volume: ArrayLike, size: ArrayLike = 3) -> Floats:
    """Replace each voxel by the median of a box around it, as `scipy.ndimage.median_filter` does.

    Edges are reflected. NaN ranks above every number, so it remains only where it fills most of the box.

    Args:
        volume: Shape (x, y, z), or (x, y, z, frames) to filter each frame.
        size: The box's side in voxels, odd and at most 31: one number, or one for each of x, y and z.
            3 is by far the fastest.
    """
    sizes = _whole(_per_axis(size, "size"), "size")
    return _each_frame(volume, lambda frame, axes, out: _core.median(frame, sizes[axes], out))


def nonlocal_means(
    volume: ArrayLike, patch_size: int = 3, patch_distance: int = 3, h: float | None = None, *, sigma: float = 0
) -> Floats:
    """Non-local means: average each voxel with nearby voxels whose surroundings look alike. It keeps edges.

    The weight is `exp(-max(d2 - 2 * sigma**2, 0) / h**2)`, where `d2` is the mean squared difference between the
    two patches. Edges are reflected. NaN does not spread: a patch that holds it matches no other.

    Args:
        volume: Shape (x, y, z), or (x, y, z, frames) to filter each frame.
        patch_size: The side of a patch in voxels, odd and at most 15.
        patch_distance: How far to look along each axis, at most 15 voxels. Time grows with its cube.
        h: In the image's units; higher is smoother. None takes each frame's noise in the body.
        sigma: The noise's standard deviation, if known. Then `h` can be lower, about 0.8 x `sigma`.
    """
    patch, distance = _whole(np.array([patch_size, patch_distance]), "patch_size and patch_distance")

    def apply(frame: Floats, _: slice, out: Floats) -> None:
        _core.nonlocal_means(frame, patch, distance, noise(frame) if h is None else h, sigma, out)

    return _each_frame(volume, apply)


def total_variation(volume: ArrayLike, weight: float, iterations: int = 30) -> Floats:
    """Total-variation denoising by Chambolle's algorithm, as in scikit-image. It keeps edges, and NaN spreads.

    The result approaches the image u that minimises `sum((u - volume)**2) / 2 + weight * sum(|grad u|)`.

    Args:
        volume: Shape (x, y, z), or (x, y, z, frames) to filter each frame.
        weight: In the image's units; higher is smoother. Start from the noise's standard deviation, `noise(frame)`.
        iterations: More come closer to that minimum.
    """
    (count,) = _whole(np.array([iterations]), "iterations")
    return _each_frame(volume, lambda frame, _, out: _core.total_variation(frame, weight, count, out))


def noise(volume: Floats) -> float:
    """Estimate the noise's standard deviation in the voxels that are brighter than average.

    It uses the median absolute difference between voxels two apart, because direct neighbours share their noise.
    """
    finite = np.isfinite(volume)
    threshold = np.mean(volume, where=finite, dtype=np.float64) if finite.any() else 0
    known = np.where(finite, volume, np.nan)
    pairs = ((along[2:], along[:-2]) for along in (np.moveaxis(known, axis, 0) for axis in range(3)))
    differences = np.concatenate([np.abs((a - b)[a + b > 2 * threshold]) for a, b in pairs])
    # For normal noise, the median absolute difference is 0.954 standard deviations.
    return float(np.median(differences)) / 0.954 if differences.size else 0.0


def _along_time(frames: Iterator[Floats], sigma: float) -> Iterator[Floats]:
    """Smooth flattened frames along time in a sliding window. Their number is not known until the last arrives."""
    taps = _core.gaussian_taps(sigma)
    radius = len(taps) // 2
    window: dict[int, Floats] = {}

    def blended(centre: int, count: int) -> Floats:
        # Taps that fall before the first frame or after the last are reflected onto real frames.
        folded = np.arange(centre - radius, centre + radius + 1) % (2 * count)
        weights = np.bincount(np.minimum(folded, 2 * count - 1 - folded), taps)
        out = np.empty_like(window[centre])
        _core.blend([(weight, window[index]) for index, weight in enumerate(weights) if weight], out)
        window.pop(centre - radius, None)
        return out

    count = 0
    for count, frame in enumerate(frames, 1):
        window[count - 1] = frame
        if count > radius:
            yield blended(count - 1 - radius, count)
    for centre in range(max(count - radius, 0), count):
        yield blended(centre, count)


def _each_frame(volume: ArrayLike, apply: Callable[[Floats, slice, Floats], None]) -> Floats:
    """Call `apply(frame, axes, out)` with C-ordered frames; `axes` reorders (x, y, z) values to match them."""
    data = _checked(volume, (3, 4))
    if data.ndim == 3 and data.flags.c_contiguous:
        out = np.empty(data.shape, np.float32)
        apply(np.require(data, np.float32, ["C", "A"]), slice(None), out.ravel())
        return out
    out = np.empty(data.shape, np.float32, order="F")
    for frame, result in zip(data.T, out.T, strict=True) if data.ndim == 4 else [(data.T, out.T)]:
        apply(np.require(frame, np.float32, ["C", "A"]), slice(None, None, -1), result.ravel())
    return out


def _checked(volume: ArrayLike, dimensions: tuple[int, ...]) -> NDArray:
    data = np.asarray(volume)
    if data.ndim not in dimensions or data.size == 0 or data.dtype.kind not in "biuf":
        raise PetsegError(
            f"Cannot filter {data.dtype} of shape {data.shape}. "
            f"Give real numbers on {' or '.join(map(str, dimensions))} axes, x, y and z first."
        )
    return data


def _whole(values: NDArray, name: str) -> list[int]:
    if values.dtype.kind not in "iu" or values.min() < 0:
        raise PetsegError(f"Cannot use {values.tolist()} as {name}. Give whole numbers of voxels.")
    return values.tolist()


def _per_axis(value: ArrayLike, name: str) -> NDArray:
    values = np.asarray(value)
    if values.shape not in ((), (1,), (3,)) or values.dtype.kind not in "iuf":
        raise PetsegError(f"Cannot use {name}={value!r}. Give one number, or one for each of x, y and z.")
    return np.broadcast_to(values, 3)
