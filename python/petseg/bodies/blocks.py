"""Dividing an image into blocks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg.model.scan import Volume


def numbers(length: int, size: int) -> NDArray[np.int64]:
    """Each position's block, from 0. Blocks are `size` long but at the ends and the middle, and mirror each other."""
    offset = np.arange(length) - (length - 1) / 2
    outwards = np.floor(abs(offset) / size + (0.5 if length % 2 else 0)).astype(np.int64)
    signed = np.where(offset < 0, -outwards - (length + 1) % 2, outwards)
    return signed - signed[0]


def survey(
    image: Volume, blocks: Sequence[NDArray[np.int64]], mean: Volume | None = None, weight: float = 0
) -> tuple[Volume, Volume]:
    """Each block's sum of the activity, and of the squared noise. On the way, `weight * image` is added to `mean`.

    `blocks` gives each position's block along x, y and z.
    """
    total = np.empty(0, np.float32) if mean is None else mean.ravel("F")
    both = _core.lma_survey(image.ravel("F"), [axis.tolist() for axis in blocks[::-1]], total, weight)
    return np.asfortranarray(both[..., 0].T), np.asfortranarray(both[..., 1].T)


def middles(mask: NDArray[np.bool_], blocks: Sequence[NDArray[np.int64]]) -> NDArray[np.bool_]:
    """Whether a mask holds any of the voxels in the middle of each block."""
    values = mask.T
    for axis, numbers in enumerate(blocks[::-1]):
        sizes = np.bincount(numbers)
        starts = sizes.cumsum() - sizes
        values = values.take(starts + (sizes - 1) // 2, axis) | values.take(starts + sizes // 2, axis)
    return values.T


def sums(values: ArrayLike, blocks: Sequence[NDArray[np.int64]]) -> Volume:
    """Each block's sum, in which NaN counts as 0."""
    return survey(np.asfortranarray(values, np.float32), blocks)[0]
