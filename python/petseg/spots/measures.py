"""The figures that are reported of a lesion."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Floats
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.model.scan import Volume
from petseg.spots import solids
from petseg.spots.shapes import Voxel

__all__ = ["Measures", "Samples", "voxels_of"]

Indices = NDArray[np.int64]
"""Voxels, counted in Fortran order."""


@dataclass(frozen=True)
class Measures:
    """One lesion's figures, in the units of the image. Voxels that hold NaN count only in the volume.

    Attributes:
        max: The highest voxel.
        peak: The highest mean of a 1 mL sphere whose centre lies in the lesion.
        mean: Of its voxels.
        volume_ml: The metabolic volume.
        voxel: Where the highest voxel is.
        centre_mm: The centroid in the world (RAS).
    """

    max: float
    peak: float
    mean: float
    volume_ml: float
    voxel: Voxel
    centre_mm: tuple[float, ...]

    @property
    def radius_mm(self) -> float:
        """That of a sphere of its volume."""
        return float(np.cbrt(3000 * self.volume_ml / (4 * np.pi)))

    @property
    def total(self) -> float:
        """Mean x volume: in SUV, the total lesion glycolysis (TLG) in grams."""
        return self.mean * self.volume_ml


@dataclass(frozen=True, eq=False)
class Samples:
    """The image at every voxel that is or was in a lesion, so that edited lesions are measured without the scan.

    Attributes:
        voxels: Rising.
        values: The image there.
        peaks: The highest mean of a 1 mL sphere whose centre lies there.
    """

    voxels: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    values: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    peaks: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    def including(self, regions: list[Indices], image: Callable[[], Volume], grid: Grid) -> "Samples":
        """These samples and those of `regions`, which do not overlap. `image` is called only if a voxel is new."""
        new = [voxels for region in regions if len(voxels := region[~np.isin(region, self.voxels)])]
        if not new:
            return self
        volume = image()
        rows = [np.transpose(np.unravel_index(voxels, grid.shape, order="F")) for voxels in new]
        voxels = np.concatenate([self.voxels, *new])
        values = np.concatenate([self.values, *(volume[tuple(places.T)] for places in rows)])
        peaks = np.concatenate([self.peaks, *(solids.peaks(volume, places, grid.voxel_mm) for places in rows)])
        order = np.argsort(voxels)
        return Samples(voxels[order], values[order], peaks[order])

    def measure(self, region: Indices, grid: Grid) -> Measures:
        rows = np.searchsorted(self.voxels, region)
        values, places = self.values[rows], np.transpose(np.unravel_index(region, grid.shape, order="F"))
        known = np.isfinite(values)
        highest = int(np.argmax(np.where(known, values, -np.inf)))
        return Measures(
            max=float(values[highest]),
            peak=float(self.peaks[rows].max()),
            mean=float(values[known].mean(dtype=np.float64)) if known.any() else np.nan,
            volume_ml=len(region) * grid.voxel_mm3 / 1000,
            voxel=tuple(places[highest].tolist()),
            centre_mm=tuple((grid.affine @ (*places.mean(axis=0), 1))[:3].tolist()),
        )


def voxels_of(runs: Runs) -> dict[int, Indices]:
    """The voxels of each region."""
    inside = runs.values > 0
    lengths, ends = runs.lengths[inside].astype(np.int64), runs.ends[inside]
    voxels = np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
    by_label = voxels[np.argsort(np.repeat(runs.values[inside], lengths), kind="stable")]
    return dict(zip(runs.sizes, np.split(by_label, np.cumsum([*runs.sizes.values()], dtype=int))[:-1], strict=True))
