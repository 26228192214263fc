"""Segmenting a scan."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from petseg import methods, pvc, regions
from petseg._base import runtime
from petseg.api.result import Result
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.classes import load_classes
from petseg.io.text.protocols import Protocol
from petseg.io.text.timing_files import Frames
from petseg.methods.clustering import run as pipeline
from petseg.methods.kinds import Clusterer, Method, Task
from petseg.model.segmentation import Segmentation
from petseg.model.settings import Settings, SettingsError
from petseg.qc.overview import Watcher


def segment(
    scan: ScanSource,
    settings: Settings | None = None,
    *,
    protocol: Protocol | str | Path | None = None,
    method: str | Clusterer | Method | None = None,
    mask: LabelSource | None = None,
    anatomy: LabelSource | None = None,
    reference_mask: LabelSource | None = None,
    frames: Frames | None = None,
    report: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Split a scan into regions, and measure their curves.

    Args:
        scan: A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan.
        settings: How to segment; `method` and `options` override it.
        protocol: A TOML file of settings, or a Protocol. All other arguments override it.
        method: A name from docs/segmenting.md, or any object with `fit_predict(X)`.
        mask: Segment only where it is not 0. A path or an image on any grid, or an array on the scan's.
        anatomy: Labels from CT or MR, given like `mask`. For lma: regions keep to its borders and take its names.
        reference_mask: For the supervised method, take the reference tissue only from here.
        frames: The frame times, in place of those found: "30x10,15x60", a timing file, a Timing or durations.
        report: Gather what the report shows as the frames pass, so that `Result.save` writes one.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.
        options: Any field of `Settings`, such as `segments=40`, `fwhm=1.9` or `preset="jaakkola"`.

    Example:
        >>> result = petseg.segment("rat_pet.nii.gz", method="gmm", segments=28)
        >>> result.save("out")
    """
    asked = Protocol.load(protocol).overridden(**settings.given() if settings else {})
    chosen, settings = resolve(replace(asked.settings, **options), method, anatomy, reference_mask)
    correction = pvc.Options.from_settings(settings)
    with runtime.threads(threads):
        frames = asked.frames if frames is None else frames
        scan = load_scan(scan, frames=frames, series=asked.series, calibration=asked.calibration)
        if correction:
            correction.fwhm_voxels(scan.grid)  # refuses a wrong unit before the work
        if settings.classes is not None:
            settings = replace(settings, classes=load_classes(settings.classes, scan.timing).plain())
        inside, candidates = (
            None if given is None else load_labels(given, scan.grid).labels > 0 for given in (mask, reference_mask)
        )
        guide = None if anatomy is None else load_labels(anatomy, scan.grid)
        watcher = Watcher(scan) if report else None
        watched = watcher.scan if watcher else scan
        outcome = pipeline.run(Task(watched, settings, inside, guide, candidates), chosen)
        recorded = replace(settings, **outcome.chosen).record()
        segmentation = Segmentation(outcome.labels, scan.grid, outcome.names, {}, recorded, outcome.hierarchy)
        with runtime.stage("Measuring the curves"):
            curves = regions.curves(watched, segmentation, outcome.totals)
            overview = watcher.overview(segmentation.labels) if watcher else None
        result = Result(segmentation, curves, scan.name, scan, outcome.images, outcome.curves, overview=overview)
        return result.corrected(correction)


def resolve(
    settings: Settings,
    method: str | Clusterer | Method | None = None,
    anatomy: LabelSource | None = None,
    reference_mask: LabelSource | None = None,
) -> tuple[Method, Settings]:
    """The method and its whole settings. What could suit no scan is refused before any is read."""
    chosen, settings = methods.resolve(settings, method)
    if anatomy is not None and settings.method != "lma":
        raise SettingsError(f"--method {settings.method} takes no --anatomy. Leave that out, or use lma.")
    if reference_mask is not None and "reference" not in chosen.defaults:
        raise SettingsError("--reference-mask is for --method supervised. Leave it out, or choose that method.")
    pvc.Options.from_settings(settings)
    return chosen, settings
