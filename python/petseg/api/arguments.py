"""From the arguments of `segment` to what its stages take. What could suit no scan is refused before any is read."""

from dataclasses import replace
from typing import NamedTuple

from petseg import methods, pvc
from petseg.features import Mask
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.blood import BloodSource, load_blood
from petseg.kinetics import input_function
from petseg.kinetics.blood import Blood
from petseg.kinetics.options import Options as FitOptions
from petseg.methods.kinds import Clusterer, Guides, Method
from petseg.model.grid import Grid
from petseg.model.settings import Settings, SettingsError, option


class BloodInput(NamedTuple):
    """A model's input: the user's own blood, or else the way to derive it from the image."""

    given: Blood | None = None
    derivation: input_function.Options = input_function.Options()


def resolve(
    settings: Settings,
    method: str | Clusterer | Method | None = None,
    anatomy: LabelSource | None = None,
    reference_mask: LabelSource | None = None,
) -> tuple[Method, Settings]:
    """The method, and its settings with the defaults filled in."""
    chosen, settings = methods.resolve(settings, method)
    if anatomy is not None and settings.method != "lma":
        raise SettingsError(f"--method {settings.method} takes no --anatomy. Leave that out, or use lma.")
    if settings.with_anatomy and anatomy is None:
        raise SettingsError("These settings were used with an anatomy. Give this scan's with --anatomy.")
    if anatomy is not None:
        settings = replace(settings, with_anatomy=True)
    if reference_mask is not None and "reference" not in chosen.defaults:
        raise SettingsError("--reference-mask is for --method supervised. Leave it out, or choose that method.")
    pvc.Options.from_settings(settings)
    fit_options(settings)
    return chosen, settings


def fit_options(settings: Settings, subject: int | None = None) -> FitOptions | None:
    """The kinetic model that the settings ask for, if any."""
    # With supervised clustering, the reference names a class, whose curve a reference model takes by default.
    reference = None if settings.method == "supervised" else settings.reference
    if settings.model is not None:
        return FitOptions(settings.model, settings.t_star, reference, subject=None if subject is None else str(subject))
    _refuse_without_model(t_star=settings.t_star, reference=reference, maps=settings.maps or None)
    return None


def load_guides(
    grid: Grid, mask: LabelSource | None, anatomy: LabelSource | None, reference_mask: LabelSource | None
) -> Guides:
    """The user's images on the scan's grid."""

    def inside(source: LabelSource | None) -> Mask | None:
        return None if source is None else load_labels(source, grid).labels > 0

    return Guides(inside(mask), None if anatomy is None else load_labels(anatomy, grid), inside(reference_mask))


def load_blood_input(
    settings: Settings,
    blood: BloodSource | None,
    samples: BloodSource | None,
    population: BloodSource | None,
    subject: int | None,
) -> BloodInput:
    """Read the blood files, unless the model has no use for them."""
    files = {"blood": blood, "samples": samples, "population": population}
    named = [name for name, source in files.items() if source is not None]
    if (fitting := fit_options(settings)) is None:
        _refuse_without_model(**files, subject=subject)
    elif named and not fitting.needs_blood:
        raise SettingsError(f"The model {fitting.model} takes --reference in place of {option(named[0])}.")
    given, late, typical = (None if source is None else load_blood(source) for source in files.values())
    if given and given.has_activity and (late or typical):
        raise SettingsError("--blood replaces the image's curve, which --samples and --population mend. Give one kind.")
    return BloodInput(given, input_function.Options(subject, late, typical))


def _refuse_without_model(**values: object) -> None:
    for name, value in values.items():
        if value is not None:
            raise SettingsError(f"{option(name)} is for a kinetic model. Choose one with --model, or leave it out.")
