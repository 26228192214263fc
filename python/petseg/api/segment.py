"""Segmenting a scan: `segment` opens and prepares it, and `run` holds the order of all further stages."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from petseg import bodies, methods, pvc, regions
from petseg._base import notes, runtime
from petseg.api.arguments import BloodInput, fit_options, load_blood_input, load_guides, resolve
from petseg.api.fitting import with_fits
from petseg.api.input_function import with_blood
from petseg.api.result import Result
from petseg.features import Mask
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource
from petseg.io.text.blood import BloodSource
from petseg.io.text.classes import load_classes
from petseg.io.text.protocols import Protocol
from petseg.io.text.timing_files import Frames
from petseg.kinetics.problem import check_frames
from petseg.methods import zones
from petseg.methods.kinds import Clusterer, Guides, Method, Task
from petseg.methods.memory import FORGETFUL, Memory
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import Settings
from petseg.prepare.frames import without_first
from petseg.prepare.suv import SuvOptions, require_one_subject
from petseg.qc.overview import Watcher

_FROM_IMAGE = BloodInput()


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
    blood: BloodSource | None = None,
    samples: BloodSource | None = None,
    population: BloodSource | None = None,
    subject: int | None = None,
    weight: float | None = None,
    dose: float | None = None,
    report: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Find and name the organs in a scan, divide the rest of the body into regions, and measure their curves.

    Args:
        scan: A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan.
        settings: How to segment; `method` and `options` override it.
        protocol: A TOML file of settings, or a Protocol. All other arguments override it.
        method: A name from docs/methods.md, or any object with `fit_predict(X)`.
        mask: Segment only where it is not 0. A path or an image on any grid, or an array on the scan's.
        anatomy: Labels from CT or MR, given like `mask`. They take the place of the organs that would be found.
        reference_mask: For the supervised method, take the reference tissue only from here.
        frames: The frame times, in place of those found: "30x10,15x60", a timing file, a Timing or durations.
        blood: For `model`, a BIDS _blood.tsv or a PMOD .bld. Default: the input function is found in the image.
        samples: Late blood samples, which mend the input function from the image where spill has spoilt it.
        population: A typical input function, which supplies the first pass that the scan lacks.
        subject: Fit the model to only this one of several animals.
        weight: For `suv=True`, the body weight in kg. Default: the scan's own.
        dose: For `suv=True`, the activity at injection in MBq. Default: the scan's own.
        report: Gather what the report shows as the frames pass, so that `Result.save` writes one.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.
        options: Any field of `Settings`, such as `suv=True`, `fwhm="auto"` or `model="patlak"`.

    Example:
        >>> result = petseg.segment("rat_pet.nii.gz", fwhm="auto")
        >>> result.save("out")
    """
    asked = Protocol.load(protocol).overridden(**settings.given() if settings else {})
    chosen, settings = resolve(asked.settings.updated(**options), method, anatomy, reference_mask)
    if mask is not None and "body" in chosen.defaults:
        settings = replace(settings, body="given")
    with runtime.threads(threads):
        with notes.recorded() as heard:
            reading: dict[str, Any] = asked.reading | ({} if frames is None else {"frames": frames})
            opened = load_scan(scan, **reading)
            if settings.classes is not None:
                settings = replace(settings, classes=load_classes(settings.classes, opened.timing).plain())
            guides = load_guides(opened.grid, mask, anatomy, reference_mask)
            blood_input = load_blood_input(settings, blood, samples, population, subject)
            prepared = SuvOptions(settings.suv, weight, dose).apply(opened)
        if fitting := fit_options(settings):
            check_frames(fitting, prepared)
        result = run(prepared, chosen, settings, guides, blood_input, report=report)
    return replace(result, warnings=notes.joined(heard, result.warnings))


def run(
    scan: Scan,
    method: Method,
    settings: Settings,
    guides: Guides,
    blood: BloodInput = _FROM_IMAGE,
    *,
    report: bool = False,
    memory: Memory = FORGETFUL,
) -> Result:
    """The stages, in their order, for every method. `memory` holds what earlier runs on this scan can share."""
    watcher = Watcher(scan) if report else None
    watched = watcher.scan if watcher else scan
    with notes.recorded() as heard:
        used = without_first(watched, settings.drop_frames or 0)
        found = _find_bodies(used, settings, guides.mask, memory)
        require_one_subject(scan, found.count)
        correction = _settle_correction(scan, found, settings)
        settings = replace(settings, **correction.as_settings()) if correction else settings
        found = found.lightened()
        with methods.head_start(method, found, settings) as begun:
            organs = _find_organs(found, settings, guides.anatomy)
            outcome = methods.run(method, Task(watched, used, settings, found, organs.labels, guides, memory, begun))
        segmentation = outcome.segmentation(scan.grid, settings)
        with runtime.stage("Measuring the curves"):
            curves = regions.curves(watched, segmentation, outcome.totals)
            overview = watcher.overview(segmentation.narrow_labels, organs.poses) if watcher else None
    result = Result(segmentation, curves, scan.name, scan, outcome.images, outcome.curves, overview=overview)
    del found, begun, watcher, watched, used  # on a large scan they hold a gigabyte
    return quantify(replace(result, warnings=tuple(heard)), settings, blood, correction)


def quantify(
    result: Result, settings: Settings, blood: BloodInput = _FROM_IMAGE, correction: pvc.Options | None = None
) -> Result:
    """The stages after the curves: correct, blood and fit. `correction` replaces that of the settings."""
    result = result.corrected(correction or pvc.Options.from_settings(settings))
    if (fitting := fit_options(settings, blood.derivation.subject)) is None:
        return result
    if fitting.needs_blood and not (blood.given and blood.given.has_activity):
        result = with_blood(result, blood.derivation)
    return with_fits(result, fitting, blood.given, maps=bool(settings.maps))


def _find_bodies(scan: Scan, settings: Settings, mask: Mask | None, memory: Memory) -> bodies.Outlines:
    rule = settings.body or "auto"
    if methods.pools(settings):
        return memory.recall("bodies", settings, lambda: bodies.read(scan, mask, rule))
    return memory.recall("outlines", settings, lambda: bodies.find(scan, mask, rule))


def _find_organs(found: bodies.Outlines, settings: Settings, anatomy: Segmentation | None) -> zones.Zones:
    """The user's anatomy takes the place of the organs that would be found."""
    if settings.organs and anatomy is None and isinstance(found, bodies.Bodies):
        return zones.find(found)
    return zones.Zones(anatomy, {})


def _settle_correction(scan: Scan, found: bodies.Outlines, settings: Settings) -> pvc.Options | None:
    """Measure or check the FWHM before the long stages, in the mean image if that is at hand."""
    options = pvc.Options.from_settings(settings)
    return options and options.settled(scan, found.whole_mean if isinstance(found, bodies.Bodies) else None)
