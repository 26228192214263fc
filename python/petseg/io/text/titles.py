"""What the titles of a table say: which columns are times, and in which unit."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import becquerels_per_ml
from petseg._core import PetsegError
from petseg.io.text.tables import Table
from petseg.model.timing import SECONDS_PER

_ROLES = {
    role: re.compile(rf"(frames?|acq|acquisition)?(t|times?)?({words})(frames?)?(times?)?")
    for role, words in {
        "start": "starts?|begin|onset|from",
        "end": "ends?|stop|to",
        "duration": "durations?|dur|length",
        "middle": "mid|middle|midpoint",
    }.items()
} | {"time": re.compile("(frame)?(t|times?)")}
_COUNTER_WORDS = {"frame", "row", "index", "number", "no", "nr", "n", "id", "unnamed", "0"}


def split_title(title: str) -> tuple[str, str | None]:
    """A title's name, and the unit in its brackets: "Time [min]" gives "Time" and "min"."""
    parts = re.fullmatch(r"([^(\[]*)[(\[](.*)[)\]]", title.strip())
    return (parts[1].strip(), parts[2].strip()) if parts else (title.strip(), None)


def title_words(title: str) -> list[str]:
    """The words of "frame_start", "Frame start" or "FrameStart", in lower case."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower())


def numbers_rows(table: Table, column: int) -> bool:
    """Whether a column only counts the rows, by its title and its cells."""
    return {*title_words(table.header[column])} <= _COUNTER_WORDS and table.counts_rows(column)


@dataclass(frozen=True)
class TimeColumns:
    """The columns of a table whose titles are understood in full as times.

    Attributes:
        table: The table.
        columns: The column of each of "start", "end", "duration", "middle" and plain "time" that is there.
        units: The seconds in the unit of those whose title states one.
    """

    table: Table
    columns: dict[str, int]
    units: dict[str, float]

    @classmethod
    def find(cls, table: Table) -> "TimeColumns":
        columns: dict[str, int] = {}
        units: dict[str, float] = {}
        for column, title in enumerate(table.header):
            role, unit = _time_title(title)
            if role is None or (columns and title in ("T", "t")):  # beside other times, T is a tumour
                continue
            if role in columns:
                raise PetsegError(
                    f"{table.source} has two columns for the {role}, {table.header[columns[role]]!r} and {title!r}. "
                    "Remove one."
                )
            columns[role] = column
            if unit:
                units[role] = unit
        return cls(table, columns, units)

    @classmethod
    def first(cls, table: Table) -> "TimeColumns":
        """The first column as the time, under a title of one word and perhaps a known unit."""
        _, *rest = title_words(table.header[0]) or [""]
        if len(rest) > 1 or not {*rest} <= {*SECONDS_PER}:
            return cls(table, {}, {})
        return cls(table, {"time": 0}, {"time": SECONDS_PER[rest[0]]} if rest else {})

    def unit(self) -> float | None:
        """The seconds in the unit that the column titles state, or else the rows above them."""
        return next(iter(self.units.values()), None) or unit_above(self.table)

    def seconds(self, role: str, default_unit: float) -> NDArray[np.float64]:
        """One of the columns in seconds. `default_unit` applies where the table states none at all."""
        column = self.columns[role]
        # PMOD gives the unit of both start and end on the first. A duration often has another unit than a start.
        shares_unit = {role, *self.units} == {"start", "end"} or {*self.units.values()} <= {1.0}
        if role not in self.units and not shares_unit:
            raise PetsegError(
                f"The column {self.table.header[column]!r} of {self.table.source} has no unit, and other times "
                "are not in seconds. Add the unit to its title, like (s) or (min)."
            )
        return self.table.numbers(column) * (self.units.get(role) or self.unit() or default_unit)

    def frames(self, default_unit: float) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Each frame's start and duration in seconds; None unless two columns settle them."""
        # A bare "time" could be any moment of the frame, so it settles nothing.
        roles = [role for role in ("start", "end", "duration", "middle") if role in self.columns]
        if len(roles) < 2:
            return None
        times = {role: self.seconds(role, default_unit) for role in roles[:3]}
        # Each column is a sum of the start and the duration, with these weights.
        weights = {"start": (1, 0), "end": (1, 1), "duration": (0, 1), "middle": (1, 0.5)}
        start, duration = np.linalg.solve([weights[role] for role in roles[:2]], [times[role] for role in roles[:2]])
        if roles[:3] == ["start", "end", "duration"]:
            rounding = 0.02 * (times["duration"] + (self.unit() or default_unit))
            if (wrong := np.abs(duration - times["duration"]) > rounding).any():
                raise self.table.error(int(wrong.argmax()), "start plus duration is not the end")
        return start, duration


def _time_title(title: str) -> tuple[str | None, float | None]:
    """The role of a column and the seconds in its unit. The role is None if any word of the title is unknown."""
    name, bracketed = split_title(title)
    words = title_words(name)
    is_pmod_end = words == ["end"] and not {*title_words(bracketed or "")} & {*SECONDS_PER}
    if bracketed and not (is_pmod_end and _could_be_activity(bracketed)):
        words += title_words(bracketed)
    units = {SECONDS_PER[word] for word in words if word in SECONDS_PER}
    key = "".join(word for word in words if word not in SECONDS_PER and word != "in")
    role = next((role for role, pattern in _ROLES.items() if pattern.fullmatch(key)), None)
    if not key and any(len(word) > 2 and word in SECONDS_PER for word in words):
        role = "time"  # titled "minutes"
    return (role, next(iter(units), None)) if len(units) < 2 else (None, None)


def _could_be_activity(unit: str) -> bool:
    """PMOD puts the unit of the values on the column of end times: kBq/cc, g/ml{SUVbw}, 1/1, or z for z-scores."""
    return bool(becquerels_per_ml(unit)) or "/" in unit or unit.lower().startswith(("suv", "count", "cnts", "z"))


def unit_above(table: Table) -> float | None:
    """The seconds in the time unit that the title rows state, as in "(min)", "in minutes" or "Time unit: min"."""
    text = "\n".join(table.preamble).lower()
    explicit = re.findall(r"\btimes?(?:[ _]?units?\b[^\w\n]*| ?[(\[](?=[a-z]+[)\]]))([a-z]+)", text)
    if unknown := [word for word in explicit if word not in SECONDS_PER]:
        raise PetsegError(f"{table.source} gives the times in {unknown[0]!r}, an unknown unit. Use s, min, h or ms.")
    stated = re.findall(r"(?:\bin |[(\[]|\bunits?\b[^\w\n]*)([a-z]+)\b(?![ /]?\d|/)", text)
    units = {SECONDS_PER[word] for word in explicit or stated if word in SECONDS_PER}
    # "60 min scan" and "day 2" say nothing of the columns. Any other mention of a unit might.
    mentioned = re.findall(r"(?<![\w/^-])(?<!\d )[a-z]{2,}\b", text)
    unclear = [word for word in mentioned if SECONDS_PER.get(word, 1) != 1 and word != "day"]
    if len(units) > 1 or (unclear and not units):
        raise PetsegError(
            f"The title rows of {table.source} leave the unit of time unclear. Put it in each column's title, like "
            "(s) or (min)."
        )
    return next(iter(units), None)
