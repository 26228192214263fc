"""The regions that the default method keeps whole: the organs, their parts and the hot spots."""

from typing import NamedTuple

import numpy as np

from petseg import organs, spots
from petseg._base.runtime import stage
from petseg.bodies import Bodies
from petseg.features import bounding_box
from petseg.model.segmentation import Segmentation
from petseg.organs import Pose, parts
from petseg.organs.names import NUMBERS_PER_SUBJECT


class Zones(NamedTuple):
    """Labels that no region may cross, if there are any, and how each subject lies, where that was found."""

    labels: Segmentation | None
    poses: dict[int, Pose]


def find(bodies: Bodies) -> Zones:
    """The organs under their fixed numbers, and after those the hot spots."""
    with stage("Finding the organs"):
        whole = parts.add(bodies, organs.find(bodies))
    hot = spots.label(bodies, whole)
    reserved = NUMBERS_PER_SUBJECT * bodies.count if whole.found else 0
    box = bounding_box(bodies.mask)
    in_spot = hot[box] > 0
    spot_names = {reserved + spot: f"hot_spot_{spot}" for spot in range(1, int(hot[box].max()) + 1)}
    # The organs' image is written in place, since one of this size may take a quarter of a gigabyte.
    labels = whole.labels
    labels[box][in_spot] = hot[box][in_spot] + np.uint32(reserved)

    found = whole.found
    names = {label: organ.name for label, organ in found.items()} | spot_names
    colors = {label: organ.color for label, organ in found.items()}
    columns = {
        "organ": {label: organ.organ for label, organ in found.items()},
        "evidence": {label: str(organ.evidence) for label, organ in found.items()},
    }
    return Zones(Segmentation(labels, bodies.grid, names, colors, columns=columns) if names else None, whole.poses)
