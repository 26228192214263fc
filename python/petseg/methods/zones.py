"""The regions that the default method keeps whole: the organs, their parts and the hot spots."""

from typing import NamedTuple

import numpy as np

from petseg import organs, spots
from petseg._base.runtime import stage
from petseg.bodies import Bodies
from petseg.model.segmentation import Segmentation
from petseg.organs import Organs, Pose, parts
from petseg.organs.names import NUMBERS_PER_SUBJECT

_AIR_MM = 30
"""The organs are sought in a box with this much air around the bodies, which is far smaller than most scans."""


class Zones(NamedTuple):
    """Labels that no region may cross, if there are any, and how each subject lies, where that was found."""

    labels: Segmentation | None
    poses: dict[int, Pose]


def find(bodies: Bodies) -> Zones:
    """The organs under their fixed numbers, and after those the hot spots."""
    whole, tight = _organs(bodies), bodies.cropped(0)
    in_spots = spots.label(tight, whole).T[tight.mask.T]
    reserved = NUMBERS_PER_SUBJECT * bodies.count if whole.found else 0
    spot_names = {reserved + spot: f"hot_spot_{spot}" for spot in range(1, int(in_spots.max()) + 1)}
    labels = np.where(in_spots > 0, in_spots + np.uint32(reserved), whole.labels.T[tight.mask.T])

    found = whole.found
    names = {label: organ.name for label, organ in found.items()} | spot_names
    colors = {label: organ.color for label, organ in found.items()}
    columns = {
        "organ": {label: organ.organ for label, organ in found.items()},
        "evidence": {label: str(organ.evidence) for label, organ in found.items()},
    }
    if not names:
        return Zones(None, whole.poses)
    runs = bodies.runs.filled(labels)
    return Zones(Segmentation(None, bodies.grid, names, colors, columns=columns, runs=runs), whole.poses)


def _organs(bodies: Bodies) -> Organs:
    """The organs and their parts, in the bodies' box."""
    with stage("Finding the organs"):
        near = bodies.cropped(_AIR_MM)
        return parts.add(near, organs.find(near)).cropped(near.box)
