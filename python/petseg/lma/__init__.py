"""Local Means Analysis: from a scan to the hierarchy of its regions. docs/lma.md explains the method."""

from collections.abc import Callable
from functools import partial

import numpy as np

from petseg import regions
from petseg._base.runtime import stage
from petseg.bodies import Bodies, read
from petseg.features import Mask
from petseg.lma import parcels, tree
from petseg.lma.parameters import FITTED, Parameters
from petseg.lma.zones import divide
from petseg.model.hierarchy import Hierarchy
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation

__all__ = ["Parameters", "analyse", "build"]


def analyse(scan: Scan, mask: Mask | None = None, anatomy: Segmentation | None = None, finest: int = 0) -> Hierarchy:
    """Find a scan's parcels and the order in which they merge.

    Args:
        scan: Dynamic or static. It needs no frame times.
        mask: The voxels to segment. Default: the body.
        anatomy: Labels on the scan's grid. At the default level each is one region, with its number and name.
        finest: Make at least this many parcels, if there are that many voxels.

    Example:
        >>> hierarchy = analyse(petseg.phantom.make((32, 24, 64)).scan)
        >>> labels = hierarchy.cut(20).labels
    """
    return build(scan, read(scan, mask), anatomy, finest)


def build(
    scan: Scan,
    bodies: Bodies,
    zones: Segmentation | None = None,
    finest: int = 0,
    parameters: Parameters = FITTED,
    *,
    draft: Callable[[], parcels.Draft] | None = None,
) -> Hierarchy:
    """`analyse`, for a scan whose `bodies` have been read.

    `zones` are the organs that were found, or the user's anatomy. Each keeps its number, name, colour and cells.
    `draft` gives the `parcels.draft` of these arguments, where that has been begun already.
    """
    with stage("Dividing the body into regions"):
        compartments = divide(bodies, zones)
        draft = draft or partial(parcels.draft, bodies, finest, parameters)
        found = parcels.split(draft(), bodies, compartments.runs)
        legend = compartments.legend
        whole_of = np.array([legend.wholes.get(zone, 0) for zone in compartments.zones.tolist()], np.uint32)
        subjects, labels, wholes = (
            values[found.compartments] for values in (compartments.subjects, compartments.zones, whole_of)
        )
        merges, default = tree.grow(found, subjects, labels, wholes, parameters.organs(len(bodies.curves)), parameters)
    with stage("Measuring the parcels"):
        totals = regions.sums(bodies.voxel_frames(scan), found.of_voxels + 1)
    return Hierarchy(found.runs, scan.grid.shape, merges, totals, default, labels, subjects, legend)
