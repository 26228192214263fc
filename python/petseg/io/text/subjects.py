"""A subject's weight, height, sex, group and dose, from a sidecar, the tables of a BIDS data set or a cohort table."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from petseg._base.units import BECQUERELS, activity_unit, kilograms_per, number
from petseg._core import PetsegError
from petseg.io.paths import bids_folders, find, stem
from petseg.io.text.sidecar import read_legend
from petseg.io.text.tables import MISSING, Table, is_number, parse_table, plain_key, read_text
from petseg.io.text.titles import split_title, title_words
from petseg.model.scan import Scan

QUANTITIES = {
    "weight": ("weight", "bodyweight", "patientweight", "animalweight", "bodymass"),
    "dose": ("dose", "injecteddose", "injectedactivity", "injectedradioactivity"),
    "height": ("height", "bodyheight"),
}
"""The titles of each quantity's column, which a unit may follow."""

_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F", "o": "O", "other": "O"}


def _unit_size(quantity: str, unit: str) -> float | None:
    """How many kilograms, megabecquerels or metres `unit` is; None if it is no unit of the quantity."""
    if quantity == "weight":
        return kilograms_per(unit)
    if quantity == "dose":
        return BECQUERELS[name] / 1e6 if (name := activity_unit(unit)) else None
    return {"m": 1.0, "meter": 1.0, "metre": 1.0, "cm": 0.01, "mm": 0.001}.get(unit.lower().removesuffix("s"))


def quantity_column(table: Table, quantity: str) -> tuple[int, str | None] | None:
    """The column of one of `QUANTITIES`, and the unit in its title, as in "weight (g)" or "dose_mbq"."""
    found = []
    for column, title in enumerate(table.header):
        name, unit = split_title(title)
        *first, last = re.split(r"[\s_,.-]+", name)
        if unit is None and first and _unit_size(quantity, last):
            name, unit = " ".join(word for word in first if word != "in"), last
        if plain_key(name) in QUANTITIES[quantity]:
            found.append((column, unit))
    if len(found) > 1:
        titles = " and ".join(repr(table.header[column]) for column, _ in found)
        raise PetsegError(f"{table.source} has both {titles} for the {quantity}. Remove or retitle one.")
    return found[0] if found else None


def read_quantity(table: Table, row: int, quantity: str, legend: Mapping[str, Any], default_unit: str) -> float | None:
    """One row's value in kilograms, megabecquerels or metres; None if it has none.

    The unit is the one in the title, in the `legend` (the JSON file beside a BIDS table) or in a column of units.
    """
    if (found := quantity_column(table, quantity)) is None:
        return None
    column, in_title = found
    title = table.header[column]
    value = table.number(row, column, missing=True)
    if value != value:
        return None
    described = legend.get(title)
    beside = table.find(f"{title} units", f"{title} unit")
    stated = [
        in_title,
        described.get("Units") if isinstance(described, dict) else None,
        None if beside is None else table.rows[row][beside],
    ]
    units = [str(unit) for unit in stated if unit and str(unit).lower() not in MISSING] or [default_unit]
    size, *others = {_unit_size(quantity, unit) for unit in units}
    if size is None or others:
        raise PetsegError(
            f"The column {title!r} of {table.source} is in {' and '.join(map(repr, units))}, which is not one known "
            f"unit of {quantity}. State one like {default_unit or 'MBq'}, or retitle the column."
        )
    if value <= 0:
        raise table.error(row, f"the {quantity} is {value:g}, and must be positive or n/a")
    return value * size


@dataclass(frozen=True)
class SubjectFacts:
    """What a BIDS data set says of one scan's subject. Each is None where it says nothing that can be read.

    Attributes:
        origins: For each fact, the kind of file that gave it.
        doubts: For each fact that is stated but cannot be read, why not.
    """

    weight: float | None = None
    dose: float | None = None
    height: float | None = None
    sex: str | None = None
    group: str | None = None
    origins: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)


def describe(scan: Path, fields: Mapping[str, Any]) -> SubjectFacts:
    """From the sidecar's `fields`, else the table of scans, of sessions or of participants, in that order.

    A fact that is stated but unreadable stays unknown, and is never replaced by a more general one.
    """
    facts: dict[str, Any] = {}
    origins: dict[str, str] = {}
    doubts: dict[str, str] = {}
    sources = {"BIDS sidecar": partial(_from_sidecar, fields)}
    sources |= {kind: partial(_from_row, *place) for kind, place in _rows(scan)}
    for fact in ("weight", "dose", "height", "sex", "group"):
        for origin, read in sources.items():
            try:
                value = read(fact)
            except PetsegError as error:
                doubts[fact] = str(error)
                break
            if value is not None:
                facts[fact], origins[fact] = value, origin
                break
    return SubjectFacts(**facts, origins=origins, doubts=doubts)


