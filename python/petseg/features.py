"""Features for clustering: the curves of the body's voxels, scaled and reduced."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._base.arrays import Box
from petseg._base.extras import on_one_thread
from petseg._core import PetsegError
from petseg.filters import gaussian_frames
from petseg.model.scan import Scan, Volume

__all__ = [
    "Denoiser", "Mask", "Matrix", "Voxels", "frame_statistics", "framewise", "gather", "ica", "log_zscore", "logistic",
    "mean_image", "paint", "pattern_pca", "pca", "smoothing", "sum_to_one", "svd", "weigh_frames", "with_coordinates",
    "zscore",
]  # fmt: skip

Mask = NDArray[np.bool_]
"""Shape (x, y, z), Fortran-ordered."""

Matrix = NDArray[np.float32]
"""Shape (voxels, frames or features), Fortran-ordered. Voxels come in the order of `volume.T[mask.T]`."""


class Voxels(NamedTuple):
    """The curves of the voxels in a mask.

    Attributes:
        mask: The mask given, less the voxels that are NaN in every frame.
        raw: As in the scan, NaN included.
        values: Denoised, and finite. It is `raw` itself where that needs no change.
    """

    mask: Mask
    raw: Matrix
    values: Matrix


class Denoiser(NamedTuple):
    """A filter for `gather`.

    Attributes:
        apply: Takes the frames, in which NaN has become zero, and a mask. Yields each frame's `frame.T[mask.T]`.
        reach: The filter's radius in voxels. It is given only the mask's bounding box with that margin.
    """

    apply: Callable[[Iterator[Volume], Mask], Iterable[NDArray[np.float32]]]
    reach: int


def smoothing(sigma: float, time_sigma: float = 0) -> Denoiser:
    """A Gaussian `Denoiser` of `sigma` voxels and `time_sigma` frames."""
    reach = len(_core.gaussian_taps(sigma)) // 2
    return Denoiser(lambda frames, mask: gaussian_frames(frames, sigma, time_sigma=time_sigma, mask=mask), reach)


def framewise(denoise: Callable[[Volume], ArrayLike], reach: int) -> Denoiser:
    """Make a `Denoiser` from any filter of one frame, whose radius is `reach` voxels."""
    return Denoiser(lambda frames, mask: (np.asarray(denoise(frame)).T[mask.T] for frame in frames), reach)


def mean_image(scan: Scan, *, weighted: bool = True) -> Volume:
    """The mean over time, in one pass. NaN counts as no activity, as the zeros outside a field of view do.

    Frames are weighted by their duration if `weighted` and the scan has timing, and equally otherwise.
    """
    return mean_of(scan.frames(borrow=True), scan, weighted=weighted)


def mean_of(frames: Iterable[Volume], scan: Scan, *, weighted: bool = True) -> Volume:
    """The same as `mean_image`, from frames that the caller is already reading."""
    weights = scan.timing.duration if weighted and scan.timing else np.ones(scan.n_frames)
    mean = np.zeros(scan.grid.shape, np.float32, order="F")
    for frame, weight in zip(frames, weights / weights.sum(), strict=True):
        _core.accumulate(mean.ravel("F"), frame.ravel("F"), weight)
    return mean


def require_mask(scan: Scan, mask: Mask) -> Mask:
    """The mask in Fortran order, unless it is empty or has another shape."""
    if mask.shape != scan.grid.shape:
        raise PetsegError(f"The mask has shape {mask.shape} but the scan {scan.grid.shape}. Put both on one grid.")
    mask = np.asfortranarray(mask, bool)
    if not mask.any():
        raise PetsegError("The mask is empty. Give one that covers the subject, or leave it out.")
    return mask


def voxel_frames(scan: Scan, mask: Mask) -> Iterator[NDArray[np.float32]]:
    """Each frame's `frame.T[mask.T]`, from one pass over the mask's box. Each array is written over by the next."""
    box = bounding_box(mask)
    selection = _core.Selection(mask[box].T)
    values = np.empty(selection.count, np.float32)
    for part in scan.parts(box):
        selection.gather(part.T, values)
        yield values


def gather(scan: Scan, mask: Mask, denoiser: Denoiser | None = None) -> Voxels:
    """The curves of the voxels in `mask`, in one pass. A gap in a curve is filled from the frames around it."""
    mask = require_mask(scan, mask)
    box = bounding_box(mask, denoiser.reach if denoiser else 0)
    selection = _core.Selection(mask[box].T)
    raw = values = _empty(selection.count, scan.n_frames)
    finite = []

    def keep(index: int, frame: Volume) -> Volume:
        finite.append(selection.gather(frame.T, raw[:, index]))
        return frame

    frames = starmap(keep, enumerate(scan.parts(box)))
    if denoiser:
        values = np.empty_like(raw)
        for index, denoised in enumerate(denoiser.apply(map(_finite, frames), mask[box])):
            values[:, index] = denoised
    else:
        deque(frames, maxlen=0)
    return Voxels(mask, raw, values) if all(finite) else _fill_gaps(Voxels(mask, raw, values))


def _finite(part: Volume) -> Volume:
    copy = np.empty(part.shape, np.float32, order="F")
    _core.copy_finite(part.T, copy.T)
    return copy


def bounding_box(mask: Mask, margin: int = 0) -> tuple[slice, ...]:
    """The mask's bounding box, widened by `margin` voxels. The mask must not be empty."""
    plane = np.asarray(mask.any(axis=2))
    used = map(np.flatnonzero, (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(max(indices[0] - margin, 0), indices[-1] + 1 + margin) for indices in used)


def around(box: Box, reach: ArrayLike, shape: tuple[int, ...]) -> Box:
    """The `box` widened by `reach` voxels along each axis, as far as `shape` allows."""
    sides = zip(box, np.ceil(reach).astype(int).tolist(), shape, strict=True)
    return tuple(slice(max(side.start - far, 0), min(side.stop + far, length)) for side, far, length in sides)


def paint(mask: Mask, values: NDArray) -> NDArray:
    """The volume with `values` at the voxels of `mask`, and 0 elsewhere."""
    volume = np.zeros(mask.shape, values.dtype, order="F")
    volume.T[mask.T] = values
    return volume


def positions(mask: Mask, voxel_mm: ArrayLike) -> Matrix:
    """The (x, y, z) position of each voxel of the mask, in mm from the grid's first voxel."""
    return np.array(np.nonzero(mask.T)[::-1], np.float32).T * np.asarray(voxel_mm, np.float32)


def keep_seen(mask: Mask, seen: NDArray[np.bool_]) -> Mask:
    """Drop the voxels that are NaN in every frame. `seen` has a flag for each voxel of `mask`."""
    if not seen.any():
        raise PetsegError("The scan holds only NaN inside the mask. Check that the mask belongs to this scan.")
    return paint(mask, seen)


def _fill_gaps(voxels: Voxels) -> Voxels:
    known = np.isfinite(voxels.raw)
    seen = np.asarray(known.any(axis=1))
    mask = keep_seen(voxels.mask, seen)
    raw, values, known = (np.compress(seen, matrix.T, axis=1).T for matrix in (voxels.raw, voxels.values, known))
    gappy = np.flatnonzero(~known.all(axis=1))
    if len(gappy):
        warnings.warn(
            f"{len(gappy)} voxels hold NaN in some frames. They are segmented by their other frames.", stacklevel=3
        )
        curves = np.where(known[gappy], values[gappy], np.nan)
        # Carry the last known value forwards, then the first one backwards.
        for frames in (curves.T, curves.T[::-1]):
            for before, frame in pairwise(frames):
                np.copyto(frame, before, where=np.isnan(frame))
        values[gappy] = curves
    return Voxels(mask, raw, values)


def frame_statistics(curves: ArrayLike, ddof: int = 0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each frame's mean and standard deviation over the voxels of `curves`, shape (voxels, frames)."""
    matrix = _matrix(curves)
    mean, squares = map(np.array, _core.moments(matrix.T))
    if not np.isfinite(mean).all():
        raise PetsegError("The curves hold NaN or infinity. Leave those voxels out, as features.gather does.")
    return mean, np.sqrt(squares / max(len(matrix) - ddof, 1))


def zscore(curves: ArrayLike, ddof: int = 0) -> Matrix:
    """Give each frame mean 0 and standard deviation 1 over the voxels. A constant frame becomes 0."""
    matrix = _matrix(curves)
    mean, deviation = frame_statistics(matrix, ddof)
    # Smoothing leaves rounding errors on a constant frame, and these must not be blown up.
    varies = deviation > np.maximum(1e-6 * abs(mean), np.finfo(np.float32).tiny)
    return _rescale(matrix, mean, np.divide(1, deviation, out=np.zeros_like(mean), where=varies))


def log_zscore(curves: ArrayLike) -> Matrix:
    """Take a logarithm and then the `zscore`, so that hot organs do not hide the differences between faint ones.

    The logarithm is asinh(x / the frame's mean absolute value), which is linear near 0 and accepts negative values.
    """
    matrix = _matrix(curves)
    usual = np.array([abs(frame).mean(dtype=np.float64) or 1 for frame in matrix.T])
    relative = _rescale(matrix, np.zeros_like(usual), 1 / usual)
    return zscore(np.arcsinh(relative, out=relative))


def logistic(curves: ArrayLike) -> Matrix:
    """Logistic scaling to 0..2: the median of a frame's distinct values becomes 1, and their 90th percentile 1.8."""
    matrix = _matrix(curves)
    middle, high = np.array([np.quantile(np.unique(frame), (0.5, 0.9)) for frame in matrix.T], np.float64).T
    # 2 / (1 + exp(-2x)) is 1 + tanh(x), which cannot overflow.
    scaled = _rescale(matrix, middle, np.divide(np.log(3), high - middle, np.zeros_like(high), where=high > middle))
    return np.add(np.tanh(scaled, out=scaled), 1, out=scaled)


def sum_to_one(curves: ArrayLike) -> Matrix:
    """Divide each curve by its sum, which leaves its shape. A curve with no positive sum becomes 0."""
    matrix = _matrix(curves)
    sums = matrix.sum(axis=1, keepdims=True)
    return np.divide(matrix, sums, out=np.zeros_like(matrix), where=sums > 0)


def weigh_frames(curves: ArrayLike, weights: ArrayLike) -> Matrix:
    """Scale the frames so that the squared distance between two curves becomes `sum(w * (a - b)**2) / sum(w)`."""
    matrix, share = _matrix(curves), np.asarray(weights, np.float64)
    if share.shape != matrix.shape[1:] or not (share >= 0).all() or not 0 < share.sum() < np.inf:
        raise PetsegError(f"Give one weight for each of the {matrix.shape[1]} frames, none negative and not all 0.")
    return _rescale(matrix, np.zeros_like(share), np.sqrt(share / share.sum()))


def pca(curves: ArrayLike, components: int) -> Matrix:
    """The voxels' scores on the first principal components, or on as many as there are frames.

    Signs are scikit-learn's: each component's largest weight is positive.
    """
    return _project(_matrix(curves), components, centred=True)


def svd(curves: ArrayLike, components: int) -> Matrix:
    """Truncated singular value decomposition: `pca` about zero rather than about the mean curve."""
    return _project(_matrix(curves), components, centred=False)


def ica(curves: ArrayLike, components: int, seed: int = 0) -> Matrix:
    """Independent components of unit variance, by scikit-learn's FastICA. A component that does not vary is 0."""
    scores = pca(curves, components)
    deviation = frame_statistics(scores)[1]
    if not (count := np.count_nonzero(deviation > 1e-4 * deviation[0])):
        return np.zeros_like(scores)
    white = zscore(scores[:, :count])
    with on_one_thread("sklearn.decomposition") as decomposition, warnings.catch_warnings():
        # An unconverged result is still a rotation of the same features, and clusters just as well.
        warnings.filterwarnings("ignore", "FastICA did not converge")
        model = decomposition.FastICA(whiten=False, max_iter=100, random_state=seed % 2**32)
        rotation = model.fit(white).components_.astype(np.float32, order="C")
    scores[:, count:] = 0
    _core.project(white.T, np.zeros(count, np.float32), rotation, scores[:, :count].T)
    return scores


def pattern_pca(curves: ArrayLike, mask: Mask, components: int = 4) -> Matrix:
    """The `pca` scores of each voxel's 3x3x3 neighbourhood, side by side. Outside `mask`, its own are used."""
    scores, box = pca(curves, components), np.asfortranarray(mask[bounding_box(mask)])
    own = np.arange(len(scores), dtype=np.int32)
    rows, patterns = np.pad(paint(box, own + 1), 1), _empty(len(scores), 27 * scores.shape[1])
    for block, (x, y, z) in zip(np.split(patterns.T, 27), np.ndindex(3, 3, 3), strict=True):
        near = rows[x : x + box.shape[0], y : y + box.shape[1], z : z + box.shape[2]].T[box.T]
        block[:] = scores.T.take(np.where(near, near - 1, own), axis=1)
    return patterns


def with_coordinates(values: ArrayLike, mask: Mask, voxel_mm: ArrayLike, share: float) -> Matrix:
    """Append each voxel's position, scaled equally on all axes to make up `share` (below 1) of the total variance."""
    matrix, places = _matrix(values), _matrix(positions(mask, voxel_mm))
    centre, extent = frame_statistics(places)
    spread = np.linalg.norm(frame_statistics(matrix)[1]) or 1
    factor = np.sqrt(share / (1 - share)) * spread / (np.linalg.norm(extent) or 1)
    return np.concatenate([matrix.T, _rescale(places, centre, np.full(3, factor)).T]).T


def _project(matrix: Matrix, components: int, *, centred: bool) -> Matrix:
    if components < 1:
        raise PetsegError(f"Cannot keep {components} components. Give 1 or more.")
    mean = frame_statistics(matrix)[0]
    centre = mean.astype(np.float32)
    scatter = _core.scatter(matrix.T, centre)
    if not centred:
        scatter, centre = scatter + len(matrix) * np.outer(mean, mean), np.zeros_like(centre)
    axes = np.linalg.eigh(scatter).eigenvectors.T[::-1][:components]
    axes *= np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=1, keepdims=True), axis=1))
    scores = _empty(len(matrix), len(axes))
    _core.project(matrix.T, centre, axes.astype(np.float32), scores.T)
    return scores


def _rescale(matrix: Matrix, centre: NDArray[np.float64], factor: NDArray[np.float64]) -> Matrix:
    scaled = np.empty_like(matrix)
    _core.rescale(matrix.T, centre.astype(np.float32), factor.astype(np.float32), scaled.T)
    return scaled


def _matrix(curves: ArrayLike) -> Matrix:
    matrix = np.asfortranarray(curves, np.float32)
    if matrix.ndim != 2 or not matrix.size:
        raise PetsegError(f"Curves have shape (voxels, frames) with at least one of each, not {matrix.shape}.")
    return matrix


def _empty(voxels: int, columns: int) -> Matrix:
    return np.empty((voxels, columns), np.float32, order="F")
