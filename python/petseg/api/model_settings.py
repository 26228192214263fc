"""Setting a kinetic model aside, where it is fitted only after the regions have been changed."""

from dataclasses import replace
from typing import Any

from petseg.model.settings import FitSettings, Settings, names


def without_model(settings: Settings) -> Settings:
    """For the supervised method the reference stays, since it is one of its classes."""
    reference = settings.reference if settings.method == "supervised" else None
    return replace(settings, model=None, t_star=None, maps=None, reference=reference)


def model_settings(settings: Settings) -> dict[str, Any]:
    """The settings of the model that have a value, for the record."""
    return {name: value for name, value in settings.given().items() if name in names(FitSettings)}
