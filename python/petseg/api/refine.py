"""Finer segments from those that there are: by clustering some again, or by combining several results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from petseg import pvc, regions, remedies
from petseg._base import notes, runtime
from petseg._core import PetsegError
from petseg.api.arguments import fit_options, load_blood_input
from petseg.api.model_settings import model_settings, without_model
from petseg.api.result import Result
from petseg.api.segment import quantify, segment
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.blood import BloodSource
from petseg.io.text.timing_files import Frames
from petseg.kinetics.problem import check_frames
from petseg.methods.kinds import Clusterer
from petseg.model.editing import picking
from petseg.model.editing.columns import inherited
from petseg.model.edits import Region
from petseg.model.runs import Runs
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import MIN_PIECE, Settings, SettingsError
from petseg.prepare.suv import SuvOptions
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
    blood: BloodSource | None = None,
    subject: int | None = None,
    weight: float | None = None,
    dose: float | None = None,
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
    settings = (settings or Settings()).updated(**options)
    if settings.organs:
        raise SettingsError("The parts of a region keep its organ, so no organs are searched for. Leave --organs out.")
    with notes.recorded() as heard:
        blood_input = load_blood_input(settings, blood, None, None, subject)
        scan = SuvOptions(settings.suv, weight, dose).apply(load_scan(scan, frames=frames))
        before = load_labels(labels, scan.grid)
    if fitting := fit_options(settings):
        check_frames(fitting, scan)
    numbers = sorted(picking.given(before, chosen))
    mask = np.isin(before.labels.T, numbers).T

    if method is None:
        method = settings.method or RECLUSTER_METHOD
    if isinstance(method, str):
        settings = replace(settings, method=method, segments=settings.segments or RECLUSTER_SEGMENTS)
    # The correction and the model are for all regions, not for the parts alone.
    pvc.Options.from_settings(settings)
    dividing = replace(without_model(settings), fwhm=None, pvc=None, inner_percent=None)
    dividing = replace(dividing, organs=False) if method == "lma" else dividing
    with runtime.threads(threads):
        again = segment(scan, dividing, method=method, mask=mask, report=False)
        parts, scan = again.segmentation, again.scan or scan
        # What the method leaves out stays in its old region.
        joined = np.where(parts.labels, parts.labels + np.uint32(max(before.sizes)), before.labels)
        record = parts.settings | {"method": "recluster", "using": parts.settings["method"], "regions": numbers}
        record |= model_settings(settings)
        gone = set(numbers) - set(joined[mask].tolist())
        names = {label: name for label, name in before.names.items() if label not in gone}
        columns = inherited(_with_organ_cells(before, numbers), Runs.of(joined))
        after = Segmentation(joined, scan.grid, names, before.colors, record, columns=columns)
        return quantify(_measured(scan, after, report, [*heard, *again.warnings]), settings, blood_input)


def _with_organ_cells(labels: Segmentation, numbers: list[int]) -> Segmentation:
    """An organ that only a region's name tells is put in the column, because the region's parts have no name."""
    cells = {label: organ for label in numbers if (organ := labels.organ(label))}
    if not cells:
        return labels
    return replace(labels, columns={**labels.columns, "organ": {**labels.columns.get("organ", {}), **cells}})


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
        overview = watcher.overview(segmentation.narrow_labels) if watcher else None
    return Result(segmentation, curves, scan.name, scan, overview=overview, warnings=notes.joined(heard, measuring))
