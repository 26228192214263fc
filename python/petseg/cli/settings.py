"""`Settings` as command-line options, with a heading for each stage."""

from dataclasses import field, fields, make_dataclass
from inspect import getdoc
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from petseg.model import settings
from petseg.model.settings import Settings

# The options of the default method come first. Groups with no sort key, such as the common options, come last.
_REGIONS = Group("Regions", sort_key=1)
_CURVES = Group("Curves and kinetic models", sort_key=2)
_GROUPS = {
    settings.RegionSettings: _REGIONS,
    settings.BodySettings: _REGIONS,
    settings.PrepareSettings: _CURVES,
    settings.CorrectionSettings: _CURVES,
    settings.FitSettings: _CURVES,
    settings.PreprocessingSettings: Group("Other methods: before a clustering", sort_key=11),
    settings.ClusteringSettings: Group("Other methods: clustering", sort_key=12),
    settings.SupervisedSettings: Group("Other methods: supervised clustering", sort_key=13),
}


def _with_headings() -> type:
    options: list[tuple[str, Any, Any]] = []
    described = "Settings.\n\nAttributes:"
    for stage, group in _GROUPS.items():
        described += (getdoc(stage) or "").partition("Attributes:")[2]
        for setting in fields(stage):
            # A flag has a negative form, such as --no-organs, with which it can override a protocol.
            parameter = Parameter(
                group=group, show="recorded" not in setting.metadata, negative_iterable=(), negative_none=()
            )
            hint = Annotated[setting.type, parameter]  # type: ignore[name-defined]
            options.append((setting.name, hint, field(default=None, metadata=setting.metadata)))
    known = {"__doc__": described, "__module__": __name__}
    made = make_dataclass("Settings", options, bases=(Settings,), namespace=known, frozen=True, kw_only=True)
    return Parameter(name="*")(made)


if TYPE_CHECKING:
    SettingsOptions = Settings
else:
    SettingsOptions = _with_headings()
