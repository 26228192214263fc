"""The part of a scan around a blood pool, held in memory."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.arrays import Box, Doubles
from petseg.bodies import blocks
from petseg.features import Mask
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume
from petseg.qc import checks

__all__ = ["Excerpt", "around", "cropped"]

_THUMBNAIL_VOXELS = 60_000


def around(box: Box, reach: ArrayLike, shape: tuple[int, ...]) -> Box:
    """The `box` widened by `reach` voxels along each axis, as far as `shape` allows."""
    sides = zip(box, np.ceil(reach).astype(int).tolist(), shape, strict=True)
    return tuple(slice(max(side.start - far, 0), min(side.stop + far, length)) for side, far, length in sides)


def cropped(grid: Grid, box: Box) -> Grid:
    """The grid of the voxels in `box`."""
    affine = grid.affine.copy()
    affine[:, 3] = affine @ [*(side.start for side in box), 1]
    x, y, z = (side.stop - side.start for side in box)
    return Grid((x, y, z), affine, grid.oriented)


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The frames in a box, and small copies of a wider one, which show motion and scatter.

    Attributes:
        scan: The box alone, on a grid of its own.
        box: Where it lies in the whole scan.
        frames: Its values, shape (x, y, z, frames).
        thumbnails: Block means of the wider box, shape (frames, x, y, z).
        wide: That box.
        blocks: For each of its axes, the block of each voxel.
        failed: The frames that are empty, or nearly so, after the tracer has arrived.
    """

    scan: Scan
    box: Box
    frames: Volume
    thumbnails: Volume
    wide: Box
    blocks: list[list[int]]
    failed: NDArray[np.bool_]

    @classmethod
    def read(cls, scan: Scan, box: Box, wide: Box, fwhm_voxels: Doubles) -> "Excerpt":
        """In one pass over the frames."""
        lengths = [side.stop - side.start for side in wide]
        steps = np.maximum(0.7 * fwhm_voxels, np.cbrt(np.prod(lengths) / _THUMBNAIL_VOXELS)).round().clip(1).astype(int)
        numbers = [(np.arange(length) // step).tolist() for length, step in zip(lengths, steps, strict=True)]
        sizes = blocks.sums(np.ones(lengths, np.float32), numbers)
        frames = np.empty((*(side.stop - side.start for side in box), scan.n_frames), np.float32, order="F")
        small = np.empty((scan.n_frames, *sizes.shape), np.float32)
        for index, frame in enumerate(scan.frames()):
            frames[..., index] = frame[box]
            small[index] = blocks.sums(np.nan_to_num(frame[wide], posinf=0, neginf=0).T, numbers[::-1]).T / sizes

        part = Scan.from_array(frames, timing=scan.timing, units=scan.units)
        part = replace(part, grid=cropped(scan.grid, box), metadata=scan.metadata)
        empty, faint = checks.failed_frames(small)
        return cls(part, box, frames, small, wide, numbers, faint | (empty & (np.cumsum(~empty) > 0)))

    @property
    def block_mm(self) -> Doubles:
        return self.scan.grid.voxel_mm * [numbers.count(0) for numbers in self.blocks]

    def shrunk(self, mask: Mask) -> Mask:
        """The thumbnails' blocks that a `mask` of the wider box fills for the most part."""
        return blocks.sums(np.where(mask, 1.0, -1.0), self.blocks) > 0

    def bridged(self) -> Volume:
        """The frames without NaN, and with the last sound frame in the place of each failed one."""
        sound = np.maximum.accumulate(np.arange(len(self.failed)) * ~self.failed)
        return np.nan_to_num(self.frames[..., sound], copy=False, posinf=0, neginf=0)
