"""Small masks within a large image, and their shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core, filters, morphology, regions
from petseg._base.arrays import Box, Doubles
from petseg.features import Mask
from petseg.spots.basins import Basins

__all__ = ["Patch", "Voxel", "compactness", "depths", "enclosure", "lobe"]

Voxel = tuple[int, ...]
"""The indices (x, y, z) of a voxel."""


@dataclass(frozen=True, eq=False)
class Patch:
    """Some voxels of an image: a `mask` within a `box`."""

    box: Box
    mask: Mask

    @classmethod
    def of(cls, voxels: ArrayLike, shape: tuple[int, ...], margin: ArrayLike = 0) -> "Patch":
        """The patch of some voxels, given as rows, in an image of `shape`. Its box is wider by `margin` voxels."""
        rows = np.reshape(voxels, (-1, 3))
        start = np.maximum(rows.min(axis=0) - margin, 0)
        stop = np.minimum(rows.max(axis=0) + margin + 1, shape)
        mask = np.zeros(stop - start, bool, order="F")
        mask[tuple((rows - start).T)] = True
        return cls(tuple(map(slice, start.tolist(), stop.tolist())), mask)

    @property
    def corner(self) -> NDArray[np.intp]:
        return np.array([side.start for side in self.box])

    @property
    def voxels(self) -> NDArray[np.intp]:
        """One row of indices in the image for each voxel, in the order of `values`."""
        return np.argwhere(self.mask) + self.corner

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.mask))

    def values(self, image: NDArray[Any]) -> NDArray[Any]:
        return image[self.box][self.mask]

    def indices(self, shape: tuple[int, ...]) -> NDArray[np.int64]:
        """The voxels as they are counted, in Fortran order, in an image of this shape."""
        return np.sort(np.ravel_multi_index(tuple(self.voxels.T), shape, order="F"))

    def local(self, voxel: ArrayLike) -> Voxel:
        """A voxel of the image as indices into `mask`."""
        return tuple(np.subtract(voxel, self.corner).tolist())

    def holds(self, voxel: ArrayLike) -> bool:
        place = self.local(voxel)
        return all(0 <= at < length for at, length in zip(place, self.mask.shape, strict=True)) and self.mask[place]


def depths(mask: Mask, voxel_mm: Doubles) -> Doubles:
    """Each voxel's distance from the nearest voxel outside the mask, which includes all beyond the array."""
    return morphology.depths(np.pad(mask, 1), voxel_mm)[1:-1, 1:-1, 1:-1]


def enclosure(mask: Mask) -> NDArray[np.uint8]:
    """How many of 26 rays from each voxel meet the mask. It is high in a hollow, even an open one."""
    return _core.spot_enclosure(mask.T).T


def compactness(mask: Mask) -> float:
    """The mask's volume over that of the ellipsoid with its second moments: 1 for an ellipsoid, less for all else."""
    places = np.argwhere(mask)
    moments = np.cov(places.T, ddof=0) + np.eye(3) / 12
    return len(places) / float(4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * moments)))


def lobe(mask: Mask, voxel: Voxel, voxel_mm: Doubles, neck: float) -> Mask:
    """The part of the mask that holds `voxel`, after cutting every neck thinner than `neck` times the lobe beside it.

    This is the watershed of the depth below the surface.
    """
    pieces = regions.components(mask)
    piece = pieces == pieces[voxel]
    depth = depths(piece, voxel_mm)
    # A shape that is one voxel deep throughout has no neck to speak of.
    if depth.max() < 1.5 * voxel_mm.max():
        return piece
    basins = Basins.of(filters.gaussian(depth, 0.6), piece)
    lobes = basins.summits(neck)[basins.labels]
    return lobes == lobes[voxel]
