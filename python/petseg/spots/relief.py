"""An image made ready for the search for spots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg._base.arrays import Doubles
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.found import Pose
from petseg.spots.basins import Basins
from petseg.spots.parameters import PARAMETERS, Parameters

__all__ = ["Relief"]

_PERSON_GRAIN_MM = 4.0
_LARGEST_ANIMAL_VOXEL_MM = 1.3
_RIPPLE = 0.9
"""A peak whose saddle is above this share of its height is a ripple on its neighbour."""


@dataclass(frozen=True, eq=False)
class Relief:
    """A smoothed image and its basins.

    Attributes:
        smooth: The image after a slight Gaussian. It has no NaN.
        basins: Of `smooth`, inside the body.
        voxel_mm: Along x, y and z.
        grain_mm: The unit of the parameters' lengths.
        unit: The unit of the parameters' levels.
        parameters: The method's constants.
    """

    smooth: Volume
    basins: Basins
    voxel_mm: Doubles
    grain_mm: float
    unit: float
    parameters: Parameters

    @classmethod
    def of(
        cls,
        image: Volume,
        body: Mask,
        voxel_mm: Doubles,
        unit: float,
        *,
        pose: Pose | None = None,
        parameters: Parameters = PARAMETERS,
    ) -> "Relief":
        """`unit` is the body's mean activity. Without a `pose`, the voxel's size tells a person from an animal."""
        grain_mm = float(np.cbrt(voxel_mm.prod()))
        if pose.species == "human" if pose else grain_mm > _LARGEST_ANIMAL_VOXEL_MM:
            grain_mm = max(grain_mm, _PERSON_GRAIN_MM)
        else:
            grain_mm, unit = parameters.animal_grain * grain_mm, parameters.animal_level * unit
        image = np.asfortranarray(image, np.float32)
        if not (known := np.isfinite(image)).all():
            image, body = np.where(known, image, np.float32(0)), body & known
        smooth = filters.gaussian(image, parameters.smoothing * grain_mm / voxel_mm)
        del image  # a whole body's is large, and the basins need as much again
        return cls(smooth, Basins.of(smooth, body), voxel_mm, grain_mm, unit, parameters)

    @cached_property
    def summits(self) -> NDArray[np.intp]:
        """The basin that each belongs to, ripples apart."""
        return self.basins.summits(_RIPPLE)

    @property
    def voxel_grains(self) -> float:
        """A voxel's volume in cubic grains."""
        return float(self.voxel_mm.prod()) / self.grain_mm**3

    def in_voxels(self, grains: float) -> NDArray[np.intp]:
        """A length along each axis, rounded to whole voxels."""
        return np.maximum(np.round(grains * self.grain_mm / self.voxel_mm), 1).astype(np.intp)
