"""Kinetic models for a result or a table of curves: choosing the curves, the input and the voxels."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from petseg import bodies
from petseg._base import notes, runtime
from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.api.input_function import blood as find_blood
from petseg.io.text.blood import load_blood
from petseg.kinetics.blood import Blood, joined
from petseg.kinetics.fits import Fit, Fits, Maps
from petseg.kinetics.input_function import InputFunction
from petseg.kinetics.options import Options
from petseg.kinetics.problem import Problem, check_frames
from petseg.kinetics.regional import fit_regions, supplies
from petseg.kinetics.supply import NOT_TISSUE
from petseg.kinetics.voxelwise import Zone, fit_voxels
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError
from petseg.model.timing import Timing
from petseg.store import fits as stored
from petseg.store.contents import Contents

AnyContents = TypeVar("AnyContents", bound=Contents)


@dataclass(frozen=True, eq=False)
class Source:
    """Curves to be fitted, with whatever else is known of their scan.

    Attributes:
        curves: Corrected for partial volume, if they have been.
        uncorrected: The same as measured; None if `curves` are.
        unreliable: Why each label's curve should not be used, as a clause.
        subjects: The animal that each label belongs to, where there are several.
        reference: The curve of supervised clustering.
        fwhm: The resolution in mm, if it is known.
        blood_file: An input function that was saved beside the curves.
    """

    curves: Curves
    uncorrected: Curves | None = None
    unreliable: Mapping[int, str] = field(default_factory=dict)
    subjects: Mapping[int, str] = field(default_factory=dict)
    reference: Curves | None = None
    fwhm: Any = None
    blood_file: Path | None = None
    segmentation: Segmentation | None = None
    scan: Scan | None = None
    slice_times: Doubles | None = None
    input_functions: tuple[InputFunction, ...] = ()

    @classmethod
    def of(cls, contents: Contents) -> "Source":
        correction, labels = contents.correction, contents.segmentation
        if not correction and any(entity.startswith("pvc-") for entity in contents.outdated):
            raise PetsegError(str(contents.notice))
        return cls(
            correction.curves if correction else contents.curves,
            contents.curves if correction else None,
            correction.unreliable if correction else {},
            labels.columns.get("subject", {}),
            contents.other_curves.get("reference"),
            correction and correction.options.fwhm,
            contents.source and stored.input_function_beside(contents.source),
            labels,
            contents.scan,
            contents.slice_times,
            contents.input_functions,
        )


def with_fits(
    contents: AnyContents, options: Options, blood: Blood | Mapping[str, Blood] | None = None, *, maps: bool = False
) -> AnyContents:
    """A copy of a result with one more model fitted. This is the last stage of `segment`; see `fit_source`."""
    return holding(contents, fit_source(Source.of(contents), options, blood, maps=maps))


def holding(contents: AnyContents, fits: Fits) -> AnyContents:
    outdated = {key: value for key, value in contents.outdated.items() if key != stored.entity(fits.model)}
    return replace(contents, fits=contents.fits | {fits.model: fits}, outdated=outdated)


def followed(edited: AnyContents, before: Curves) -> AnyContents:
    """A result after an edit, with its fits under the new names. Those that no longer hold become out of date."""
    if not edited.fits:
        return edited
    after = edited.curves
    is_same = after.labels == before.labels and np.array_equal(after.values, before.values, equal_nan=True)
    names = dict(zip(after.labels, after.names, strict=True))
    new_names = {old: names.get(label, old) for label, old in zip(before.labels, before.names, strict=True)}
    edited = replace(edited, fits={model: fits.renamed(new_names) for model, fits in edited.fits.items()})
    return (
        edited if is_same and supplies(after) == supplies(before) and after.organs == before.organs else lapsed(edited)
    )


def lapsed(contents: AnyContents) -> AnyContents:
    """A copy without fits, which remembers how to make them again."""
    recipes = {stored.entity(model): stored.recipe(fits) for model, fits in contents.fits.items()}
    return replace(contents, fits={}, outdated=contents.outdated | recipes)


def refitted(contents: AnyContents) -> AnyContents:
    """A copy in which the fits that are out of date are made again, unless its correction is out of date too."""
    if any(entity.startswith("pvc-") for entity in contents.outdated):
        return contents
    for entity, recipe in list(contents.outdated.items()):
        if entity.startswith("model-"):
            try:
                contents = with_fits(contents, *stored.from_recipe(recipe))
            except PetsegError as error:  # as when the reference region is gone, which must not undo the edit
                warnings.warn(f"The fit {entity} cannot be made again. {error}", stacklevel=2)
    return contents


def fit_source(
    source: Source, options: Options, blood: Blood | Mapping[str, Blood] | None = None, *, maps: bool = False
) -> Fits:
    """Fit each region and, with `maps`, each voxel.

    `blood` may be one for each subject. Without it, or if it holds only fractions, the input function saved beside
    the curves is used, or else found in the scan.
    """
    if maps and source.scan is None:
        raise SettingsError("--maps needs the scan. Give it with --scan.")
    if blood is not None and not options.needs_blood:
        raise SettingsError(f"The model {options.model} takes --reference in place of --blood. Leave the blood out.")
    options, _ = check_frames(options, source.curves)
    if not options.needs_blood and options.reference is None and source.uncorrected:
        # The curve of supervised clustering is not corrected for partial volume, so the others must not be.
        source = replace(source, curves=source.uncorrected, uncorrected=None, unreliable={})
    with notes.recorded() as heard:
        subjects = _chosen_subjects(source, options, blood)
        bloods = {subject: _blood(source, subject, blood) for subject in subjects if options.needs_blood}
        with runtime.stage("Fitting the regions"):
            parts = {subject: _fit_subject(source, options, subject, bloods.get(subject)) for subject in subjects}
        images = _maps(source, options, parts, bloods) if maps else None
    found = {fit.label: fit for _, part in parts.values() for fit in part.regions}
    regions = tuple(
        found.get(label) or Fit(name, label, note=_why_left_out(source, label))
        for label, name in zip(source.curves.labels, source.curves.names, strict=True)
    )
    first = parts[subjects[0]][1]
    corrected = source.uncorrected is not None
    return replace(first, regions=regions, corrected=corrected, warnings=tuple(heard), blood=bloods, maps=images)


def _why_left_out(source: Source, label: int) -> str:
    subject = source.subjects.get(label)
    return f"It belongs to subject {subject}, whose input this is not." if subject else "It belongs to no subject."


def _chosen_subjects(source: Source, options: Options, blood: Blood | Mapping[str, Blood] | None) -> list[str]:
    """Those that are fitted. A scan of one has the subject ""."""
    present = sorted({*source.subjects.values()} - {None, ""})
    if options.subject is not None and options.subject not in (present or ["1"]):
        raise SettingsError(f"There is no subject {options.subject}. Choose from {listed(present or ['1'])}.")
    if len(present) < 2:
        return [""]
    if options.subject is not None:
        return [options.subject]
    if not options.needs_blood or (isinstance(blood, Blood) and blood.has_activity):
        raise SettingsError(
            f"The scan holds {len(present)} animals, and one input belongs to one. Say which with --subject."
        )
    return present


def _labels_of(source: Source, subject: str) -> list[int]:
    return [label for label in source.curves.labels if not subject or source.subjects.get(label) == subject]


def _blood(source: Source, subject: str, given: Blood | Mapping[str, Blood] | None) -> Blood:
    own = given.get(subject) if isinstance(given, Mapping) else given
    if own and own.has_activity:
        return own
    number = int(subject) if subject.isdecimal() else None
    derived = [each.blood for each in source.input_functions if number in (None, each.subject)]
    if source.blood_file and not subject:
        found = load_blood(source.blood_file)
    elif derived:
        found = derived[0]
    elif source.scan:
        found = find_blood(source.scan, source.fwhm or "auto", subject=number).blood
    else:
        raise SettingsError(
            "This model needs blood. Give a file with --blood, or the scan with --scan to find it in the image."
        )
    return joined([found, own]) if own else found


def _reference(source: Source, curves: Curves, options: Options) -> Curves:
    """One curve: that of a region by its name or number, of an organ, or of supervised clustering."""
    if options.reference is None:
        if source.reference is None:
            raise SettingsError(f"The model {options.model} needs a reference region. Name it with --reference.")
        return source.reference
    names = {name.casefold(): name for name in (*curves.organs, *curves.names)}
    numbers = dict(zip(map(str, curves.labels), curves.names, strict=True))
    name = options.reference
    name = name if name in curves else names.get(name.casefold()) or numbers.get(name, name)
    values = curves[name]
    labels = (curves.labels[curves.names.index(name)],) if name in curves.names else curves.organs[name]
    for label in labels:
        if reason := source.unreliable.get(label):
            raise PetsegError(f"The reference {name} is unreliable: {reason}. Choose another.")
    return replace(curves.select(labels[:1]), names=(name,), values=values[:, None])


def _fit_subject(source: Source, options: Options, subject: str, blood: Blood | None) -> tuple[Problem, Fits]:
    curves = source.curves.select(_labels_of(source, subject)) if subject else source.curves
    problem = Problem.of(curves, options, blood or _reference(source, curves, options))
    excluded = {label: f"Its curve is unreliable: {reason}." for label, reason in source.unreliable.items()}
    return problem, fit_regions(curves, problem, excluded, _own_timings(source))


def _own_timings(source: Source) -> dict[int, Timing]:
    """Where slices have their own times, each region's are the mean over its voxels."""
    if source.slice_times is None or source.segmentation is None:
        return {}
    labels = np.array(source.curves.labels)
    slices = source.segmentation.labels.T
    counts = np.array([np.bincount(plane.ravel(), minlength=labels.max() + 1)[labels] for plane in slices])
    starts, durations = source.slice_times @ (counts / np.maximum(counts.sum(axis=0), 1))
    present = np.flatnonzero(counts.sum(axis=0))
    return {int(labels[at]): Timing(starts[:, at], durations[:, at]) for at in present}


