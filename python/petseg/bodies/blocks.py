"""Dividing an image into blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def numbers(length: int, size: int) -> NDArray[np.int64]:
    """Each position's block, from 0. Blocks are `size` long but at the ends and the middle, and mirror each other."""
    offset = np.arange(length) - (length - 1) / 2
    outwards = np.floor(abs(offset) / size + (0.5 if length % 2 else 0)).astype(np.int64)
    signed = np.where(offset < 0, -outwards - (length + 1) % 2, outwards)
    return signed - signed[0]


def sums(values: NDArray[Any], blocks: Sequence[Sequence[int]]) -> NDArray[np.float32]:
    """Sum over the blocks of the first three axes, given each position's block."""
    for axis, numbers in enumerate(blocks):
        if numbers[-1] + 1 < len(numbers):
            values = np.add.reduceat(values, np.flatnonzero(np.diff(numbers, prepend=-1)), axis, np.float32)
    return values
