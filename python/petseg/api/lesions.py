"""Finding and measuring lesions."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from petseg import bodies, regions
from petseg import organs as organ_finder
from petseg._base import notes, runtime
from petseg._core import PetsegError
from petseg.api.loading import load
from petseg.api.result import Result
from petseg.io.images.scans import ScanSource, load_scan
from petseg.model.editing import picking
from petseg.model.edits import Edit
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError
from petseg.prepare import frames as framing
from petseg.qc.overview import Watcher
from petseg.spots import percist
from petseg.spots.findings import METHOD, SITE, Lesion, Lesions
from petseg.spots.percist import Conditions, Visit
from petseg.spots.preparation import conditions, prepared, with_subject
from petseg.spots.shapes import Voxel
from petseg.spots.survey import Focus, LesionSurvey
from petseg.spots.thresholds import Threshold
from petseg.store.lesions import baseline_file

__all__ = ["add_lesion", "lesions", "with_lesion"]


def lesions(
    scan: ScanSource,
    *,
    at: str | Iterable[str] | None = None,
    threshold: str = "auto",
    baseline: Result | str | Path | None = None,
    minutes: str | tuple[float, float] | None = None,
    liver: str | None = None,
    weight: float | None = None,
    dose: float | None = None,
    height: float | None = None,
    sex: str | None = None,
    report: bool = True,
    threads: int | None = None,
    **reading: Any,
) -> Result:
    """Find a scan's lesions, outline them and measure them. For research only: it is no medical device.

    Args:
        scan: A path, an array, a nibabel image or a Scan. Without SUV, the figures are in its own units.
        at: Outline only the lesions at these points, from `petseg.voxel` or `petseg.mm`.
        threshold: "auto" follows the image. The fixed rules are like "41%", "suv4", "suv2.5" and "percist".
        baseline: The result of an earlier scan, or its folder, for the PERCIST response.
        minutes: Average the frames of this window after the injection, like "50-60". Default: the last 10 minutes.
        liver: A point for the centre of the liver's reference sphere. Default: placed automatically.
        weight: The body weight in kg. Default: the scan's own, as for the next three.
        dose: The activity at injection in MBq.
        height: In cm, for lean mass.
        sex: "M" or "F", for lean mass.
        report: Gather what the report shows, so that `Result.save` writes one.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.
        reading: `frames`, `series` and the like, as for `petseg.io.load_scan`.

    Returns:
        A result whose regions are the lesions, from the highest SUVpeak down. `result.lesions` has their figures.

    Example:
        >>> result = petseg.lesions("patient_pet.nii.gz")
        >>> result.lesions.table[0]["suv_peak"], result.lesions.volume_ml
    """
    rule, before = Threshold.parse(threshold), None if baseline is None else _baseline(baseline)
    with runtime.threads(threads), notes.recorded() as heard:
        opened = with_subject(load_scan(scan, **reading), height, sex)
        grid = opened.grid
        points = [_voxel(grid, point) for point in ([at] if isinstance(at, str) else at or ())]
        liver_point = None if liver is None else _voxel(grid, liver)
        recipe, in_suv = prepared(opened, minutes, weight, dose)
        if recipe.missing and (before or rule.kind == "suv"):
            raise PetsegError(f"{'--baseline' if before else f'--threshold {rule}'} works in SUV. {recipe.missing}")
        if recipe.missing:
            warnings.warn(
                f"There is no SUV, so uptake is given in the scan's own units. {recipe.missing}", stacklevel=2
            )

        (image,) = framing.mean(framing.select(in_suv, recipe.frames)).frames()
        survey = _survey(image, grid, not recipe.missing, liver_point)
        if recipe.factors is not None and (subjects := int(survey.subjects.max())) > 1:
            raise PetsegError(f"One weight and dose cannot give the SUV of {subjects} animals. Crop the scan to one.")
        taken = replace(conditions(in_suv, recipe, survey.organs, searched=not points), threshold=str(rule))
        with runtime.stage("Finding the lesions"):
            was_lesion = partial(_was_lesion, before, taken, grid) if before else None
            foci = survey.at(points, rule) if points else survey.everywhere(rule, was_lesion)
            references = survey.references
        with runtime.stage("Measuring the lesions"):
            settings = _settings(rule, points, opened, recipe.frames)
            segmentation, figures = _ranked(foci, survey.image, grid, settings, Lesions(recipe))
            figures = replace(figures, references=references, conditions=taken, baseline=before)
            curves = regions.curves(opened, segmentation)
            shown = framing.mean(framing.select(opened, recipe.frames))
            overview = Watcher(shown).overview(survey.subjects) if report else None
        if figures.response and figures.response.category == "not_assessable":
            warnings.warn(f"The PERCIST response is {figures.response}.", stacklevel=2)
        if figures.response and figures.response.basis == "SUV":
            warnings.warn("The response is by SUV, not SUL. Give --height and --sex for both scans.", stacklevel=2)
    return Result(segmentation, curves, opened.name, opened, overview=overview, lesions=figures, warnings=tuple(heard))


def add_lesion(result: Result, point: str, *, threshold: str | None = None) -> Result:
    """A copy of `result` with one more lesion, outlined at a point as `lesions` would. It can be undone.

    Args:
        result: With its scan. In one from `segment`, the lesion is taken out of the regions around it.
        point: From `petseg.voxel` or `petseg.mm`.
        threshold: Default: the one that made the result, or else "auto".
    """
    return result.edit(*_edits_for(result, result.segmentation, point, threshold))


def with_lesion(result: Result, labels: Segmentation, point: str, threshold: str | None = None) -> Segmentation:
    """`add_lesion` for labels that are being edited, and whose curves are measured later."""
    return labels.edit(*_edits_for(result, labels, point, threshold))


def _edits_for(result: Result, labels: Segmentation, point: str, threshold: str | None) -> list[Edit]:
    grid, figures = labels.grid, result.lesions
    voxel, rule = _voxel(grid, point), Threshold.parse(threshold or labels.settings.get("threshold", "auto"))
    if result.scan is None:
        raise PetsegError("Adding a lesion needs the scan. Give it with --scan, or to petseg.load.")
    if figures and (label := int(labels.labels[voxel])):
        raise PetsegError(f"{point} lies in {labels.name(label)} already. Drop that first to outline it anew.")
    recipe = figures.recipe if figures else prepared(result.scan)[0]
    if recipe.missing and rule.kind == "suv":
        raise PetsegError(f"The threshold {rule} works in SUV. {recipe.missing}")
    liver = figures.references.get("liver") if figures else None
    survey = _survey(recipe.image(result.scan), grid, not recipe.missing, liver.voxel if liver else None)
    if not (foci := survey.at([voxel], rule, labels.labels > 0 if figures else None)):
        raise PetsegError(f"The uptake at {point} belongs to a lesion that is outlined already. Grow that instead.")
    used = {name.casefold() for name in labels.names.values()}
    first = max(labels.sizes, default=0) + 1 if figures else 1
    name = next(name for number in count(first) if (name := f"lesion_{number}") not in used)
    edits = [Edit("paint", drawing=Runs.of(_painted(foci, grid)), titles={1: name})]
    return [*edits, Edit("annotate", cells={SITE: {name: foci[0].site}})] if foci[0].site else edits


def _survey(image: Volume, grid: Grid, is_suv: bool, liver_point: Voxel | None) -> LesionSurvey:
    found = bodies.read(Scan(grid, 1, lambda: iter([image])))
    return LesionSurvey(image, found.subjects, organ_finder.find(found), is_suv, liver_point)


def _was_lesion(before: Visit, now: Conditions, grid: Grid, voxel: Voxel) -> bool:
    return percist.is_near((grid.affine @ (*voxel, 1))[:3], now, before.lesions.values(), before.conditions)


def _ranked(
    foci: list[Focus], image: Volume, grid: Grid, settings: dict[str, Any], empty: Lesions
) -> tuple[Segmentation, Lesions]:
    """The lesions as labels, and the figures of all foci. Both kinds are numbered from the highest peak down."""
    samples = empty.samples.including([focus.patch.indices(grid.shape) for focus in foci], lambda: image, grid)
    pairs = [(focus, samples.measure(focus.patch.indices(grid.shape), grid)) for focus in foci]
    pairs.sort(key=lambda pair: -pair[1].peak)
    certain = [focus for focus, _ in pairs if not focus.doubt]
    names = {label: f"lesion_{label}" for label in range(1, len(certain) + 1)}
    sites = {label: focus.site for label, focus in enumerate(certain, 1) if focus.site}
    segmentation = Segmentation(_painted(certain, grid), grid, names, settings=settings, columns={SITE: sites})
    doubted = ((focus, measures) for focus, measures in pairs if focus.doubt)
    set_aside = (Lesion(f"focus_{n}", one.site, measures, one.doubt) for n, (one, measures) in enumerate(doubted, 1))
    return segmentation, replace(empty, samples=samples, set_aside=tuple(set_aside)).following(segmentation, None)


def _painted(foci: list[Focus], grid: Grid) -> np.ndarray:
    labels = np.zeros(grid.shape, np.uint32, order="F")
    for label, focus in enumerate(foci, 1):
        labels[focus.patch.box][focus.patch.mask] = label
    return labels


def _settings(rule: Threshold, points: list[Voxel], scan: Scan, frames: range) -> dict[str, Any]:
    settings: dict[str, Any] = {"method": METHOD, "threshold": str(rule)}
    if points:
        settings["at"] = [f"voxel:{','.join(map(str, point))}" for point in points]
    if scan.n_frames > 1:
        timing = scan.since_injection("A time window")
        settings["minutes"] = f"{timing.start[frames[0]] / 60:g}-{timing.end[frames[-1]] / 60:g}"
    return settings


def _voxel(grid: Grid, point: str) -> Voxel:
    if (index := picking.point(grid, point)) is None:
        raise SettingsError(f"{point!r} is no point. Write it like voxel:20,31,64 or mm:12.5,-3,40.")
    return tuple(map(int, np.unravel_index(index, grid.shape, order="F")))


def _baseline(source: Result | str | Path) -> Visit:
    figures = (source if isinstance(source, Result) else load(baseline_file(source))).lesions
    if figures is None:
        raise PetsegError("The baseline has no lesions' figures. Give a result of petseg lesions.")
    if not figures.is_suv:
        raise PetsegError(f"The baseline was measured without SUV, so measure it again. {figures.recipe.missing}")
    return figures.visit
