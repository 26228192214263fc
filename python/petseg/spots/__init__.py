"""Hot spots: finding them, outlining them, and measuring them as lesions. docs/lesions.md explains the method."""

import math

import numpy as np
from numpy.typing import NDArray

from petseg import _core, features
from petseg._base.arrays import Doubles, Floats
from petseg._base.runtime import stage
from petseg.bodies import Bodies
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.found import Organs
from petseg.spots.foci import Search, Spot
from petseg.spots.parameters import PARAMETERS, Parameters
from petseg.spots.relief import Relief
from petseg.spots.shapes import Patch

__all__ = ["label"]


def label(
    bodies: Bodies, organs: Organs, most: int = 12, parameters: Parameters = PARAMETERS
) -> NDArray[np.unsignedinteger]:
    """A label image of at most `most` hot spots in each subject, numbered from 1.

    It needs no units. A spot may lie in the liver, spleen, lungs or brain, but not in the heart, kidneys or bladder,
    and it is never an organ itself. In a dynamic scan, later phases weigh more, because a tracer that is trapped or
    bound shows best once the blood has cleared. A scan of perfusion, such as one of water, evens out instead. It is
    searched just after the first pass, and its liver also during that.
    """
    labels = np.zeros(bodies.grid.shape, np.min_scalar_type(most * bodies.count), order="F")
    with stage("Finding the hot spots"):
        weights, arterial_weights = _phase_weights(bodies, parameters)
        box = bodies.box
        body, subjects = np.asfortranarray(bodies.mask[box]), bodies.subjects[box]
        values = _weighted(bodies, weights)
        arterial = None if arterial_weights is None else features.paint(body, _weighted(bodies, arterial_weights))
        inside, owners = organs.cropped(box), subjects.T[body.T]

        count = 0
        for subject in range(1, bodies.count + 1):
            own = body if bodies.count == 1 else subjects == subject
            if not own.any() or (unit := float(values.mean(where=owners == subject, dtype=np.float64))) <= 0:
                continue
            pose, voxel_mm = organs.poses.get(subject), bodies.grid.voxel_mm
            relief = Relief.of(features.paint(body, values), own, voxel_mm, unit, pose=pose, parameters=parameters)
            early = [] if arterial is None else _in_liver(arterial, own, inside, subject, parameters)[: most // 2]
            late = [spot.patch for spot in _chosen(Search(relief, inside), most - len(early))]
            for patch in early + late:
                free = patch.mask & own[patch.box] & (labels[box][patch.box] == 0)
                if 2 * np.count_nonzero(free) > patch.size:  # a spot that shows in both images counts once
                    count += 1
                    labels[box][patch.box][free] = count
    return labels


def _phase_weights(bodies: Bodies, parameters: Parameters) -> tuple[Doubles, Doubles | None]:
    """Each phase's weight in the image that is searched and, for a scan of perfusion, in its arterial image."""
    counts = np.maximum(bodies.curves.sum(axis=1, dtype=np.float64), 0)
    elapsed = np.cumsum(counts) / counts.sum()
    if bodies.timing is None or len(counts) < 4 or bodies.timing.end[-1] > parameters.perfusion_s:
        return elapsed**2, None

    def within(window: tuple[float, float]) -> Doubles:
        """The share of each phase's counts that falls in a window."""
        edges = np.append(0, elapsed)
        return np.diff(np.clip(edges, *window)) / np.maximum(np.diff(edges), 1e-9)

    return within(parameters.tissue_window), within(parameters.arterial_window)


def _weighted(bodies: Bodies, weights: Doubles) -> Floats:
    values = np.empty(bodies.curves.shape[1], np.float32)
    _core.blend(list(zip(weights.tolist(), np.ascontiguousarray(bodies.curves), strict=True)), values)
    return values


def _in_liver(arterial: Volume, body: Mask, organs: Organs, subject: int, parameters: Parameters) -> list[Patch]:
    """The spots that fill before the liver does: arteries feed a tumour, and the slower portal vein the liver.

    Elsewhere this image shows mostly vessels, so only the liver is searched.
    """
    numbers = organs.numbers("liver", subject=subject)
    liver = np.isin(organs.labels, numbers) & body
    if not liver.any() or (unit := float(arterial.mean(where=body, dtype=np.float64))) <= 0:
        return []
    around = Patch.of(np.argwhere(liver), liver.shape, 8)
    box, pose = around.box, organs.poses.get(subject)
    relief = Relief.of(
        arterial[box], np.asfortranarray(body[box]), organs.grid.voxel_mm, unit, pose=pose, parameters=parameters
    )
    spots = Search(relief, organs.cropped(box)).everywhere(12, sites=numbers)
    return [
        Patch.of(spot.patch.voxels + around.corner, liver.shape)
        for spot in sorted(spots, key=lambda spot: -spot.significance)
        if spot.significance >= parameters.clear_significance and spot.patch.values(liver[box]).mean() > 0.5
    ]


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
