"""Local Means Analysis: from a scan to the hierarchy of its regions. docs/lma.md explains the method."""

import warnings

import numpy as np

from petseg import _core, regions
from petseg._base.runtime import stage
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.bodies import Bodies, read
from petseg.features import Mask, bounding_box
from petseg.lma import resolution
from petseg.model.hierarchy import Hierarchy
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation

_CELLS_PER_PARCEL = 80
_LEAST_PARCELS = 2000


def analyse(scan: Scan, mask: Mask | None = None, anatomy: Segmentation | None = None, finest: int = 0) -> Hierarchy:
    """Find a scan's parcels and the order in which they merge, in three passes over the frames.

    Args:
        scan: Dynamic or static. It needs no frame times.
        mask: The voxels to segment. Default: the body.
        anatomy: Labels on the scan's grid, whose borders no region crosses and whose names the regions take.
        finest: Make at least this many parcels, if there are that many voxels.

    Example:
        >>> hierarchy = analyse(petseg.phantom.make((32, 24, 64)).scan)
        >>> labels = hierarchy.cut(20).labels
    """
    return build(scan, read(scan, mask), anatomy, finest)


def build(scan: Scan, bodies: Bodies, anatomy: Segmentation | None = None, finest: int = 0) -> Hierarchy:
    """`analyse`, for a scan whose `bodies` have been read. One more pass over the frames measures the parcels."""
    mask, curves = bodies.mask, bodies.curves
    with stage("Finding the organs"):
        box = bounding_box(mask)
        inside = np.asfortranarray(mask[box])
        grid = resolution.working_grid(bodies.mean[box], inside, scan.grid.voxel_mm, finest)
        # Zone 0 is the air, so the body outside the anatomy's labels becomes zone 1.
        zones = bodies.subjects[box].astype(np.uint32) if anatomy is None else (anatomy.labels[box] + np.uint32(1)) * inside
        if anatomy is not None and zones.max() == 1:
            raise PetsegError("The anatomy's labels lie outside the body. Register them to the scan first.")
        cells = curves.shape[1] / grid.voxels_per_cell
        organs = _organs(cells / np.prod(grid.fwhm))
        count = max(int(cells / _CELLS_PER_PARCEL), _LEAST_PARCELS, 2 * finest)
        found, merges = _core.lma_tree(zones.T, curves, grid.cells[::-1], grid.sigma[::-1], count, organs)
        parcels = np.zeros(scan.grid.shape, np.uint32, order="F")
        parcels[box].T[inside.T] = found + 1

    with stage("Measuring the curves"):
        totals = regions.sums(scan.frames(), parcels)
    zone_of = np.zeros(len(totals.sizes), np.uint32)
    zone_of[found] = 0 if anatomy is None else zones.T[inside.T] - 1
    # Each piece of the anatomy takes a region before any is divided by its kinetics.
    pieces = len(zone_of) - len(merges)
    default = min(max(pieces, organs) if anatomy is None else pieces + organs, len(zone_of))
    names = {} if anatomy is None else {zone: anatomy.name(zone) for zone in np.unique(zone_of).tolist() if zone}
    if anatomy is not None and (lost := [anatomy.name(label) for label in anatomy.sizes if label not in names]):
        warnings.warn(f"Outside the body or the mask, and so in no region: {listed(lost)}.", stacklevel=2)
    return Hierarchy.of(parcels, merges, totals, default, zone_of, names)


def _organs(elements: float) -> int:
    """How many regions a body of this many resolution elements shows: 100 for a rodent, 150 for a person."""
    return round(float(np.interp(np.sqrt(elements), (0, 90, 180, 210), (1, 100, 100, 150))))
