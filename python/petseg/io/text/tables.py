"""Text tables as people save them. Only the separator, the decimal mark and the title rows are worked out."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import MAX_TEXT_BYTES
from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.io.text.layout import FORMULA, MISSING, find_table, is_number, plain_key, records

__all__ = [
    "MISSING", "Table", "cell_text", "is_number", "parse_table", "plain_key", "print_tsv", "read_bytes", "read_lines",
    "read_table", "read_text", "read_tsv", "write_tsv",
]  # fmt: skip

_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Table:
    """Cells as text, every row as wide as the others.

    Attributes:
        source: The file's name, for messages.
        header: The column titles; empty where the file has none.
        rows: The cells below them.
        lines: Each row's line number.
        preamble: The titles and comments above the table.
    """

    source: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    preamble: list[str]

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0])

    def find(self, *titles: str) -> int | None:
        """The column with the first of `titles` that is there, whatever its case, spaces and punctuation."""
        keys = [plain_key(title) for title in self.header]
        for key in map(plain_key, titles):
            if keys.count(key) > 1:
                raise PetsegError(f"{self.source} has two columns {self.header[keys.index(key)]!r}. Remove one.")
            if key in keys:
                return keys.index(key)
        return None

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, column: int, *, missing: bool = False) -> NDArray[np.float64]:
        """A column of numbers. With `missing`, empty cells and "n/a" are NaN rather than errors."""
        return np.array([self.number(row, column, missing=missing) for row in range(len(self.rows))], np.float64)

    def number(self, row: int, column: int, *, missing: bool = False) -> float:
        """One cell of `numbers`."""
        cell = self.rows[row][column]
        if missing and cell.lower() in MISSING:
            return np.nan
        if is_number(cell):
            if "," in cell and self._comma_is_ambiguous:
                raise self.error(row, f"{cell!r} could have a decimal comma or a thousands separator")
            value = float(cell.replace(",", ".").replace("\u2212", "-"))
            if abs(value) < 1e100:
                return value
        raise self.error(row, f"column {column + 1} has {cell[:40]!r} where a number belongs")

    def counts_rows(self, column: int) -> bool:
        """Whether the column numbers the rows from 0 or 1, as spreadsheets and data frames like to."""
        cells = self.texts(column)
        return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))

    def matrix(self, columns: Iterable[int] | None = None, *, missing: bool = False) -> NDArray[np.float64]:
        """Columns of numbers, by default all, with shape (rows, columns)."""
        chosen = range(self.width) if columns is None else columns
        return np.array([self.numbers(column, missing=missing) for column in chosen]).T

    def is_remark(self, column: int) -> bool:
        """Whether the column holds words and no digit, and so cannot be a column of numbers with a slip in it."""
        cells = [cell for cell in self.texts(column) if cell.lower() not in MISSING]
        return bool(cells) and not any(re.search(r"\d|^#", cell) for cell in cells)

    def error(self, row: int, problem: str) -> PetsegError:
        return PetsegError(f"{self.source}, line {self.lines[row]}: {problem}. Correct that line.")

    @cached_property
    def _comma_is_ambiguous(self) -> bool:
        numbers = [cell for row in self.rows for cell in row if is_number(cell)]
        commas = [cell for cell in numbers if "," in cell]
        return any("." in cell for cell in numbers) or all(map(_MAYBE_THOUSANDS.fullmatch, commas))


def _text_file(path: str | Path) -> Path:
    file = existing(path)
    if file.is_dir() or file.stat().st_size > MAX_TEXT_BYTES:
        raise PetsegError(f"{file} is not a text file within the limit of {MAX_TEXT_BYTES >> 20} MiB. Check the path.")
    return file


def read_bytes(path: str | Path) -> bytes:
    """A text file that is small enough to be one."""
    return _text_file(path).read_bytes()


def read_text(path: str | Path) -> str:
    """A UTF-8 file, with "\\n" for each line end."""
    refusal = PetsegError(f"{Path(path).name} is not UTF-8 text. Save it again with the encoding UTF-8.")
    try:
        text = _text_file(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise refusal from None
    if "\0" in text:
        raise refusal
    return unicodedata.normalize("NFC", text)


def read_lines(path: str | Path) -> list[str]:
    return read_text(path).split("\n")


def read_tsv(path: str | Path) -> Table:
    """A table exactly as `write_tsv` writes it: titles on the first line, tabs, and rows of one width."""
    source = Path(path).name
    rows = records(read_text(path), "\t", source)
    header = rows.pop(1, None)
    if header is None:
        raise PetsegError(f"{source} has no titles on its first line. Restore the file, or make it again.")
    table = Table(source, header, list(rows.values()), list(rows), [])
    for index, row in enumerate(table.rows):
        if len(row) != len(header):
            raise table.error(index, f"{len(row)} cells stand under {len(header)} titles")
    return table


def read_table(path: str | Path, titles: Iterable[str] = ()) -> Table:
    """The table in a text file that a person or another program wrote.

    Args:
        path: Cells parted by tabs, semicolons, bars, commas or spaces, perhaps below titles and # comments.
        titles: Column titles to expect. The row with most of them is the header.
    """
    return parse_table(read_lines(path), Path(path).name, titles)


def parse_table(lines: Sequence[str], source: str, titles: Iterable[str] = ()) -> Table:
    """`read_table` for the lines of the file named `source`."""
    header, rows, preamble = find_table(lines, source, titles)
    return Table(source, header, list(rows.values()), list(rows), preamble)


def write_tsv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a BIDS table. None and NaN are "n/a", and no text can run as a spreadsheet formula."""
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        print_tsv(file, header, rows)


def print_tsv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, delimiter="\t", lineterminator="\n")
    writer.writerow(map(cell_text, header))
    writer.writerows(map(cell_text, row) for row in rows)


def cell_text(value: object) -> str:
    """`value` as it stands in a table that petseg writes."""
    if value is None or value != value:
        return "n/a"
    if not isinstance(value, str):
        return f"{value:.10g}" if isinstance(value, float) else str(value)
    text = re.sub(r"[\x00-\x1f\x85\u2028\u2029]+", " ", value).strip()
    return f"'{text}" if text.startswith(FORMULA) and not is_number(text) else text
