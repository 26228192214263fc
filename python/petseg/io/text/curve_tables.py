"""Tables of curves: BIDS and plain tables, PMOD's .tac and Turku PET Centre's .dft."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import SUV_UNITS, becquerels_per_ml, number, tidy_units
from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.io.text.sidecar import ACQUISITION_KEYS, read_legend
from petseg.io.text.tables import Table, parse_table, plain_key, read_lines, write_tsv
from petseg.io.text.timing_files import Frames, blaming, load_timing
from petseg.io.text.titles import TimeColumns, numbers_rows, split_title, unit_above
from petseg.model.curves import Curves
from petseg.model.timing import SECONDS_PER, Timing

__all__ = ["read_curves", "write_dft", "write_tac"]

_BIDS_TIMES = {"framestart", "frameend", "frametimesstart", "frametimesend", "frameduration"}
_WEIGHTS = ("weight", "weights")


def read_curves(path: str | Path, *, frames: Frames | None = None) -> Curves:
    """Read anyone's curves: a row for each frame, and a column for each region.

    The unit of time must be stated, or follow from the BIDS titles frame_start and frame_end. The regions are
    numbered from 1, unless a JSON file beside the table lists their `Labels`.

    Args:
        path: A BIDS `_tacs.tsv`, a PMOD `.tac`, a Turku `.dft` or a plain table with titles.
        frames: The frame times, in place of the table's.
    """
    path = existing(path)
    lines = read_lines(path)
    legend = read_legend(path)
    content = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if content and re.match(r"DFT1?\s", content[0]):
        table, volumes = _dft_table(lines, path.name)
    else:
        table, volumes = parse_table(lines, path.name), {}
    if not table.header or not table.rows:
        raise PetsegError(f"{path.name} needs titles, like frame_start, frame_end and liver, above rows of numbers.")

    times = TimeColumns.find(_with_time_units(table, legend))
    regions = [column for column in range(table.width) if _is_region(times, column)]
    timing = _timing(times) if frames is None else load_timing(frames)
    if len(timing) != len(table.rows):
        raise PetsegError(f"--frames gives {len(timing)} frames but {path.name} has {len(table.rows)}. Correct it.")
    titled = [_name_and_unit(table.header[column]) for column in regions]
    names = tuple(name for name, _ in titled)
    if not names or "" in names or len({*names}) < len(names):
        raise PetsegError(f"{path.name} needs a column for each region, each under a title of its own. Correct it.")
    labels = legend.get("Labels")
    is_labelled = isinstance(labels, list) and len(labels) == len(names) and all(type(n) is int for n in labels)
    return Curves(
        values=table.matrix(regions, missing=True),
        labels=tuple(labels) if is_labelled and labels else tuple(range(1, len(names) + 1)),
        names=names,
        volumes_mm3=np.array([volumes.get(name, np.nan) for name in names]),
        timing=timing,
        metadata={key: legend[key] for key in ACQUISITION_KEYS if key in legend},
        units=_units(times, legend, [unit for _, unit in titled]),
    )


def _is_region(times: TimeColumns, column: int) -> bool:
    table = times.table
    is_weight = plain_key(table.header[column]) in _WEIGHTS  # of each frame, in a fit
    return not (column in times.columns.values() or is_weight or numbers_rows(table, column) or table.is_remark(column))


def _with_time_units(table: Table, legend: Mapping[str, Any]) -> Table:
    """With the time unit in the title of each column for which the JSON file, or else BIDS, states one."""
    header = []
    for title in table.header:
        described = legend.get(title)
        unit = described.get("Units") if isinstance(described, dict) else None
        if unit is None and plain_key(title) in _BIDS_TIMES and not unit_above(table):
            unit = "s"
        is_time = plain_key(title) in _BIDS_TIMES or str(unit).lower() in SECONDS_PER
        header.append(f"{title} ({unit})" if unit and is_time else title)
    return replace(table, header=header)


def _timing(times: TimeColumns) -> Timing:
    table = times.table
    single = next((role for role in ("middle", "time") if role in times.columns), None)
    if not single and len(times.columns) < 2:
        raise PetsegError(
            f"Cannot tell the frame times from the titles of {table.source}, which begin {table.header[:3]}. Title "
            "them frame_start and frame_end, with a known unit like (s) or (min), or give them with --frames."
        )
    if times.unit() is None:
        title = table.header[min(times.columns.values())]
        raise PetsegError(f"{table.source} does not state its unit of time. Retitle {title!r} with (s) or (min).")
    frames = times.frames(default_unit=1)
    if frames is None and single:
        frames = _around(times.seconds(single, default_unit=1))
    if frames is None:
        raise PetsegError(
            f"{table.source} has one time for each frame, and these are not the middles of frames that follow each "
            "other from zero. Give the columns frame_start and frame_end, or the times with --frames."
        )
    with blaming(table.source):
        return Timing(*frames)


def _around(middles: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """The frames from zero, without gaps, that have these middles; None unless they lengthen as real frames do."""
    edges = [0.0]
    for middle in middles:
        edges.append(2 * middle - edges[-1])
    duration = np.diff(edges)
    # A gap, a late start, or times that are really starts or ends make the durations swing from frame to frame.
    swings = (duration[1:] < 0.9 * duration[:-1]).any()
    return None if swings or duration[0] <= 0 else (np.array(edges[:-1]), duration)


def _known_unit(text: str | None) -> str | None:
    unit = tidy_units(text)
    return unit if unit == SUV_UNITS or becquerels_per_ml(unit) else None


def _name_and_unit(title: str) -> tuple[str, str | None]:
    """Brackets hold a unit in "liver (kBq/mL)", and part of the name in "kidney (left)"."""
    name, bracketed = split_title(title)
    unit = _known_unit(bracketed)
    return (name or title, unit) if unit else (title, None)


def _units(times: TimeColumns, legend: Mapping[str, Any], own: list[str | None]) -> str | None:
    """The one unit of the values, wherever it is stated."""
    table = times.table
    radioactivity = legend.get("radioactivity")
    stated = [legend.get("Units"), radioactivity.get("Units") if isinstance(radioactivity, dict) else None]
    if "end" in times.columns:  # as PMOD does
        bracketed = split_title(table.header[times.columns["end"]])[1] or ""
        stated.append(bracketed if "/" in bracketed and bracketed != "1/1" else _known_unit(bracketed))
    stated += [_known_unit(word) for word in re.findall(r"\w+/[\w{}]+|^SUV$", "\n".join(table.preamble))]
    units = {tidy_units(str(unit)) for unit in [*stated, *own] if unit} - {None}
    if len(units) > 1:
        raise PetsegError(f"{table.source} has values in {' and '.join(sorted(map(str, units)))}. Convert them to one.")
    return next(iter(units), None)


def _dft_table(lines: list[str], source: str) -> tuple[Table, dict[str, float]]:
    """A .dft file as a table with one row of titles, and its regions' volumes. `write_dft` gives the layout."""
    at = [index for index, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")][:4]
    kind = re.match(r"(Times?)\s*\((.*?)\)(.*)", lines[at[-1]].strip(), re.IGNORECASE)
    if len(at) < 4 or not kind:
        raise PetsegError(f"The fourth line of {source} must begin like Times (min). Correct it.")
    separator = "\t" if "\t" in lines[at[0]].strip() else None
    (_, *names), (_, *sides), (unit, *planes) = (lines[index].strip().split(separator) for index in at[:3])
    for further in (sides, planes):
        # The side always belongs to a name, and the plane only where it tells two regions apart.
        counts = Counter(names)
        if len(further) == len(names):
            names = [
                f"{name}_{word}" if word != "." and (further is sides or counts[name] > 1) else name
                for name, word in zip(names, further, strict=True)
            ]
    table = parse_table([""] * (at[-1] + 1) + lines[at[-1] + 1 :], source)
    roles = ["start", "end"] if kind[1].lower() == "times" else ["middle"]
    if table.width != len(roles) + len(names) or table.header:
        raise PetsegError(
            f"Each row of {source} must have its {' and '.join(roles)}, and a number for each of the {len(names)} "
            "names on the first line. Correct it; a name cannot have a space."
        )
    header = [f"{role} ({kind[2]})" for role in roles] + names
    volumes = {name: number(word) or np.nan for name, word in zip(names, kind[3].split(), strict=False)}
    return replace(table, header=header, preamble=[unit]), volumes


def write_tac(path: Path, curves: Curves) -> None:
    """PMOD has the unit of activity in the title of the end-time column."""
    times, values, converted = _columns(curves)
    unit = "kBq/cc" if converted else {"g/mL": "g/ml{SUVbw}", None: "1/1"}.get(curves.units, curves.units)
    rows = [[value if value == value else "NaN" for value in row] for row in np.hstack([times, values]).tolist()]
    write_tsv(path, ["start[seconds]", f"end[{unit}]", *_words(curves)], rows)


def write_dft(path: Path, curves: Curves) -> None:
    """Four title lines: names; study and side; unit and plane; time unit and volumes in mm3. A dot is missing."""
    times, values, converted = _columns(curves)
    dots = ["."] * len(curves.names)
    unit = "kBq/mL" if converted else "_".join((curves.units or "unknown").split())
    rows = [["petseg", *dots], [unit, *dots], ["Times (min)", *curves.volumes_mm3.tolist()]]
    rows += np.hstack([times / 60, values]).tolist()
    write_tsv(path, ["DFT", *_words(curves)], ([cell if cell == cell else "." for cell in row] for row in rows))


def _columns(curves: Curves) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]:
    """Starts and ends; the values; and whether those are now the kBq/mL that both programs expect."""
    if curves.timing is None:
        raise PetsegError("These curves have no frame times. Make them again with --frames, like 30x10,15x60,4x300.")
    per_ml = becquerels_per_ml(curves.units)
    times = np.column_stack([curves.timing.start, curves.timing.end])
    return times, curves.values * per_ml / 1000 if per_ml else curves.values, bool(per_ml)


def _words(curves: Curves) -> list[str]:
    """The names without the spaces and quotes that would split a column, and still distinct."""
    words = ["_".join(name.replace('"', "'").split()) for name in curves.names]
    return [word if words.count(word) == 1 else f"{word}_{n}" for word, n in zip(words, curves.labels, strict=True)]
