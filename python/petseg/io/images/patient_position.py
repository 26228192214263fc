"""Which way the axes of a gantry run in a subject who lies in it."""

import numpy as np
from numpy.typing import ArrayLike

from petseg.model.grid import Grid

AXES = {
    "HFS": "LPI", "HFP": "RAI", "HFDR": "PRI", "HFDL": "ALI",
    "FFS": "RPS", "FFP": "LAS", "FFDR": "ARS", "FFDL": "PLS",
}  # fmt: skip
"""By DICOM's PatientPosition, for images whose rows run down and whose planes run out of the gantry.

Siemens' and STIR's Interfile and the Inveon store their voxels so.
"""

_TOWARDS = dict(zip("RASLPI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))


def directions(position: str) -> np.ndarray:
    """The unit vector of each axis in RAS, as columns."""
    return np.column_stack([_TOWARDS[side] for side in AXES[position]])


def gantry_grid(
    shape: tuple[int, int, int], voxel_mm: ArrayLike, position: str | None, corner_mm: ArrayLike | None = None
) -> Grid:
    """The grid of a subject in that position, or one without directions if the position is unknown.

    `corner_mm` is where the first voxel lies along the gantry's axes. By default the image is centred.
    """
    if position not in AXES:
        return Grid.unknown(shape, voxel_mm)
    in_gantry = Grid.centred(shape, voxel_mm).affine
    if corner_mm is not None:
        in_gantry[:3, 3] = corner_mm
    in_gantry[:3] = directions(position) @ in_gantry[:3]
    return Grid(shape, in_gantry, placed=False)
