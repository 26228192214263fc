"""Telling the body from the air around it."""

import numpy as np
from numpy.typing import NDArray

from petseg import filters, regions
from petseg._core import PetsegError
from petseg.features import Mask, bounding_box
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume

Sorted = NDArray[np.float32]
"""A sample of the image's values, rising."""

_EDGE = 0.35
"""The body ends where the activity falls to this share of its fainter tissues'."""

_LEAST_ANIMAL_MM3 = 3000

_BODY_PER_SPOT = 50
"""What stands out first is only a hot spot if this many times its volume stands out from the air beneath it."""

_LEAST_PIECE = 0.02
"""A separate piece is body, not a streak or tubing, from this share of the largest piece's volume."""


def body_mask(mean: Volume, grid: Grid) -> Mask:
    """The voxels inside the subject, or the subjects, from the scan's mean image. Empty if there is no activity."""
    smooth = filters.gaussian(mean, 1)
    mask = smooth > _threshold(smooth, grid)
    if mask.any():
        box = bounding_box(mask, 1)
        mask[box] = _fill_slices(_large_pieces(mask[box]), int(abs(grid.affine[2, :3] / grid.voxel_mm).argmax()))
    return mask


def require_body(mask: Mask, scan: Scan) -> Mask:
    """A mask that was found in `scan`, unless it is empty."""
    if not mask.any():
        raise PetsegError(f"The body mask is empty: nothing in {scan.name} stands out. Give one with --mask.")
    return mask


def _threshold(image: Volume, grid: Grid) -> float:
    """The level between tissue and air."""
    mirrored = [np.arange(0, (n + 1) // 2, 1 + n // 64) for n in image.shape]
    picks = (np.union1d(half, n - 1 - half) for half, n in zip(mirrored, image.shape, strict=True))
    values = np.sort(image[np.ix_(*picks)], axis=None)
    threshold = _settle(values)
    if threshold / 7 < (air := _air(values)) < threshold and values[len(values) // 50] > -air / 2:
        return _EDGE * air  # too bright and even for air: the body fills the image, and an organ stood out
    # An animal in its scatter and a bladder in its body have like values. The shape of the brighter tells which it is.
    if (lower := _beneath_hot_spot(values, threshold)) and not _is_animal(image > threshold, grid):
        return lower
    if (higher := _above_scatter(values, threshold)) and _is_animal(image > higher, grid):
        return higher
    return threshold


def _settle(values: Sorted, start: float = 0) -> float:
    """Step down from the hot organs, whose spill has every value, until nothing is left between tissue and air."""
    # Negative values show how far the noise of a filtered back-projection reaches in the air.
    noise = max(-float(values[len(values) // 50]), 0)
    mean = float(values.mean(dtype=np.float64))
    threshold = max(mean / 2, min(2 * _air(values), mean), 2 * noise, start)
    for _ in range(8):
        if len(above := _above(values, threshold)):
            threshold = max(_edge(above), noise)
    return threshold


def _beneath_hot_spot(values: Sorted, threshold: float) -> float | None:
    """A bladder or an injection site with nearly all the activity passes for the body. The edge around it, if any."""
    spot = len(_above(values, threshold))
    if not 0 < _BODY_PER_SPOT * spot < len(values):
        return None
    lower = _settle(rest := values[:-spot])
    body = _above(rest, lower)
    has_edge = len(body) > _BODY_PER_SPOT * spot and lower > 2 * _air(rest) and _edge(body) > 0.9 * lower
    return lower if has_edge else None


def _above_scatter(values: Sorted, threshold: float) -> float | None:
    """Faint scatter that fills much of the field passes for the body. The edge of what holds the activity, if any."""
    field = _above(values, threshold)
    if threshold <= 0 or len(field) < 0.25 * len(values):
        return None
    levels = np.geomspace(field[len(field) * 4 // 5], field[-1], 40)[:-1]
    start = next((level for level in levels if len(body := _above(field, level)) and _edge(body) > level), None)
    if start is None:
        return None
    body = _above(field, higher := _settle(values, start))
    faint = field[len(field) // 2] < 0.1 * higher and body.sum(dtype=np.float64) > field.sum(dtype=np.float64) / 2
    return higher if faint and 200 * len(body) > len(field) else None


def _is_animal(mask: Mask, grid: Grid) -> bool:
    """Whether the largest piece is long, unlike a bladder, and large, unlike a tail's vein."""
    pieces = regions.components(mask)
    places = np.argwhere(pieces == np.bincount(pieces.T[mask.T]).argmax()) * grid.voxel_mm
    _, width, length = np.linalg.eigvalsh(np.cov(places.T, ddof=0))
    return bool(len(places) * grid.voxel_mm3 > _LEAST_ANIMAL_MM3 and length > 1.8**2 * width)


def _above(values: Sorted, threshold: float) -> Sorted:
    return values[np.searchsorted(values, threshold, "right") :]


def _air(values: Sorted) -> float:
    return float(values[len(values) * 2 // 5])


def _edge(body: Sorted) -> float:
    return _EDGE * float(body[len(body) // 4])


def _large_pieces(mask: Mask) -> Mask:
    pieces = regions.components(mask)
    sizes = np.bincount(pieces.T[mask.T])
    return (sizes >= _LEAST_PIECE * sizes.max()).take(pieces.T).T


def _fill_slices(mask: Mask, axis: int) -> Mask:
    """Fill the holes of each transaxial slice: lungs are open to the air along the body, but never across it."""
    slices = np.expand_dims(np.arange(1, mask.shape[axis] + 1, dtype=np.uint32), [a for a in range(3) if a != axis])
    gaps = regions.components((~mask.T * slices.T).T)
    filled = np.ones(gaps.max() + 1, bool)
    for across in {0, 1, 2} - {axis}:
        filled[np.moveaxis(gaps, across, 0)[[0, -1]]] = False
    filled[0] = True
    return filled.take(gaps.T).T
