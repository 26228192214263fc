"""Names for the plain kinds of array, and boxes in them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

Box = tuple[slice, ...]
"""A block of an image, as its index."""

WHOLE: Box = (slice(None),) * 3
"""The box that holds all of any volume."""


def spans(box: Box, shape: Sequence[int]) -> list[range]:
    """The indices that a box takes along each axis of an image of this shape."""
    return [range(length)[side] for length, side in zip(shape, box, strict=True)]
