"""The part of a scan around a blood pool, held in memory."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box, Doubles
from petseg.features import Mask
from petseg.filters import block_means
from petseg.model.scan import Scan, Volume
from petseg.qc import checks

__all__ = ["Excerpt"]

_THUMBNAIL_VOXELS = 60_000


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The frames in a box, and small copies of a wider one, which show motion and scatter.

    Attributes:
        scan: The box alone, on a grid of its own.
        box: Where it lies in the whole scan.
        frames: Its values, shape (x, y, z, frames).
        thumbnails: Block means of the wider box, shape (frames, x, y, z).
        wide: That box.
        step: The voxels in a block along each axis.
        failed: The frames that are empty, or nearly so, after the tracer has arrived.
    """

    scan: Scan
    box: Box
    frames: Volume
    thumbnails: Volume
    wide: Box
    step: NDArray[np.int64]
    failed: NDArray[np.bool_]

    @classmethod
    def read(cls, scan: Scan, box: Box, wide: Box, fwhm_voxels: Doubles) -> "Excerpt":
        """In one pass over the frames. The `wide` box holds the other."""
        lengths = [side.stop - side.start for side in wide]
        steps = np.maximum(0.7 * fwhm_voxels, np.cbrt(np.prod(lengths) / _THUMBNAIL_VOXELS)).round().clip(1).astype(int)
        inner = tuple(
            slice(side.start - outer.start, side.stop - outer.start) for side, outer in zip(box, wide, strict=True)
        )
        frames = np.empty((*(side.stop - side.start for side in box), scan.n_frames), np.float32, order="F")
        small = np.empty((scan.n_frames, *-(-np.array(lengths) // steps)), np.float32)
        for index, values in enumerate(scan.parts(wide)):
            frames[..., index] = values[inner]
            small[index] = block_means(values, steps)

        part = Scan.from_array(frames, timing=scan.timing, units=scan.units)
        part = replace(part, grid=scan.grid.cropped(box), metadata=scan.metadata)
        empty, faint = checks.failed_frames(small)
        return cls(part, box, frames, small, wide, steps, faint | (empty & (np.cumsum(~empty) > 0)))

    @property
    def block_mm(self) -> Doubles:
        return self.scan.grid.voxel_mm * self.step

    def shrunk(self, mask: Mask) -> Mask:
        """The thumbnails' blocks that a `mask` of the wider box fills for the most part."""
        return block_means(mask, self.step) > 0.5

    def bridged(self) -> Volume:
        """The frames without NaN, and with the last sound frame in the place of each failed one."""
        sound = np.maximum.accumulate(np.arange(len(self.failed)) * ~self.failed)
        if not self.failed.any() and np.isfinite(self.frames.sum(axis=3)).all():
            return self.frames
        return np.nan_to_num(self.frames.T[sound].T, copy=False, posinf=0, neginf=0)