def with_subject(scan: Scan, path: Path, fields: Mapping[str, Any]) -> Scan:
    """`scan` with what BIDS says of its subject and dose in place of what its header says."""
    found = describe(path, fields)
    subject, metadata, origins, doubts = scan.subject, dict(scan.metadata), dict(scan.origins), dict(scan.doubts)
    subject = replace(subject, height_m=found.height or subject.height_m, sex=found.sex or subject.sex)
    if found.weight:
        subject, origins["weight"] = replace(subject, weight_kg=found.weight), found.origins["weight"]
    elif "weight" in found.doubts:
        subject = replace(subject, weight_kg=None)
        doubts["BodyWeight"] = f"{found.doubts['weight']} Or give the weight in kg with --weight."
    if "dose" in found.doubts and "InjectedRadioactivity" in fields:
        metadata.pop("InjectedRadioactivityUnits", None)  # or the header's unit would apply to the sidecar's amount
        doubts["InjectedRadioactivity"] = f"{found.doubts['dose']} Or give the dose in MBq with --dose."
    elif found.dose and not number(fields.get("InjectedRadioactivity")):
        dose = {"InjectedRadioactivity": found.dose, "InjectedRadioactivityUnits": "MBq"}
        metadata |= dose
        origins |= dict.fromkeys(dose, found.origins["dose"])
    return replace(scan, subject=subject, metadata=metadata, origins=origins, doubts=doubts)


def _from_sidecar(fields: Mapping[str, Any], fact: str) -> float | str | None:
    if fact == "sex":
        return _SEXES.get(str(fields.get("PatientSex")).lower())
    # Each key, with the unit that its standard gives it.
    keys = {
        "weight": {"BodyWeight": "kg", "PatientWeight": "kg"},
        "dose": {"InjectedRadioactivity": "", "RadionuclideTotalDose": "Bq"},
        "height": {"PatientSize": "m"},
    }
    for key, default_unit in keys.get(fact, {}).items():
        stated, unit = fields.get(key), str(fields.get(f"{key}Units", default_unit))
        if str(stated).lower() in (*MISSING, "none", "unknown") or number(stated) == 0:
            continue
        value, size = number(stated), _unit_size(fact, unit)
        if value is None or value < 0 or size is None:
            raise PetsegError(f"The sidecar's {key} is {stated!r}, in the unit {unit!r}. Correct it, or {key}Units.")
        return value * size
    return None


def _rows(scan: Path) -> Iterator[tuple[str, tuple[Path, str, str]]]:
    """The tables that may have a row for the scan, nearest first: each file, its key column and the scan's key."""
    entities = {part.partition("-")[0]: part for part in stem(scan).split("_")}
    if not scan.name.startswith("sub-"):
        return
    subject, session = entities["sub"], entities.get("ses")
    wanted = [("scans.tsv", "_".join(filter(None, [subject, session, "scans.tsv"])), "filename", scan.name)]
    if session:
        wanted.append(("sessions.tsv", f"{subject}_sessions.tsv", "session_id", session))
    wanted.append(("participants.tsv", "participants.tsv", "participant_id", subject))
    folders = bids_folders(scan)[::-1]
    for kind, name, column, key in wanted:
        if file := next(filter(None, (find(folder, name) for folder in folders)), None):
            yield kind, (file, column, key)


@lru_cache(maxsize=4)
def _parsed(text: str, source: str, key_title: str) -> Table:
    """Every scan of a cohort asks for the same table of participants."""
    return parse_table(text.split("\n"), source, titles=[key_title, *QUANTITIES, "sex", "group"])


def _from_row(file: Path, key_title: str, key: str, fact: str) -> float | str | None:
    table = _parsed(read_text(file), file.name, key_title)
    if (keys := table.find(key_title)) is None:
        raise PetsegError(f"{file.name} has no column {key_title}. Add it.")
    # A scan is listed with its folder, and people leave out "sub-".
    spellings = (key, key.partition("-")[2])
    rows = [row for row, cell in enumerate(table.texts(keys)) if cell.rpartition("/")[2] in spellings]
    if not rows:
        return None
    values = {_cell(fact, table, row, file) for row in rows}
    if len(values) > 1:
        raise PetsegError(f"{file.name} has several rows for {key}, which differ in the {fact}. Keep one.")
    return values.pop()


def _cell(fact: str, table: Table, row: int, file: Path) -> float | str | None:
    if fact not in QUANTITIES:
        cell = "" if (column := table.find(fact)) is None else table.rows[row][column]
        if fact == "sex":
            return _SEXES.get(cell.lower())
        return None if cell.lower() in MISSING else cell
    legend = read_legend(file)
    if fact != "weight":
        # Without a unit, a height could be in metres or centimetres, and a dose could be a drug's.
        with suppress(PetsegError):
            return read_quantity(table, row, fact, legend, default_unit="")
        return None
    if quantity_column(table, fact) is None:
        for column, title in enumerate(table.header):
            if "weight" in title_words(title) and is_number(table.rows[row][column]):
                raise PetsegError(f"If the column {title!r} of {file.name} is the body weight, title it weight.")
    weight = read_quantity(table, row, fact, legend, default_unit="kg")
    if weight is None and file.name.endswith("_sessions.tsv") and _is_weighed(table):
        # The weight changes from session to session, so the participant's is not this one's.
        raise PetsegError(f"{file.name} has no weight for this session, though it has for others. Add it.")
    return weight


def _is_weighed(table: Table) -> bool:
    found = quantity_column(table, "weight")
    return found is not None and any(map(is_number, table.texts(found[0])))
