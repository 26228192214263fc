"""The steps of a clustering: gather the curves, make features of them, cluster those, and number the clusters."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg import features, lma, regions, remedies
from petseg._base.limits import MAX_PARCELS
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.features import Matrix, Voxels
from petseg.methods.clustering import preprocessing
from petseg.methods.clustering.preprocessing import Steps
from petseg.methods.kinds import Clustering, FeatureImage, Outcome, Task
from petseg.model.curves import Sums
from petseg.model.segmentation import Labels
from petseg.model.settings import Settings


def run(task: Task, method: Clustering) -> Outcome:
    """Cluster the body's voxels, or its parcels."""
    scan, settings, memory = task.used, task.settings, task.memory
    steps = preprocessing.steps(settings, scan)
    chosen: dict[str, Any] = {}
    parcels = None
    if settings.parcels:
        parcels = memory.recall("parcels", settings, lambda: _parcellate(task))
        chosen["parcels"] = int(parcels.max())

    with stage("Reading the body's curves"):
        mask, raw, values = memory.recall(
            "curves", settings, lambda: features.gather(scan, task.bodies.mask, steps.denoiser)
        )
        if not settings.tiles:
            values = memory.recall("scaled", settings, lambda: steps.scale(values, mask))
            values = memory.recall("reduced", settings, lambda: steps.reduce(values, mask))
    if "segments" in method.defaults:
        chosen["segments"] = _segments(task, method, len(values) // (settings.tiles or 1), chosen.get("parcels"))
    settings, body = replace(settings, **chosen), FeatureImage(values, mask, scan.grid.voxel_mm, parcels)

    with stage(f"Clustering {settings.parcels} parcels" if settings.parcels else "Clustering"):
        numbers = (_cluster_tiles if settings.tiles else _cluster)(body, method, settings, steps)
        if settings.min_size:
            numbers = remedies.split(features.paint(mask, numbers), settings.min_size).T[mask.T]
    labels, totals = _number_by_activity(numbers, Voxels(mask, raw, values))

    if method.exact and not settings.min_size and len(totals.labels) < (task.settings.segments or 0):
        warnings.warn(f"Only {len(totals.labels)} of the {settings.segments} segments hold any voxel.", stacklevel=2)
    return Outcome(labels, totals if scan is task.scan else None, chosen=chosen)


def _parcellate(task: Task) -> Labels:
    wanted = task.settings.parcels or 0
    hierarchy = lma.build(task.used, task.pooled, finest=wanted)
    if hierarchy.least > MAX_PARCELS:
        raise PetsegError(f"The mask has {hierarchy.least} separate pieces, too many for parcels. Give a smoother one.")
    return hierarchy.cut(min(max(wanted, hierarchy.least), hierarchy.most)).labels


def _segments(task: Task, method: Clustering, voxels: int, parcels: int | None) -> int:
    """The number asked for, or else the method's own for a body of this size: a rodent's or a person's."""
    asked = task.settings.segments
    if asked and asked > voxels:
        raise PetsegError(f"Cannot make {asked} segments of {voxels} voxels. Lower --segments, or widen the mask.")
    if asked and parcels and asked > parcels:
        raise PetsegError(f"Cannot make {asked} segments of {parcels} parcels. Lower --segments, or raise --parcels.")
    for_rodent, for_person = method.counts(task.settings)
    litres = voxels * task.scan.grid.voxel_mm3 / 1e6
    usual = for_person if litres > 10 else for_rodent
    return asked or min(usual, max(voxels // 10, 1), parcels or voxels)


def _cluster(body: FeatureImage, method: Clustering, settings: Settings, _: Steps) -> NDArray[np.uint32]:
    """Each voxel's cluster from 1, or 0 for none."""
    if settings.coordinates:
        placed = features.with_coordinates(body.features, body.mask, body.voxel_mm, settings.coordinates)
        body = body._replace(features=placed)
    return np.maximum(np.add(method.apply(body, settings), 1, dtype=np.int64), 0).astype(np.uint32)


def _cluster_tiles(body: FeatureImage, method: Clustering, settings: Settings, steps: Steps) -> NDArray[np.uint32]:
    """Scale, reduce and cluster each tile on its own, and join the clusters across the seams."""
    numbers, tile_of = np.zeros(len(body.features), np.uint32), [0]
    for tile, rows in enumerate(remedies.tiles(body.mask, body.voxel_mm, settings.tiles or 1)):
        mask = features.paint(body.mask, np.bincount(rows, minlength=len(numbers)) > 0)
        values: Matrix = steps.reduce(steps.scale(body.features.T.take(rows, axis=1).T, mask), mask)
        found = _cluster(body._replace(features=values, mask=mask), method, settings, steps)
        numbers[rows] = np.where(found, found + len(tile_of) - 1, 0)
        tile_of += [tile] * int(found.max())
    return remedies.stitch(features.paint(body.mask, numbers), np.array(tile_of)).T[body.mask.T]


def _number_by_activity(numbers: NDArray[np.uint32], voxels: Voxels) -> tuple[Labels, Sums]:
    """The label image, numbered from 1 for the faintest cluster, and its regions' sums."""
    if not numbers.any():
        raise PetsegError("The method left no voxel in any segment. Loosen its parameters, or choose another.")
    found = regions.sums(voxels.raw.T, numbers)
    ranks = np.zeros(found.labels[-1] + 1, np.uint32)
    ranks[list(found.labels)], totals = found.pooled(np.array(found.labels))
    return features.paint(voxels.mask, ranks[numbers]), totals
