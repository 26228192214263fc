"""Class curves for supervised clustering, as a table: the time, then a column for each class."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.io.text.tables import Table, read_table, write_tsv
from petseg.io.text.titles import TimeColumns, numbers_rows, unit_above
from petseg.model.timing import Timing
from petseg.supervised import Classes

ClassSource = str | os.PathLike[str] | Classes | Mapping[str, Any]

FORMAT_VERSION = 1


def load_classes(source: ClassSource, timing: Timing | None = None) -> Classes:
    """Read class curves.

    Args:
        source: A table, Classes, or what a result's settings record of them.
        timing: Of the scan to be clustered. Times without a unit are minutes, and are refused if they do not suit it.
    """
    if isinstance(source, Classes):
        return source
    if isinstance(source, Mapping):
        return Classes(**source)
    table = read_table(Path(source))
    notes = " ".join(table.preamble).lower()
    if (version := re.search(r"petseg classes\W+format\W+(\d+)", notes)) and int(version[1]) != FORMAT_VERSION:
        raise PetsegError(
            f"{table.source} has format {version[1]}, and this petseg reads {FORMAT_VERSION}. Upgrade it."
        )
    if not version and any(re.fullmatch(r"-?\d*[.,]\d+", title) for title in table.header):
        raise PetsegError(f"The first row of {table.source} is neither all titles nor all numbers. Correct that line.")
    # In a table that petseg wrote, a class may have any name, even one like a time's.
    is_ours = version and table.header[:1] == ["time_s"] and table.rows
    times, taken = (table.numbers(0), {0}) if is_ours else _times(table, timing)
    columns = [column for column in range(table.width) if column not in taken and not table.is_remark(column)]
    names = [table.header[column] if table.header else f"class_{column}" for column in columns]
    values = table.matrix(columns)
    try:
        return Classes(tuple(names), times, values, "body" if re.search(r"\bmask\W+body\b", notes) else "given")
    except PetsegError as error:
        raise PetsegError(f"{table.source}: {error}") from None


def _times(table: Table, timing: Timing | None) -> tuple[NDArray[np.float64], set[int]]:
    """The middle of each row's frame in seconds, and the columns that are not classes."""
    if not table.rows:
        raise PetsegError(f"{table.source} has no rows of numbers. Give a row for each time.")
    found = TimeColumns.find(table)
    taken = {*found.columns.values()}
    if table.header and numbers_rows(table, 0):
        taken.add(0)
    if not taken and table.header:  # the time comes first, in any language
        found, taken = TimeColumns.first(table), {0}
    if frames := found.frames(default_unit=1):
        start, duration = frames
        return start + duration / 2, taken
    role = next((role for role in ("middle", "time") if role in found.columns), None)
    if role:
        times, unit = found.seconds(role, default_unit=60), found.unit()
    elif table.header:
        title = table.header[min(found.columns.values(), default=0)]
        raise PetsegError(
            f"Cannot tell the times of {table.source} from the column {title!r}. Title their column time_s or "
            "time_min, or give frame_start and frame_end."
        )
    else:
        unit, taken = unit_above(table), {0}
        times = table.numbers(0) * (unit or 60)
    if unit is None and timing is not None and times[-1] > 20 * timing.end[-1]:
        raise PetsegError(
            f"The times in {table.source} have no unit and run to {times[-1] / 60:g}, which as minutes is far beyond "
            "the scan. Title their column time_s or time_min."
        )
    return times, taken


def write_classes(path: Path, classes: Classes) -> None:
    write_tsv(path, ["time_s", *classes.names], np.column_stack([classes.times, classes.values]).tolist())
    notes = f"# petseg classes: format {FORMAT_VERSION}\n# mask: {classes.mask}\n"
    path.write_bytes(notes.encode() + path.read_bytes())
