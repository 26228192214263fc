"""The stage that fits a kinetic model, and what becomes of the fits when a result changes."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from petseg import features
from petseg._base import notes, runtime
from petseg._core import PetsegError
from petseg.api.fit_source import GivenBlood, Source
from petseg.bodies.mask import body_mask, require_body
from petseg.features import Mask
from petseg.kinetics.agreement import PLAUSIBLE_RATIO
from petseg.kinetics.blood import Blood
from petseg.kinetics.fits import Fit, Fits, Maps
from petseg.kinetics.input_function import InputFunction
from petseg.kinetics.options import Options
from petseg.kinetics.problem import Problem, check_frames
from petseg.kinetics.regional import fit_regions, supplies
from petseg.kinetics.voxelwise import Zone, fit_voxels
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.settings import SettingsError
from petseg.store import fits as stored
from petseg.store.contents import AnyContents


def with_fits(contents: AnyContents, options: Options, blood: GivenBlood = None, *, maps: bool = False) -> AnyContents:
    """A copy of a result with one more model fitted. This is the last stage of `segment`; see `fit_source`."""
    fits, found = fit_source(Source.of(contents), options, blood, maps=maps)
    return including_fits(replace(contents, input_functions=found), fits)


def including_fits(contents: AnyContents, fits: Fits) -> AnyContents:
    """A copy of a result with these fits in place of any earlier ones of the same model."""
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
                options, blood = stored.from_recipe(recipe)
                contents = with_fits(contents, options, blood)
                if recipe.get("Maps") and not contents.fits[options.model].maps:
                    contents = _mapped_again(contents, options, blood)
            except PetsegError as error:  # as when the reference region is gone, which must not undo the edit
                warnings.warn(f"The fit {entity} cannot be made again. {error}", stacklevel=2)
    return contents


def _mapped_again(contents: AnyContents, options: Options, blood: GivenBlood) -> AnyContents:
    if contents.scan is not None:
        return with_fits(contents, options, blood, maps=True)
    cure = "To make them again, run petseg fit with --maps and --scan."
    warnings.warn(f"The maps of {options.model} are out of date, since its input has changed. {cure}", stacklevel=3)
    return contents


def fit_source(
    source: Source, options: Options, blood: GivenBlood = None, *, maps: bool = False
) -> tuple[Fits, tuple[InputFunction, ...]]:
    """Fit each region and, with `maps`, each voxel. Also returns the input functions that are now known.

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
        source, subjects = source.with_input_functions(options, blood), source.chosen_subjects(options, blood)
        bloods = {
            subject: own for subject in subjects if options.needs_blood and (own := source.blood_of(subject, blood))
        }
        subjects = list(bloods) or subjects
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
    used = [each for each in source.input_functions if any(each.blood is own for own in bloods.values())]
    cautions = notes.joined(heard, *(each.notes for each in used))
    fits = replace(first, regions=regions, corrected=corrected, warnings=cautions, blood=bloods, maps=images)
    return replace(fits, supply_checksum=_supply_checksum(source)), source.input_functions


def _supply_checksum(source: Source) -> str:
    """A digest of the voxels that the artery does not supply, such as liver and urine. Other borders do not count."""
    if source.segmentation is None:
        return ""
    kinds = supplies(source.curves)
    special = sorted(set(kinds.values()) - {"artery"})
    numbers = {label: special.index(kind) + 1 if kind in special else 0 for label, kind in kinds.items()}
    return " ".join([*special, source.segmentation.runs.mapped(numbers).digest])


def _why_left_out(source: Source, label: int) -> str:
    subject = source.subjects.get(label)
    return f"It belongs to subject {subject}, which has no input here." if subject else "It belongs to no subject."


def _fit_subject(source: Source, options: Options, subject: str, blood: Blood | None) -> tuple[Problem, Fits]:
    curves = source.curves.select(source.labels_of(subject)) if subject else source.curves
    problem = Problem.of(curves, options, blood or source.reference_curve(curves, options))
    excluded = {label: f"Its curve is unreliable: {reason}." for label, reason in source.unreliable.items()}
    return problem, fit_regions(curves, problem, excluded, source.own_timings())


def _body(scan: Scan, curves: Curves) -> Mask:
    """The body mask for the maps of a table. Refuse curves whose size shows that their units are not the scan's."""
    mean = features.mean_image(scan)
    mask = require_body(body_mask(mean, scan.grid), scan)
    ratio = np.median(curves.means[curves.means > 0]) / mean.mean(where=mask, dtype=np.float64)
    if not 1 / PLAUSIBLE_RATIO < ratio < PLAUSIBLE_RATIO:
        raise PetsegError(
            f"The units do not agree: the curves have {ratio:.2g} times the activity of the body in the scan. "
            "State the true units of the curves, in their JSON or in titles like liver[kBq/mL]."
        )
    return mask


def _maps(
    source: Source, options: Options, parts: Mapping[str, tuple[Problem, Fits]], bloods: Mapping[str, Blood]
) -> Maps:
    scan, labels = source.scan, source.segmentation
    assert scan is not None
    problems = {subject: problem for subject, (problem, _) in parts.items()}
    if not bloods and source.uncorrected:  # voxels are not corrected for partial volume, so their reference is not
        reference = source.reference_curve(source.uncorrected, options)
        problems = dict.fromkeys(problems, Problem.of(source.uncorrected, options, reference))
    first = next(iter(problems.values()))
    if labels is None:
        with runtime.stage("Fitting the voxels"):
            return fit_voxels(scan, _body(scan, source.curves), first, [Zone(first.input_of("artery"))])

    # Each label's place among the zones, counted from 1. Voxels with 0 are not fitted.
    places, kinds, zones = np.zeros(max(labels.sizes) + 1, np.uint8), supplies(source.curves), []
    for subject, (_, fits) in parts.items():
        dual = [fit for fit in fits.fitted if "ka" in fit.values]
        largest = max(dual, key=lambda fit: labels.sizes[fit.label], default=None)
        portal = (largest["ka"], largest["fa"]) if largest else None
        for label in source.labels_of(subject):
            if kinds[label] in ("urine", "bile"):
                continue
            zone = Zone(problems[subject].input_of(kinds[label]), portal if kinds[label] == "liver" else None)
            zones += [] if zone in zones else [zone]
            places[label] = zones.index(zone) + 1
    image = labels.runs.mapped({label: int(places[label]) for label in labels.sizes}).image(labels.shape, np.uint8)
    mask = image > 0
    with runtime.stage("Fitting the voxels"):
        return fit_voxels(scan, mask, first, zones, image.T[mask.T] - 1 if len(zones) > 1 else None)
