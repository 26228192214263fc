"""Frame times from .json, .sif, .acqtimes and plain tables."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.io.text.sidecar import read_sidecar, sidecar_timing
from petseg.io.text.tables import Table, is_number, parse_table, read_lines
from petseg.io.text.titles import TimeColumns, numbers_rows, title_words, unit_above
from petseg.model.timing import Timing

Frames = str | os.PathLike[str] | Timing | Sequence[float] | NDArray[np.floating]
"""Frame times: text like "30x10,15x60", a timing file, a Timing, or durations in seconds."""

# After the date, in whatever form, and the time of day come the numbers of frames and of columns.
_SIF_HEADER = re.compile(
    r".{0,40}?\d:\d\d\S{0,20}(?:\s+(?:[A-Za-z]{1,4}|[-+]\d\d:?\d\d|(?:19|20)\d\d)){0,3}\s+(\d{1,9})\s+\d\b"
)
_COUNT = re.compile(r"\s*(\d{1,9})[\s,;]*(#.*)?")
_HOW_TO_TITLE = "Title them frame_start and frame_end, or frame_start and duration, with a unit like (s) or (min)."

_Frames = tuple[NDArray[np.float64] | None, NDArray[np.float64]]
"""Starts, None where the frames follow each other from zero, and durations."""


def load_timing(frames: Frames) -> Timing:
    """The timing that `--frames` gives."""
    if isinstance(frames, Timing):
        return frames
    if isinstance(frames, str) and not os.path.exists(os.path.expanduser(frames)):  # noqa: PTH110, PTH111 - may be long
        return Timing.parse(frames)
    if isinstance(frames, str | os.PathLike):
        return read_timing(Path(frames))
    return Timing.from_durations(frames)


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Add where bad times came from, and the cure, to an error about them."""
    try:
        yield
    except PetsegError as error:
        raise PetsegError(f"{source}: {error} Correct it, or give the times with --frames.") from None


def read_timing(path: Path) -> Timing:
    if path.suffix.lower() == ".json":
        fields = read_sidecar(path)
        with blaming(path.name):
            timing = sidecar_timing(fields)
        if timing is None:
            raise PetsegError(f"{path.name} has no FrameTimesStart and FrameDuration. Add them, in seconds.")
        return timing
    lines = read_lines(path)
    stated = _take_count(lines, path)
    table = parse_table(lines, path.name)
    counted = stated is not None
    if counted and stated != len(table.rows):
        raise PetsegError(f"{path.name} announces {stated} frames but lists {len(table.rows)}. Correct it.")
    if not table.rows:
        raise PetsegError(f"{path.name} lists no frames. Give a row of numbers for each.")
    is_titled = TimeColumns.find(table).columns if counted else table.header
    start, duration = _by_title(table) if is_titled else _by_position(table, ends=counted)
    with blaming(path.name):
        return Timing.from_durations(duration) if start is None else Timing(start, duration)


def _take_count(lines: list[str], path: Path) -> int | None:
    """The frame count that .sif and .acqtimes state above their rows of start and end. Its line is blanked."""
    content = [index for index, line in enumerate(lines) if line.strip(" \t,;")[:1] not in ("", "#")]
    # Above a list of durations, a lone number is the first of them.
    rows = [lines[index].partition("#")[0].strip(' \t,;"') for index in content]
    counted = path.suffix.lower() == ".acqtimes" or not all(map(is_number, rows[-1:])) or _lists_pairs(rows)
    for index in content[:3]:
        found = _SIF_HEADER.match(lines[index]) or (counted and _COUNT.fullmatch(lines[index]))
        if found:
            lines[index] = ""
            return int(found[1])
        if lines[index].lstrip()[0].isdigit():
            break
    return None


def _lists_pairs(rows: list[str]) -> bool:
    """Whether rows like "0,10" below a count are that many pairs, and not durations with a decimal comma."""
    return len(rows) > 1 and rows[0] == str(len(rows) - 1) and all("," in row for row in rows[1:])


def _by_title(table: Table) -> _Frames:
    """Times without a unit are seconds, as in BIDS."""
    times = TimeColumns.find(table)
    if frames := times.frames(default_unit=1):
        return frames
    # Durations alone start at zero and have no gaps, so no other column may be left that could say otherwise.
    understood = [column for role, column in times.columns.items() if role != "time"]
    unused = [
        title
        for column, title in enumerate(table.header)
        if column not in understood and not numbers_rows(table, column) and _could_be_times(table, column)
    ]
    if unused:
        raise PetsegError(
            f"Cannot tell what the column {unused[0]!r} of {table.source} is, or its unit. "
            f"The frames need two columns. {_HOW_TO_TITLE}"
        )
    if "duration" not in times.columns:
        raise PetsegError(f"The columns of {table.source} do not give the frames' starts and ends. {_HOW_TO_TITLE}")
    return None, times.seconds("duration", default_unit=1)


def _could_be_times(table: Table, column: int) -> bool:
    """Whether it has numbers, or clock times."""
    return any(is_number(cell.replace(":", "")) for cell in table.texts(column))


def _by_position(table: Table, *, ends: bool) -> _Frames:
    """A table without column titles, where only one reading fits. With `ends`, it begins with starts and ends."""
    # Titles of several words cannot be matched to columns that spaces part, and must not be passed over.
    above = {*title_words(" ".join(table.preamble[-1:]))}
    has_titles = above & {"start", "end", "duration", "length", "mid", "middle"} and table.width > 1
    if not ends and (table.width > 3 or has_titles):
        raise PetsegError(f"Cannot tell which columns of {table.source} are the frame times. {_HOW_TO_TITLE}")
    if lone := [line for line in table.preamble if is_number(line.strip(' \t,;"'))]:
        raise PetsegError(f"{table.source} has the lone number {lone[0]} above its columns. {_HOW_TO_TITLE}")
    columns = table.matrix(range(min(table.width, 2) if ends else table.width)).T * (unit_above(table) or 1)
    if len(columns) == 1:
        if ends or (len(table.rows) > 3 and (np.diff(columns[0]) > 0).all()):
            raise PetsegError(f"{table.source} has one column that could be starts, ends or durations. Title it.")
        return None, columns[0]
    if len(columns) == 3:
        if np.allclose(columns[0] + columns[1], columns[2]):
            return columns[0], columns[1]
        if np.allclose(columns[0] + columns[2], columns[1]):
            return columns[0], columns[2]
        if not table.counts_rows(0):
            raise PetsegError(f"Cannot tell what the columns of {table.source} are. Title them frame_start and so on.")
        columns = columns[1:]
    start, second = columns
    if not ends and (second > start).all():
        # Both readings may be possible. The one in which more frames meet is meant.
        as_ends, as_durations = (start[1:] - end[:-1] for end in (second, start + second))
        joins = [np.count_nonzero(abs(gaps) < 1e-3) if (gaps > -1).all() else -1 for gaps in (as_ends, as_durations)]
        if joins[0] == joins[1] >= 0 and start.any():
            raise PetsegError(
                f"The second column of {table.source} could be ends or durations. Title it frame_end or duration."
            )
        ends = bool(joins[0] >= joins[1])
    return start, second - start if ends else second
