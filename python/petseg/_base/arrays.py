"""Names for the plain kinds of array, for annotations."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

Box = tuple[slice, ...]
"""A block of an image, as its index."""

WHOLE: Box = (slice(None),) * 3
"""The box that holds all of any volume."""
