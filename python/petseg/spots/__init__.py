"""Hot spots: finding them, outlining them, and measuring them as lesions. docs/lesions.md explains the method."""

import math
from dataclasses import replace

import numpy as np

from petseg import features
from petseg._base.runtime import stage
from petseg.bodies import Bodies
from petseg.model.grid import Grid
from petseg.model.segmentation import Labels
from petseg.organs.found import Organs
from petseg.spots.foci import Search, Spot
from petseg.spots.parameters import PARAMETERS, Parameters
from petseg.spots.relief import Relief

__all__ = ["label"]


def label(bodies: Bodies, organs: Organs, most: int = 12, parameters: Parameters = PARAMETERS) -> Labels:
    """A label image of at most `most` hot spots in each subject, numbered from 1 from the most distinct down.

    It needs no units. A spot may lie in the liver, spleen, lungs or brain, but not in the heart, kidneys or bladder,
    and it is never an organ itself. In a dynamic scan, later phases weigh more, because a tracer that is trapped or
    bound shows best once the blood has cleared.
    """
    labels = np.zeros(bodies.grid.shape, np.uint32, order="F")
    with stage("Finding the hot spots"):
        counts = np.maximum(bodies.curves.sum(axis=1, dtype=np.float64), 0)
        weights = (np.cumsum(counts) / counts.sum()) ** 2
        values = np.zeros(bodies.curves.shape[1], np.float32)
        for weight, phase in zip(weights.tolist(), bodies.curves, strict=True):
            values += weight * phase
        box = features.bounding_box(bodies.mask)
        body, subjects = np.asfortranarray(bodies.mask[box]), bodies.subjects[box]
        image = features.paint(body, values)
        inside = replace(
            organs, labels=np.asfortranarray(organs.labels[box]), grid=Grid(body.shape, bodies.grid.affine)
        )

        count = 0
        for subject in range(1, int(subjects.max()) + 1):
            own = subjects == subject
            if not own.any() or (unit := float(image.mean(where=own, dtype=np.float64))) <= 0:
                continue
            relief = Relief.of(
                image, own, bodies.grid.voxel_mm, unit, pose=organs.poses.get(subject), parameters=parameters
            )
            for spot in _chosen(Search(relief, inside), most):
                count += 1
                labels[box][spot.patch.box][spot.patch.mask & own[spot.patch.box]] = count
    return labels


def _chosen(search: Search, most: int) -> list[Spot]:
    """The foci that deserve a region: up to a third are the heaviest masses, and the rest distinct small ones."""
    relief, constants = search.relief, search.relief.parameters
    masses, small = [], []
    for spot in search.everywhere(3 * most):
        is_distinct = spot.significance >= constants.clear_significance
        if spot.patch.size * relief.voxel_grains > constants.broad_size:
            if search.is_hot_in_bulk(spot):
                masses.append(spot)
        elif is_distinct or spot.height > constants.wide_height * relief.unit:
            small.append(spot)
    masses.sort(key=lambda spot: -spot.height * spot.patch.size)
    small.sort(key=lambda spot: -spot.significance)
    kept = masses[: math.ceil(most / 3)]
    return sorted(kept + small[: most - len(kept)], key=lambda spot: -spot.significance)