def _maps(
    source: Source, options: Options, parts: Mapping[str, tuple[Problem, Fits]], bloods: Mapping[str, Blood]
) -> Maps:
    scan, labels = source.scan, source.segmentation
    assert scan is not None
    problems = {subject: problem for subject, (problem, _) in parts.items()}
    if not bloods and source.uncorrected:  # voxels are not corrected for partial volume, so their reference is not
        reference = _reference(source, source.uncorrected, options)
        problems = dict.fromkeys(problems, Problem.of(source.uncorrected, options, reference))
    first = next(iter(problems.values()))
    if labels is None:
        mask, zones = bodies.find(scan).mask, [Zone(first.input_of("artery"))]
        with runtime.stage("Fitting the voxels"):
            return fit_voxels(scan, mask, first, zones)

    # Each label's place among the zones, counted from 1. Voxels with 0 are not fitted.
    places, kinds, zones = np.zeros(max(labels.sizes) + 1, np.uint8), supplies(source.curves), []
    for subject, (_, fits) in parts.items():
        dual = [fit for fit in fits.fitted if "ka" in fit.values]
        largest = max(dual, key=lambda fit: labels.sizes[fit.label], default=None)
        portal = (largest["ka"], largest["fa"]) if largest else None
        for label in _labels_of(source, subject):
            if kinds[label] in NOT_TISSUE and kinds[label] not in ("blood", "right ventricle"):
                continue
            zone = Zone(problems[subject].input_of(kinds[label]), portal if kinds[label] == "liver" else None)
            zones += [] if zone in zones else [zone]
            places[label] = zones.index(zone) + 1
    image = labels.runs.mapped({label: int(places[label]) for label in labels.sizes}).image(labels.shape, np.uint8)
    mask = image > 0
    with runtime.stage("Fitting the voxels"):
        return fit_voxels(scan, mask, first, zones, image.T[mask.T] - 1 if len(zones) > 1 else None)
