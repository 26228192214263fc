"""The subjects' voxels, from a scan's mean image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg._core import PetsegError
from petseg.bodies import animals
from petseg.bodies.outline import Thumbnail, erode, fill_slices, large_pieces, outlined
from petseg.features import Mask, bounding_box
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume

_EDGE = 0.33
"""A subject ends where the activity falls to this share of its fainter tissues'."""


def subjects(mean: Volume, grid: Grid) -> NDArray[np.uint8]:
    """Number each person's or animal's voxels from 1. All are 0 if nothing stands out."""
    numbers = np.zeros(grid.shape, np.uint8, order="F")
    thumbnail = Thumbnail.of(mean, grid)
    rough = outlined(thumbnail)
    if not rough.any():
        return numbers
    owners = animals.territories(rough, thumbnail)
    for number in range(1, owners.max() + 1):
        own = rough & (owners == number)
        box = thumbnail.voxels_of(bounding_box(own, 2))
        inside = filters.gaussian(mean[box], 1) > _threshold(thumbnail, own)
        if owners.max() > 1:
            inside &= thumbnail.enlarged(owners, box) == number
        if inside.any():
            inside = fill_slices(large_pieces(inside), thumbnail.axial)
            np.copyto(numbers[box], numbers.max() + 1 if number > 1 else 1, where=inside)
    return numbers


def subjects_within(mask: Mask, mean: Volume, grid: Grid) -> NDArray[np.uint8]:
    """Number each voxel of a given mask by the subject that it lies in or nearest to."""
    thumbnail = Thumbnail.of(mean, grid)
    rough = outlined(thumbnail)
    if not rough.any() or (owners := animals.territories(rough, thumbnail)).max() == 1:
        return mask.astype(np.uint8)
    numbers = thumbnail.enlarged(owners) * mask
    present = np.bincount(numbers.T[mask.T], minlength=1) > 0
    return present.cumsum().astype(np.uint8).take(numbers.T).T


def _threshold(thumbnail: Thumbnail, rough: Mask) -> float:
    """The level of one subject's surface. Each round leaves more of the blur around it out of the tissue."""
    box = bounding_box(rough, 1)
    image, body = thumbnail.smooth[box], rough[box]
    threshold = 0.0
    for _ in range(4):
        inner = erode(body & (image > threshold))
        if inner.any():
            faint, usual = np.quantile(image[inner], (1 / 8, 1 / 2)).tolist()
            threshold = _EDGE * max(faint, usual / 2.8)
    return max(threshold or _EDGE * float(np.median(image[body])), thumbnail.noise)


def body_mask(mean: Volume, grid: Grid) -> Mask:
    """The voxels of all the subjects."""
    return subjects(mean, grid) > 0


def require_body(mask: NDArray[Any], scan: Scan) -> NDArray[Any]:
    """A mask that was found in `scan`, unless it is empty."""
    if not mask.any():
        raise PetsegError(f"The body mask is empty: nothing in {scan.name} stands out. Give one with --mask.")
    return mask
