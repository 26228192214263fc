"""`Settings` as command-line options, under headings."""

from dataclasses import field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from petseg.model.settings import Settings

# Each heading by the first setting under it.
_HEADINGS = {
    "method": "Method",
    "body": "Before a clustering (not for lma)",
    "coordinates": "Remedies for small organs (not for lma)",
    "parcels": "Tuning a clustering",
    "classes": "Supervised clustering",
    "fwhm": "Partial-volume correction",
}


def _with_headings() -> type:
    groups = {name: Group(title, sort_key=rank) for rank, (name, title) in enumerate(_HEADINGS.items())}
    options: list[tuple[str, Any, Any]] = []
    group = groups["method"]
    for setting in fields(Settings):
        group = groups.get(setting.name, group)
        # None even for the seed, so that --seed 0 can be told from no option and overrides a protocol.
        options.append((setting.name, Annotated[setting.type, Parameter(group=group)], field(default=None)))
    known = {"__doc__": Settings.__doc__, "__module__": __name__}
    made = make_dataclass("Settings", options, bases=(Settings,), namespace=known, frozen=True, kw_only=True)
    return Parameter(name="*", negative=())(made)


if TYPE_CHECKING:
    SettingsOptions = Settings
else:
    SettingsOptions = _with_headings()
