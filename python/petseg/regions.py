"""Measuring the regions of a label image."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.curves import Curves, Sums, is_covered
from petseg.model.label_map import as_labels, as_volume, components
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

__all__ = ["components", "curves", "mean_curves", "neighbours", "sums"]


def sums(frames: Iterable[ArrayLike], labels: ArrayLike) -> Sums:
    """All regions' sums in one pass over `frames`, each of which has the shape of `labels`."""
    image = as_labels(labels)
    regions = _core.Regions(image.ravel("F"))
    totals = []
    for frame in frames:
        if np.shape(frame) != image.shape:
            raise PetsegError(f"The image has shape {np.shape(frame)} but the labels {image.shape}. Resample them.")
        totals.append(regions.sums(np.asarray(frame, np.float32).ravel("F")))
    values, counts = zip(*totals, strict=True)
    return Sums(tuple(regions.labels), np.array(regions.sizes, np.int64), np.array(values), np.array(counts))


def curves(scan: Scan, segmentation: Segmentation, totals: Sums | None = None) -> Curves:
    """Each region's mean in each frame, leaving out voxels that hold NaN.

    `segmentation` is on the scan's grid. Where its `totals` are known already, the scan is not read.
    """
    if not scan.grid.matches(segmentation.grid):
        raise PetsegError("The labels are not on the scan's grid. Use petseg.tacs, which resamples them.")
    totals = totals or sums(scan.frames(borrow=True), segmentation.labels)
    means = mean_curves(totals, segmentation, scan.timing, scan.units)
    return replace(means, metadata=scan.metadata)


def mean_curves(totals: Sums, segmentation: Segmentation, timing: Timing | None, units: str | None) -> Curves:
    """The curves that go with the `totals` of a segmentation's regions. A frame that misses most of one is a gap."""
    covered = is_covered(totals.counts)
    names = tuple(map(segmentation.name, totals.labels))
    if lacking := [name for name, frames in zip(names, covered.T, strict=True) if not frames.all()]:
        warnings.warn(
            f"In some frames the scan holds mostly or only NaN in {listed(lacking)}. The curves have gaps there.",
            stacklevel=2,
        )
    means, counts = np.where(covered, totals.means, np.nan), totals.counts * covered
    volumes = totals.sizes.astype(np.float64) * segmentation.grid.voxel_mm3
    return Curves(means, totals.labels, names, volumes, timing, units, counts, segmentation.organs)


def neighbours(labels: ArrayLike) -> NDArray[np.int64]:
    """One row for each pair of regions that touch: the lower label, the higher, and the voxel faces they share."""
    return np.array(_core.neighbours(as_volume(labels).T), np.int64).reshape(-1, 3)
