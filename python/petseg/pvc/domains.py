"""The unknowns of a correction, and how the blur mixes them.

The activity around a region matters as much as that inside it, and one value for all the unlabelled body would be
wrong nearly everywhere. So each region gets surroundings of its own: layers of the unlabelled voxels nearest to it,
be they tissue or air. Regions and layers are the domains, as Rousset calls them, each with one unknown level.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Box
from petseg.features import around, bounding_box
from petseg.filters import SIGMA_PER_FWHM
from petseg.model.segmentation import Labels, Segmentation

LAYERS = 2
"""Each is one FWHM deep. The first takes 99% of the region's spill; the second shields the first from the rest."""

SURROUNDINGS = 3.0
"""The sigma, in FWHM, over which scatter and the tails of the blur are taken to carry activity."""


@dataclass(frozen=True, eq=False)
class Domains:
    """A volume divided for correction.

    Attributes:
        shape: The grid's.
        box: The part of the grid that holds the domains, and all that their blur reaches.
        image: Of that box. 1 to `n_regions` are the regions in label order, and then come their layers.
            0 is too far away to matter.
        n_regions: How many regions have voxels.
        sigma: The blur along x, y and z, in voxels.
    """

    shape: tuple[int, int, int]
    box: Box
    image: Labels
    n_regions: int
    sigma: NDArray[np.float64]

    @classmethod
    def around(cls, segmentation: Segmentation, fwhm_voxels: NDArray[np.float64]) -> "Domains":
        whole, shape = segmentation.narrow_labels, segmentation.shape
        thickness, sigma = np.maximum(fwhm_voxels, 1), fwhm_voxels * SIGMA_PER_FWHM
        box = around(bounding_box(whole > 0), np.floor(LAYERS * thickness) + np.floor(4 * sigma + 0.5), shape)
        labels = np.asfortranarray(whole[box], np.uint32)
        image = np.zeros(labels.shape, np.uint32, order="F")
        _core.surround(labels.T, list(segmentation.sizes), thickness[::-1].tolist(), LAYERS, image.T)
        return cls(shape, box, image, len(segmentation.sizes), sigma)

    @property
    def count(self) -> int:
        """One more than the highest number that a domain can have."""
        return (LAYERS + 1) * self.n_regions + 1

    def inner(self, fraction: float) -> Labels:
        """The image with each region shrunk to the `fraction` of its voxels that keep most of its own activity."""
        if fraction == 1:
            return self.image
        samples = self.image.copy("F")
        _core.keep_inner(self.image.T, samples.T, self.count, self.n_regions, fraction, self._taps())
        return samples

    def spread(self, samples: Labels, *, twice: bool = False, scale: float = 1) -> NDArray[np.float64]:
        """Entry (i, j) is the mask of domain j, blurred once or `twice`, summed over the voxels where `samples` is i.

        The blur is `scale` times as wide as the image's.
        """
        taps = [np.convolve(taps, taps).tolist() if twice else taps for taps in self._taps(scale)]
        return _core.spread(self.image.T, samples.T, self.count, taps)

    def transfer(
        self, spread: NDArray[np.float64], known: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The transfer matrix of the `known` domains, and the sizes of their samples.

        What a domain gets from voxels of no known domain counts as coming from the outermost layer of its region.
        """
        sizes = spread.sum(axis=1)[known]
        transfer = spread[np.ix_(known, known)] / sizes[:, None]
        rows, owners = np.arange(len(known)), (known - 1) % self.n_regions
        outermost = np.zeros(self.n_regions, np.intp)
        np.maximum.at(outermost, owners, rows)
        transfer[rows, outermost[owners]] += 1 - transfer.sum(axis=1)
        return transfer, sizes

    def surroundings(self, known: NDArray[np.intp]) -> NDArray[np.float64]:
        """Row i is the share that each of the `known` domains has in the wide neighbourhood of domain i."""
        sigma = SURROUNDINGS * self.sigma / SIGMA_PER_FWHM
        step = np.maximum(sigma / 2, 1).astype(int)
        corner, stop = np.array([(side.start, side.stop) for side in self.box]).T
        sampled = self.image[tuple(map(slice, -corner % step, stop, step))]
        # The wide blur must be reflected at the scan's edges, and not at the box's.
        before = -(-corner // step)
        after = -(-np.array(self.shape) // step) - before - sampled.shape
        coarse = np.asfortranarray(np.pad(sampled, np.column_stack([before, after])))
        spread = replace(self, image=coarse, sigma=sigma / step).spread(coarse)[np.ix_(known, known)]
        # A domain too small for the coarse grid is its own neighbourhood.
        spread += 1e-9 * np.eye(len(known))
        return spread / spread.sum(axis=1, keepdims=True)

    def _taps(self, scale: float = 1) -> list[list[float]]:
        return [_core.gaussian_taps(scale * sigma) for sigma in self.sigma[::-1]]
