"""Morphological active contours (Márquez-Neila et al. 2014) confined to a mask.

scikit-image's versions take no mask and only one channel, and smooth with 18 general erosions in each step. Here a
volume is padded and flattened, so that all the neighbours in one direction are a shifted slice of the array.
"""

from functools import reduce
from itertools import product
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from petseg.features import Mask, Matrix
from petseg.model.scan import Volume
from petseg.model.segmentation import Labels

Flags = NDArray[np.bool_]

# The 13 lines through a voxel and its neighbours, and the nine planes through it, each as the indices of four lines.
_LINES = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
_PLANES = [np.flatnonzero(_LINES @ normal == 0) for normal in _LINES if np.count_nonzero(normal) < 3]


class _Lattice:
    """Converts between a mask's volumes and padded flat arrays, and shifts those arrays."""

    def __init__(self, mask: Mask) -> None:
        x, y, _ = self.shape = tuple(length + 2 for length in mask.shape)
        self.strides = np.array([1, x, x * y])
        self.reach = int(self.strides.sum())
        self.inside = self.flat(mask)

    def flat(self, volume: NDArray) -> NDArray:
        return np.pad(volume.T, 1).ravel()

    def volume(self, flat: NDArray) -> NDArray:
        return np.asfortranarray(flat.reshape(self.shape, order="F")[1:-1, 1:-1, 1:-1])

    def pairs(self, flat: NDArray, offsets: NDArray) -> list[tuple[NDArray, NDArray]]:
        """For each offset, every voxel's neighbours ahead and behind."""
        wide, count = np.pad(flat, self.reach), len(flat)
        return [(wide[self.reach + step :][:count], wide[self.reach - step :][:count]) for step in offsets]

    def smooth(self, phase: Flags, step: int) -> Flags:
        """One step of mean-curvature flow: erode and dilate, in alternating order so that neither phase is favoured."""
        for shrink in (step % 2 == 1, step % 2 == 0):
            phase = self._flat_part(phase) if shrink else ~self._flat_part(~phase) & self.inside
        return phase

    def _flat_part(self, phase: Flags) -> Flags:
        """Keep the voxels that lie in a whole 3x3 plane of the phase. Voxels outside the mask count as the phase."""
        lines = [ahead & behind for ahead, behind in self.pairs(phase | ~self.inside, _LINES @ self.strides)]
        return phase & self.inside & reduce(or_, (reduce(and_, (lines[i] for i in plane)) for plane in _PLANES))


def chan_vese(values: Matrix, mask: Mask, start: Flags, iterations: int) -> Flags:
    """Active contours without edges (Chan-Vese): each border voxel joins the phase whose mean is nearer to it.

    `values`, `start` and the result have a row for each voxel of `mask`.
    """
    lattice = _Lattice(mask)
    places, total = np.flatnonzero(lattice.inside), values.sum(axis=0, dtype=np.float64)
    phase = np.zeros_like(lattice.inside)
    phase[places] = start
    for step in range(iterations):
        chosen = phase[places]
        if not 0 < (count := np.count_nonzero(chosen)) < len(chosen):
            break
        within = np.einsum("v,vf->f", chosen.astype(np.float32), values).astype(np.float64)
        first, second = within / count, (total - within) / (len(chosen) - count)
        moving = reduce(or_, (ahead ^ behind for ahead, behind in lattice.pairs(phase, lattice.strides)))
        border = np.flatnonzero(moving[places])
        phase[places[border]] = np.einsum("vf,f->v", values[border] - (first + second) / 2, first - second) > 0
        phase = lattice.smooth(phase, step)
    return phase[places]


def geodesic(speed: Volume, mask: Mask, cores: Labels, threshold: float) -> Labels:
    """Geodesic active contours: inflate `cores` where `speed` exceeds `threshold`, and pull them to minima of `speed`.

    Contours that meet stop each other. Voxels that no contour reaches stay 0.
    """
    lattice = _Lattice(mask)
    slopes = [(ahead - behind) for ahead, behind in lattice.pairs(np.pad(speed.T, 1, "edge").ravel(), lattice.strides)]
    around = np.concatenate([_LINES, -_LINES])
    around = around[np.argsort(np.count_nonzero(around, axis=1), kind="stable")] @ lattice.strides
    free, labels = lattice.flat(mask & (speed > threshold)), lattice.flat(cores)
    phase = seeds = labels > 0
    for step in range(max(mask.shape)):
        grown = phase
        for stride in lattice.strides:
            ((ahead, behind),) = lattice.pairs(grown, stride[None])
            grown = grown | ahead | behind
        phase = phase | (grown & free)
        normals = (ahead - behind for ahead, behind in lattice.pairs(phase.view(np.int8), lattice.strides))
        pull = sum(slope * normal for slope, normal in zip(slopes, normals, strict=True))
        phase = lattice.smooth((pull > 0) | (phase & (pull == 0)), step) | seeds
        new = np.flatnonzero(phase & (labels == 0))
        near = labels[new[:, None] + around]
        if not near.any():
            break
        labels[new] = near[np.arange(len(new)), (near > 0).argmax(axis=1)]
    return lattice.volume(labels * phase)
