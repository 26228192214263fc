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
from petseg.model.timing import SECONDS_PER, Timing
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
    if any(re.fullmatch(r"-?\d*[.,]\d+", title) for title in table.header):
        raise PetsegError(f"The first row of {table.source} is neither all titles nor all numbers. Correct that line.")
    times, taken = _times(table, timing)
    columns = [column for column in range(table.width) if column not in taken]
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
    titles = [re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower()) for title in table.header]
    # Spreadsheets and data frames like to number their rows.
    first = int(bool(titles) and titles[0] in ([], ["frame"], ["index"]) and (np.diff(table.numbers(0)) == 1).all())
    column = next((index for index, words in enumerate(titles) if {"time", "start"} & set(words)), first)
    taken = {*range(first), column}
    words, following = [*titles[column:], [], []][:2]
    unit = next((SECONDS_PER[word] for word in words if word in SECONDS_PER), None)
    times = table.numbers(column)
    if "start" in words and "end" in following:
        return (times + table.numbers(column + 1)) / 2 * (unit or 1), {*taken, column + 1}
    if "start" in words and "duration" in following:
        return (times + table.numbers(column + 1) / 2) * (unit or 1), {*taken, column + 1}
    if unit is None and timing is not None and times[-1] * 60 > 20 * timing.end[-1]:
        raise PetsegError(
            f"The times in {table.source} have no unit and run to {times[-1]:g}, which as minutes is far beyond the "
            "scan. Title their column time_s or time_min."
        )
    return times * (unit or 60), taken


def write_classes(path: Path, classes: Classes) -> None:
    write_tsv(path, ["time_s", *classes.names], np.column_stack([classes.times, classes.values]).tolist())
    notes = f"# petseg classes: format {FORMAT_VERSION}\n# mask: {classes.mask}\n"
    path.write_bytes(notes.encode() + path.read_bytes())
