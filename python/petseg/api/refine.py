"""Finer segments from those that there are: by clustering some again, or by combining several results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from petseg import pvc, regions, remedies
from petseg._base import notes, runtime
from petseg._core import PetsegError
from petseg.api.result import Result
from petseg.api.segment import segment
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames
from petseg.methods.kinds import Clusterer
from petseg.model.editing import picking
from petseg.model.editing.columns import inherited
from petseg.model.edits import Region
from petseg.model.runs import Runs
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import MIN_PIECE, Settings
from petseg.qc.overview import Watcher

RECLUSTER_METHOD = "gmm"
RECLUSTER_SEGMENTS = 4


def recluster(
    scan: ScanSource,
    labels: LabelSource,
    chosen: Region | Iterable[Region],
    settings: Settings | None = None,
    *,
    method: str | Clusterer | None = None,
    frames: Frames | None = None,
    report: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Segment some regions again, together and apart from the rest of the body, which keeps its numbers and names.

    Args:
        scan: As for `segment`.
        labels: A path, an image, a Segmentation or a Result on any grid, or an array on the scan's.
        chosen: The regions' numbers, names or points. Their parts are numbered after the highest label.
        settings: This and the rest are as for `segment`, but the default is four segments by gmm.

    Example:
        >>> finer = petseg.recluster("rat_pet.nii.gz", result, 27, segments=3, min_size=10)
    """
    with notes.recorded() as heard:
        scan = load_scan(scan, frames=frames)
        before = load_labels(labels, scan.grid)
    numbers = sorted(picking.given(before, chosen))
    mask = np.isin(before.labels.T, numbers).T

    settings = replace(settings or Settings(), **options)
    if method is None:
        method = settings.method or RECLUSTER_METHOD
    if isinstance(method, str):
        settings = replace(settings, segments=settings.segments or RECLUSTER_SEGMENTS)
    correction = pvc.Options.from_settings(settings)  # of all regions, not of the parts alone
    with runtime.threads(threads):
        uncorrected: dict[str, Any] = dict.fromkeys(pvc.SETTINGS)
        again = segment(scan, settings, method=method, mask=mask, report=False, **uncorrected)
        parts, scan = again.segmentation, again.scan or scan
        # What the method leaves out stays in its old region.
        joined = np.where(parts.labels, parts.labels + np.uint32(max(before.sizes)), before.labels)
        record = parts.settings | {"method": "recluster", "using": parts.settings["method"], "regions": numbers}
        gone = set(numbers) - set(joined[mask].tolist())
        names = {label: name for label, name in before.names.items() if label not in gone}
        after = Segmentation(
            joined, scan.grid, names, before.colors, record, columns=inherited(before, Runs.of(joined))
        )
        return _measured(scan, after, report, [*heard, *again.warnings]).corrected(correction)


def combine(
    scan: ScanSource,
    results: Sequence[LabelSource],
    *,
    segments: int | None = None,
    min_size: int = MIN_PIECE,
    frames: Frames | None = None,
    report: bool = True,
) -> Result:
    """The connected pieces on which several segmentations agree, so that an organ that any of them found is kept.

    Args:
        scan: As for `segment`.
        results: Two or more paths, images, Segmentations or Results on any grid, or arrays on the scan's.
        segments: Join the pieces that most results put together, until at most so many regions are left.
        min_size: A piece with fewer voxels joins its neighbour.
        frames: The frame times, in place of those found.
        report: Whether `Result.save` writes one.

    Example:
        >>> both = petseg.combine(scan, [petseg.segment(scan, method=name) for name in ("gmm", "slic")])
    """
    settings = Settings(method="combined", segments=segments, min_size=min_size)
    if isinstance(results, str) or len(results) < 2:
        raise PetsegError("Combining takes two or more label images. Give them all.")
    scan = load_scan(scan, frames=frames, keep=False)
    with runtime.stage("Combining"), notes.recorded() as heard:
        labels = remedies.combine([load_labels(result, scan.grid).labels for result in results], min_size, segments)
    if not labels.any():
        raise PetsegError(f"No piece has {min_size} voxels. Lower --min-size.")
    return _measured(scan, Segmentation(labels, scan.grid, settings=settings.record()), report, heard)


def _measured(scan: Scan, segmentation: Segmentation, report: bool, heard: list[str]) -> Result:
    watcher = Watcher(scan) if report else None
    with runtime.stage("Measuring the curves"), notes.recorded() as measuring:
        curves = regions.curves(watcher.scan if watcher else scan, segmentation)
        overview = watcher.overview(segmentation.labels) if watcher else None
    return Result(segmentation, curves, scan.name, scan, overview=overview, warnings=notes.joined(heard, measuring))
