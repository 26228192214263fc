"""From a scan to its regions: the order of the steps."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from petseg import features, lma, regions, remedies
from petseg._base.limits import MAX_PARCELS
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.bodies.mask import require_body
from petseg.features import Mask, Matrix, Voxels
from petseg.methods.clustering import preprocessing
from petseg.methods.clustering.preprocessing import Steps
from petseg.methods.kinds import Body, Clustering, Method, OnImage, Outcome, Task
from petseg.model.curves import Sums
from petseg.model.scan import Scan
from petseg.model.segmentation import Labels
from petseg.model.settings import Settings
from petseg.model.timing import Timing

T = TypeVar("T")

STAGES = {
    "body": ("drop_frames", "body"),
    "parcels": ("drop_frames", "body", "parcels"),
    "curves": ("drop_frames", "body", "denoise", "sigma", "time_sigma", "window", "strength"),
}
"""The stages that runs on one scan and mask can share, and the settings that each depends on."""
STAGES["scaled"] = (*STAGES["curves"], "scale")
STAGES["reduced"] = (*STAGES["scaled"], "reduce", "components", "seed")


class Memory:
    """The latest result of each stage, for a series of runs on one scan and mask."""

    def __init__(self, keep: bool = True) -> None:
        self._keep = keep
        self._latest: dict[str, tuple[list[Any], Any]] = {}

    def recall(self, name: str, settings: Settings, compute: Callable[[], T]) -> T:
        if not self._keep:
            return compute()
        key = [getattr(settings, setting) for setting in STAGES[name]]
        if name not in self._latest or self._latest[name][0] != key:
            self._latest.pop(name, None)
            self._latest[name] = key, compute()
        return self._latest[name][1]


def sharing_order(settings: Settings) -> list[str]:
    """A sort key under which runs that can share a stage follow each other."""
    return [repr(getattr(settings, name)) for name in (*STAGES["reduced"], "parcels")]


_FORGETFUL = Memory(keep=False)


def run(task: Task, method: Method, memory: Memory = _FORGETFUL) -> Outcome:
    """Segment a scan. The task's settings are those that `methods.resolve` gave for the method."""
    if isinstance(method, OnImage):
        return method.run(task)

    settings, scan = task.settings, _without_early_frames(task.scan, task.settings.drop_frames or 0)
    steps = preprocessing.steps(settings, scan)
    chosen: dict[str, Any] = {} if task.mask is None else {"body": "given"}
    found = memory.recall("body", settings, lambda: _find_body(scan, steps) if task.mask is None else task.mask)
    parcels = None
    if settings.parcels:
        parcels = memory.recall("parcels", settings, lambda: _parcellate(scan, found, settings))
        chosen["parcels"] = int(parcels.max())

    with stage("Reading the body's curves"):
        mask, raw, values = memory.recall("curves", settings, lambda: features.gather(scan, found, steps.denoiser))
        if not settings.tiles:
            values = memory.recall("scaled", settings, lambda: steps.scale(values, mask))
            values = memory.recall("reduced", settings, lambda: steps.reduce(values, mask))
    if "segments" in method.defaults:
        chosen["segments"] = _segments(task, method, len(values) // (settings.tiles or 1), chosen.get("parcels"))
    settings, body = replace(settings, **chosen), Body(values, mask, scan.grid.voxel_mm, parcels)

    with stage(f"Clustering {settings.parcels} parcels" if settings.parcels else "Clustering"):
        numbers = (_cluster_tiles if settings.tiles else _cluster)(body, method, settings, steps)
        if settings.min_size:
            numbers = remedies.split(features.paint(mask, numbers), settings.min_size).T[mask.T]
    labels, totals = _number_by_activity(numbers, Voxels(mask, raw, values))

    if method.exact and not settings.min_size and len(totals.labels) < (task.settings.segments or 0):
        warnings.warn(f"Only {len(totals.labels)} of the {settings.segments} segments hold any voxel.", stacklevel=3)
    return Outcome(labels, totals if scan is task.scan else None, chosen=chosen)


def _without_early_frames(scan: Scan, count: int) -> Scan:
    if count >= scan.n_frames:
        raise PetsegError(f"Cannot drop {count} frames: {scan.name} has {scan.n_frames}. Lower --drop-frames.")
    if not count:
        return scan
    timing = scan.timing and Timing(scan.timing.start[count:], scan.timing.duration[count:])
    later = {"n_frames": scan.n_frames - count, "timing": timing, "slice_times": None}
    return replace(scan, read=lambda: islice(scan.read(), count, None), **later)  # type: ignore[arg-type]


def _find_body(scan: Scan, steps: Steps) -> Mask:
    with stage("Finding the body"):
        return require_body(steps.body(scan), scan)


def _parcellate(scan: Scan, mask: Mask, settings: Settings) -> Labels:
    wanted = settings.parcels or 0
    hierarchy = lma.analyse(scan, mask, finest=wanted)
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
    litres = voxels * task.scan.grid.voxel_mm3 / 1e6
    return asked or min(method.counts(task.settings)[litres > 10], max(voxels // 10, 1), parcels or voxels)


def _cluster(body: Body, method: Clustering, settings: Settings, _: Steps) -> NDArray[np.uint32]:
    """Each voxel's cluster from 1, or 0 for none."""
    if settings.coordinates:
        placed = features.with_coordinates(body.features, body.mask, body.voxel_mm, settings.coordinates)
        body = body._replace(features=placed)
    return np.maximum(np.add(method.apply(body, settings), 1, dtype=np.int64), 0).astype(np.uint32)


def _cluster_tiles(body: Body, method: Clustering, settings: Settings, steps: Steps) -> NDArray[np.uint32]:
    """As `_cluster`, from curves that each tile scales and reduces for itself."""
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
