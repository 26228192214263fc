"""The watershed basins of an image's peaks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Floats
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.model.segmentation import Labels

__all__ = ["Basins"]


@dataclass(frozen=True, eq=False)
class Basins:
    """The voxels from which steepest ascent ends at each peak. Basins count from 1 by falling height; row 0 is unused.

    Attributes:
        labels: Each voxel's basin, and 0 outside the mask.
        peaks: The voxel of each peak, shape (basins + 1, 3).
        heights: The image there.
        saddles: The highest level at which a path leads to a higher peak; 0 if none does.
        across: The basin that this path enters at the saddle.
    """

    labels: Labels
    peaks: NDArray[np.intp]
    heights: Floats
    saddles: Floats
    across: NDArray[np.uint32]

    @classmethod
    def of(cls, image: Volume, mask: Mask) -> "Basins":
        labels = np.zeros(image.shape, np.uint32, order="F")
        image = np.asfortranarray(image, np.float32)
        indices, saddles, across = _core.spot_basins(image.T, np.asfortranarray(mask).T, labels.T)
        peaks = np.unravel_index(indices, image.shape, order="F")
        heights = image[peaks]
        heights[0] = 0
        return cls(labels, np.transpose(peaks), heights, saddles, across)

    def summits(self, share: float) -> NDArray[np.intp]:
        """The basin that each belongs to, if a peak whose saddle is above `share` of its height joins its neighbour."""
        minor = (self.saddles > share * self.heights) & (self.across > 0)
        owners = np.where(minor, self.across, np.arange(len(minor)))
        while (owners != (further := owners[owners])).any():
            owners = further
        return owners
