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
from petseg.io.text.tables import Table, parse_table, plain_key, read_lines
from petseg.model.timing import SECONDS_PER, Timing

Frames = str | os.PathLike[str] | Timing | Sequence[float] | NDArray[np.floating]
"""Frame times: text like "30x10,15x60", a timing file, a Timing, or durations in seconds."""

_ROLES = {
    "start": re.compile("(frame)?(times?)?(start|begin|onset|from)(times?)?"),
    "end": re.compile("(frame)?(times?)?(end|stop|to)(times?)?"),
    "duration": re.compile("(frame)?(durations?|dur|length)"),
    "middle": re.compile("(frame)?(times?)?(mid|middle|midpoint)(times?)?"),
}
_SIF_HEADER = re.compile(r"\s*\d+[-/.]\d+[-/.]\d+\s+\d+:\d+:\d+\s+(\d{1,9})\s")
_COUNT = re.compile(r"\s*(\d{1,9})[\s,;]*(#.*)?")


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
    if stated is not None and stated != len(table.rows):
        raise PetsegError(f"{path.name} announces {stated} frames but lists {len(table.rows)}. Correct it.")
    start, duration = _by_title(table) or _by_position(table, ends=stated is not None)
    with blaming(path.name):
        return Timing.from_durations(duration) if start is None else Timing(start, duration)


def _take_count(lines: list[str], path: Path) -> int | None:
    """The frame count that .sif and .acqtimes state above their rows of start and end. Its line is blanked."""
    content = [index for index, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")]
    counted = path.suffix.lower() == ".acqtimes" or (content and not _COUNT.fullmatch(lines[content[-1]]))
    for index in content[:3]:
        found = _SIF_HEADER.match(lines[index]) or (counted and _COUNT.fullmatch(lines[index]))
        if found:
            lines[: index + 1] = [""] * (index + 1)
            return int(found[1])
        if lines[index].lstrip()[0].isdigit():
            break
    return None


_Columns = tuple[NDArray[np.float64] | None, NDArray[np.float64]]


def _by_title(table: Table) -> _Columns | None:
    found: dict[str, tuple[int, float | None]] = {}
    for column, title in enumerate(table.header):
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower())
        unit = next((SECONDS_PER[word] for word in words if word in SECONDS_PER), None)
        bare = re.sub(r"[(\[].*", "", title)  # PMOD puts the unit of activity on the end column
        keys = plain_key(bare), "".join(word for word in words if word not in SECONDS_PER and word != "in")
        for role, pattern in _ROLES.items():
            if any(map(pattern.fullmatch, keys)):
                found.setdefault(role, (column, unit))
    shared = next((unit for _, unit in found.values() if unit), None) or _unit_in_title(table)
    times = {role: table.numbers(column) * (unit or shared) for role, (column, unit) in found.items()}
    start, end, duration = times.get("start"), times.get("end"), times.get("duration")
    if start is not None and end is not None:
        if duration is not None and not np.allclose(end - start, duration, 0.02, 0.02 * shared):
            row = int(np.abs(end - start - duration).argmax())
            raise table.error(row, "start plus duration is not the end")
        return start, end - start
    if duration is None:
        return None
    if start is None and end is not None:
        start = end - duration
    return (times["middle"] - duration / 2 if start is None and "middle" in times else start), duration


def _unit_in_title(table: Table) -> float:
    # "60 min scan" names no unit; "(min)" and "in minutes" do.
    named = re.findall(r"(?:\bin |[(\[])([a-z]{2,})", " ".join(table.preamble + table.header).lower())
    return next((SECONDS_PER[word] for word in named if word in SECONDS_PER), 1.0)


def _by_position(table: Table, *, ends: bool) -> _Columns:
    if not ends and (table.width > 3 or (table.header and table.width != 2) or not table.rows):
        raise PetsegError(
            f"Cannot tell which columns of {table.source} are the frame times. "
            "Title them frame_start and frame_end, or frame_start and duration, in seconds."
        )
    columns = table.matrix(range(min(table.width, 2) if ends else table.width)).T * _unit_in_title(table)
    if len(columns) == 1:
        if ends or (len(table.rows) > 3 and (np.diff(columns[0]) > 0).all()):
            raise PetsegError(f"{table.source} has one column that could be starts, ends or durations. Title it.")
        return None, columns[0]
    if len(columns) == 3:
        if np.allclose(columns[0] + columns[1], columns[2]):
            return columns[0], columns[1]
        if np.allclose(columns[0] + columns[2], columns[1]):
            return columns[0], columns[2]
        if (np.diff(table.numbers(0)) != 1).any():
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
