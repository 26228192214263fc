"""Blood files: BIDS `_blood.tsv` with its JSON, and PMOD's `.bld`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.arrays import Doubles
from petseg._base.units import becquerels_per_ml, number, tidy_units
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.io.text.sidecar import read_legend, write_json
from petseg.io.text.tables import Table, plain_key, read_table, write_tsv
from petseg.io.text.titles import split_title, title_words, unit_above
from petseg.kinetics.blood import ACTIVITIES, Blood, by_time, joined
from petseg.model.timing import SECONDS_PER

__all__ = ["BloodSource", "load_blood", "write_blood"]

BloodSource = str | os.PathLike[str] | Blood

# Each attribute of Blood under its title in BIDS, and in PMOD.
_BIDS = {
    "whole_blood": "whole_blood_radioactivity",
    "plasma": "plasma_radioactivity",
    "parent_fraction": "metabolite_parent_fraction",
    "plasma_ratio": "plasma_to_blood_ratio",
    "right_ventricle": "right_ventricle_radioactivity",
}
_PMOD = {
    "whole_blood": "whole-blood",
    "plasma": "plasma",
    "parent_fraction": "parent-fraction",
    "plasma_ratio": "plasma-fraction",
}
_ACTIVITY = "((radio)?activity|concentration)?"
_TITLES = {
    "time": "(sample|sampling|mid)?(times?|t)",
    "start": "framestart",
    "end": "frameend",
    "whole_blood": f"(whole|arterial)?blood{_ACTIVITY}|wb|idif|(radio)?activity",
    "plasma": f"(total|arterial)?plasma{_ACTIVITY}1?|aif",
    "parent_fraction": "(metabolite)?parentfraction1?|parent",
    "plasma_ratio": "plasmafraction1?|plasma(to)?(whole)?blood(ratio)?",
    "right_ventricle": f"rightventricle{_ACTIVITY}",
    "value": "values?",
}


def load_blood(source: BloodSource | Sequence[BloodSource]) -> Blood:
    """Read a blood file, or join several: an autosampler's and the manual samples, or PMOD's file for each curve.

    Units stand in the JSON beside a table, or in its titles, like `time[min]` and `plasma[kBq/cc]`.

    Example:
        >>> blood = petseg.io.load_blood("sub-01_recording-manual_blood.tsv")
        >>> blood.times, blood.plasma, blood.units
    """
    sources = [source] if isinstance(source, str | os.PathLike | Blood) else list(source)
    if not sources:
        raise PetsegError("The list of blood files is empty. Give at least one.")
    return joined([part if isinstance(part, Blood) else _read(existing(part)) for part in sources])


def _read(path: Path) -> Blood:
    table = read_table(path)
    sidecar = {plain_key(key): value for key, value in read_legend(path).items()}
    columns, units = _find_columns(table, sidecar)
    is_bids = any(plain_key(title) in map(plain_key, _BIDS.values()) for title in table.header)
    values = {role: table.numbers(column, missing=role != "time") for role, column in columns.items()}
    times = values.pop("time") * _seconds_per(units["time"], table, is_bids=is_bids)
    if "start" in values and "end" in values:
        values["durations"] = (values["end"] - values["start"]) * _seconds_per(units["start"], table, is_bids=True)
    values = {role: column for role, column in values.items() if role not in ("start", "end")}
    for role in ("parent_fraction", "plasma_ratio"):
        if role in values and (units[role] or "").lower() in ("%", "percent"):
            values[role] /= 100

    activities = [role for role in ACTIVITIES if role in values]
    shared = next((units[role] for role in activities if units[role]), None)
    times, values = by_time(times, values)
    for role in activities:
        if np.isfinite(values[role]).any():
            alone = Blood(times, values[role], units=units[role], source=f"{table.header[columns[role]]!r}")
            values[role] = alone.in_units(shared, f"the rest of {path.name}").curves["whole_blood"]
    corrected = str(sidecar.get("decaycorrected")).lower()
    return Blood(
        times,
        **values,
        units=tidy_units(shared),
        time_zero=str(sidecar["timezero"]) if sidecar.get("timezero") else None,
        decay_corrected={"true": True, "false": False}.get(corrected),
        decay_time=number(sidecar.get("decaycorrectiontime")),
        source=path.name,
    )


def _find_columns(table: Table, sidecar: Mapping[str, Any]) -> tuple[dict[str, int], dict[str, str | None]]:
    """The column of each role in _TITLES that is there, and its unit."""
    columns: dict[str, int] = {}
    units: dict[str, str | None] = {}
    for column, title in enumerate(table.header):
        role, unit = _role(title)
        if role is None:
            if re.search("plasma|parent", title, re.IGNORECASE):  # leaving it out would silently change the result
                raise _unknown_columns(table, f"Cannot tell what the column {title!r} of {table.source} holds")
            continue
        if role in columns:
            raise PetsegError(
                f"{table.source} has two columns for one thing, {table.header[columns[role]]!r} and {title!r}. "
                "Remove one."
            )
        described = sidecar.get(plain_key(title))
        described = {plain_key(key): value for key, value in described.items()} if isinstance(described, dict) else {}
        columns[role], units[role] = column, unit or tidy_units(str(described.get("units")))
    if "time" not in columns or not columns.keys() & _BIDS.keys() or not table.rows:
        raise _unknown_columns(table, f"{table.source} has no times with blood values")
    return columns, units


def _role(title: str) -> tuple[str | None, str | None]:
    """What a column holds, and the unit in its title."""
    name, unit = split_title(title)
    words = title_words(name)
    if unit is None and words and words[-1] in SECONDS_PER:  # as in time_min
        unit, words = words[-1], words[:-1] or ["time"]
    role = next((role for role, pattern in _TITLES.items() if re.fullmatch(pattern, "".join(words))), None)
    if role == "value":  # PMOD's general title: its unit tells an activity from a fraction, but not which fraction
        role = "whole_blood" if becquerels_per_ml(unit) else None
    return role, unit


def _unknown_columns(table: Table, problem: str) -> PetsegError:
    found = f"Its titles are {listed(table.header)}." if table.header else "It has no row of titles."
    return PetsegError(
        f"{problem}. {found} Title the columns time, whole_blood_radioactivity, plasma_radioactivity and "
        "metabolite_parent_fraction, as in BIDS, or like sample-time[minutes] and whole-blood[kBq/cc], as in PMOD."
    )


def _seconds_per(unit: str | None, table: Table, *, is_bids: bool) -> float:
    """BIDS prescribes seconds. Any other table must state its unit of time."""
    seconds = SECONDS_PER.get(unit.lower()) if unit else unit_above(table) or (1.0 if is_bids else None)
    if seconds is None:
        stated = f"are in {unit!r}, an unknown unit" if unit else "have no unit"
        raise PetsegError(f"The times in {table.source} {stated}. Title their column time[s] or time[min].")
    return seconds


def write_blood(
    path: Path,
    blood: Blood,
    extra_columns: Mapping[str, Doubles] | None = None,
    sidecar: Mapping[str, Any] | None = None,
) -> None:
    """Write PMOD's format to a `.bld`, and otherwise a BIDS table with its JSON.

    Only BIDS takes `extra_columns`, which are activities in the blood's units, and the further fields of `sidecar`.
    """
    if path.suffix.lower() == ".bld":
        _write_pmod(path, blood)
        return
    columns = {"time": (blood.times, "s")}
    for name, values in blood.curves.items():
        columns[_BIDS[name]] = values, (blood.units or "n/a") if name in ACTIVITIES else "unitless"
    columns |= {title: (values, blood.units or "n/a") for title, values in (extra_columns or {}).items()}
    if blood.durations is not None:
        columns["frame_start"] = blood.times - blood.durations / 2, "s"
        columns["frame_end"] = blood.times + blood.durations / 2, "s"
    write_tsv(path, list(columns), np.column_stack([values for values, _ in columns.values()]).tolist())
    facts = {
        "WholeBloodAvail": blood.whole_blood is not None,
        "PlasmaAvail": blood.plasma is not None,
        "MetaboliteAvail": blood.parent_fraction is not None,
        "DispersionCorrected": False,
        "TimeZero": blood.time_zero,
        "DecayCorrected": blood.decay_corrected,
        "DecayCorrectionTime": blood.decay_time,
    }
    fields = dict(sidecar or {}) | {key: value for key, value in facts.items() if value is not None}
    write_json(path.with_suffix(".json"), fields | {title: {"Units": unit} for title, (_, unit) in columns.items()})


def _write_pmod(path: Path, blood: Blood) -> None:
    if becquerels_per_ml(blood.units):
        blood, unit = blood.in_units("kBq/mL"), "kBq/cc"
    else:
        unit = blood.units or "n/a"
    curves = {name: values for name, values in blood.curves.items() if name in _PMOD}
    titles = [f"{_PMOD[name]}[{unit if name in ACTIVITIES else '1/1'}]" for name in curves]
    cells = np.column_stack([blood.times, *curves.values()])
    measured = cells[np.isfinite(cells[:, 1:]).any(axis=1)].tolist()
    rows = ([cell if cell == cell else "NaN" for cell in row] for row in measured)
    write_tsv(path, ["sample-time[seconds]", *titles], rows)
