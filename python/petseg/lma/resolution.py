"""How sharp an image is, and the grid that this calls for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core, filters
from petseg.bodies import blocks
from petseg.features import Mask, bounding_box
from petseg.model.scan import Volume

_MOST_CELLS = 10_000_000
"""In the body. It bounds time and memory; a person at 2 mm has 9 million."""

_SIGMA = (0.45, 1.5)
"""In cells. A sharper image is limited by its voxels, and a smoother one needs fewer."""

_HOTTEST = 100
"""What is this many times as bright as the body, such as an injection site, is drawn sharper than the rest."""


class WorkingGrid(NamedTuple):
    """Cells of whole voxels, each about half as wide as the image's blur.

    Attributes:
        cells: For each of x, y and z, the cell of each voxel.
        voxels_per_cell: But for those at the edges.
        sigma: The blur's standard deviation along each axis, in cells.
    """

    cells: list[list[int]]
    voxels_per_cell: int
    sigma: list[float]

    @property
    def fwhm(self) -> NDArray[np.float64]:
        return np.divide(self.sigma, filters.SIGMA_PER_FWHM)


def working_grid(mean: Volume, body: Mask, voxel_mm: NDArray[np.float64], least_cells: int) -> WorkingGrid:
    sigma, voxels = blur_mm(mean, body, voxel_mm) / voxel_mm, np.count_nonzero(body)
    sizes = np.ceil(np.maximum(sigma / _SIGMA[1], 1)).astype(int)
    if voxels / sizes.prod() < max(4 * least_cells, 4000):
        sizes[:] = 1
    while voxels / sizes.prod() > _MOST_CELLS:
        sizes[np.argmin(sizes * voxel_mm)] += 1
    cells = [_cells(mean, axis, size) for axis, size in enumerate(sizes)]
    if sizes.max() > 1:
        # The mean over a cell blurs too, so look again at what the analysis will see.
        pooled, inside = (blocks.sums(image, [*map(np.array, cells)]) for image in (mean, body))
        sigma = blur_mm(pooled, inside > 0, voxel_mm * sizes) / (voxel_mm * sizes)
    return WorkingGrid(cells, int(sizes.prod()), np.clip(sigma, *_SIGMA).tolist())


def _cells(mean: Volume, axis: int, size: int) -> list[int]:
    """Each voxel's cell along an axis, shifted so that the image changes between cells and not inside them."""
    length, shift = mean.shape[axis], 0
    if size > 1 and length > size:
        # Every third line along the axis is enough to tell.
        steps = np.diff(np.moveaxis(mean, axis, 0)[:, ::3, ::3], axis=0)
        changes = np.einsum("abc,abc->a", steps, steps)
        shift = size - 1 - int(np.argmax([changes[first::size].sum() for first in range(size)]))
    return ((np.arange(length) + shift) // size).tolist()


def blur_mm(mean: Volume, body: Mask, voxel_mm: NDArray[np.float64]) -> float:
    """The standard deviation of the Gaussian blur that the sharpest of the strong edges show; 0 if there are none."""
    smooth = filters.gaussian(mean, 1)
    values = abs(smooth.T[body.T])
    hottest = _HOTTEST * float(np.median(values[:: 1 + len(values) // 100_000])) or np.inf
    floor = float(np.minimum(values, hottest).mean(dtype=np.float64))
    if (hot := smooth > hottest).any():
        near = bounding_box(hot, 6)
        body = body.copy("F")
        body[near] &= filters.gaussian(hot[near], 2) < 0.001
    widths = []
    for axis in range(3):
        strength, variance = _core.lma_edges(smooth.T, body.T, 2 - axis, floor).T
        if len(strength):
            sharp = np.quantile(variance[strength >= np.quantile(strength, 0.98)], 0.25)
            widths.append(np.sqrt(max(sharp - 1, 0)) * voxel_mm[axis])
    # Edges are met at a slant, and so look a little wider than they are.
    return 0.93 * float(np.median(widths or [0]))
