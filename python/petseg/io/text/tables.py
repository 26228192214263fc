"""Text tables as people save them. Only the separator, the decimal mark and the title rows are worked out."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import MAX_TEXT_BYTES
from petseg._core import PetsegError
from petseg.io.paths import existing

MISSING = ("", ".", "n/a", "na", "nan", "#n/a")
_NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_FORMULA = ("=", "+", "-", "@")

_Rows = dict[int, list[str]]
"""Each row's cells, by the line on which it begins."""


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

    def error(self, row: int, problem: str) -> PetsegError:
        return PetsegError(f"{self.source}, line {self.lines[row]}: {problem}. Correct that line.")

    @cached_property
    def _comma_is_ambiguous(self) -> bool:
        numbers = [cell for row in self.rows for cell in row if is_number(cell)]
        commas = [cell for cell in numbers if "," in cell]
        return any("." in cell for cell in numbers) or all(map(_MAYBE_THOUSANDS.fullmatch, commas))


def plain_key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.lower())


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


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
    try:
        return unicodedata.normalize("NFC", _text_file(path).read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise PetsegError(f"{Path(path).name} is not UTF-8 text. Save it again with the encoding UTF-8.") from None


def read_lines(path: str | Path) -> list[str]:
    return read_text(path).split("\n")


def read_tsv(path: str | Path) -> Table:
    """A table exactly as `write_tsv` writes it: titles on the first line, tabs, and rows of one width."""
    source = Path(path).name
    rows = _records(read_text(path), "\t", source)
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
    opening = len(list(takewhile(_is_blank_or_comment, lines)))
    if opening == len(lines):
        raise PetsegError(f"{source} is empty. Check that it was saved.")
    text = "\n" * opening + "\n".join(lines[opening:])
    separator = _separator(text)
    rows = _rows(text, separator, source)
    plain = {line: row for line, row in rows.items() if not row[0].startswith("#")} or rows
    header_line, first_line = _find_start(plain, {*map(plain_key, titles)}, spaced=separator == " ")
    header = rows.get(header_line, [])
    preamble = [line for line in lines[: (header_line or first_line) - 1] if line.strip()]

    # A name or a colour may begin with #, so a line is a comment only if it is too short to be a row.
    shortest = min((len(row) for line, row in plain.items() if line >= first_line), default=len(header))
    least = min(shortest, 2) if separator != " " else shortest
    rows = plain if separator == " " and not header else rows
    body = {
        line: row
        for line, row in rows.items()
        if line >= first_line and row != header and not (row[0].startswith("#") and len(row) < least)
    }
    width = len(header) or max(map(len, body.values()), default=0)
    if not width or width * len(body) > MAX_TEXT_BYTES:
        raise PetsegError(f"{source} is not a table. Check the path.")
    if not header and preamble and preamble[-1].startswith("#"):  # as numpy.savetxt writes its titles
        commented = _rows(preamble[-1][1:], separator, source).get(1, [])
        header = commented if len(commented) == width and not any(map(is_number, commented)) else []
    for line, row in body.items():
        if len(row) > width:
            raise PetsegError(
                f"{source}, line {line}: {len(row)} cells stand under {width} titles. "
                "Separate the columns with tabs, or put quotes around a cell that holds the separator."
            )
    padded = [row + [""] * (width - len(row)) for row in body.values()]
    # A table that does not start in a spreadsheet's first column has empty ones before it.
    margin = min(next(column for column, cell in enumerate(row) if cell) for row in [*padded, header] if row)
    return Table(source, header[margin:], [row[margin:] for row in padded], list(body), preamble)


def _is_blank_or_comment(line: str) -> bool:
    return line.strip(' \t,;|"')[:1] in ("", "#") and not re.match(r'"?#[\t,;]\w', line)  # "#" may title a column


def _separator(text: str) -> str:
    """The separator that most of the last lines have; " " stands for any white space."""
    lines = re.sub('"[^"]*"', "q", text).split("\n")
    sample = [line.strip() for line in lines if line.strip(" \t,;|") and not re.match(r"\s*#+(\s|$)", line)][-200:]

    def usual(holds: Iterable[bool]) -> bool:
        """In a short table, the title rows may outnumber the others."""
        found = list(holds)
        return 2 * sum(found) > len(found) or (len(found) < 8 and sum(found[-2:]) == 2)

    def has_spaced_numbers(line: str) -> bool:
        words = line.split()
        return len(words) > line.count("\t") + 1 and all(is_number(word) and word[-1] != "," for word in words)

    if usual(map(has_spaced_numbers, sample)):
        return " "
    for separator in "\t;|,":
        if usual(separator in line for line in sample):
            return separator
    return " " if usual(len(line.split()) > 1 for line in sample) else "\t"


def _records(text: str, separator: str, source: str) -> _Rows:
    """The cells of each line that has any, as the csv module reads them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: _Rows = {}
    line = 1
    try:
        for cells in reader:
            if any("\n" in cell and cell.count(separator) >= len(cells) - 1 for cell in cells):
                raise csv.Error("a quotation mark is not closed, so the rows below it would be lost")
            if cells:
                rows[line] = list(map(_cell, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise PetsegError(f"{source}, line {line}: {error}. Correct that line.") from None
    return rows


def _cell(text: str) -> str:
    """On one line, and without the apostrophe that keeps a spreadsheet from running it."""
    cell = text.replace("\n", " ").strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA) else cell


def _rows(text: str, separator: str, source: str) -> _Rows:
    """The rows that are not empty, each up to its last filled cell."""
    if separator == " ":
        text = re.sub(r"[^\S\n]", " ", text)
    rows: _Rows = {}
    for line, cells in _records(text, separator, source).items():
        if separator == " ":
            cells = _with_units_joined(takewhile(lambda cell: cell != "#", cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[line] = cells
    return rows


def _with_units_joined(words: Iterable[str]) -> list[str]:
    """Where spaces part the cells, "Start (min)" is still one."""
    cells: list[str] = []
    for word in words:
        if cells and re.fullmatch(r"[(\[].*[)\]]", word):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _find_start(rows: _Rows, titles: set[str], *, spaced: bool) -> tuple[int, int]:
    """The line of the header, 0 if there is none, and the first line below it. All above are title rows."""
    lengths = Counter(len(row) for row in list(rows.values())[len(rows) // 2 :][::-1])
    width = lengths.most_common(1)[0][0] if rows else 0
    # A spreadsheet pads a title with empty cells; a title among spaces has any number of words.
    lines = [line for line, row in rows.items() if sum(map(bool, row)) >= min(width, 2)] or list(rows)
    full = [line for line in lines if len(rows[line]) == width or (len(rows[line]) > width and not spaced)]
    known = {line: len(titles & {*map(plain_key, rows[line])}) for line in lines[:100] if not is_number(rows[line][0])}
    if any(known.values()):
        header = max(known, key=lambda line: (known[line], line in full))
        return header, header + 1
    numeric = next((line for line in lines if all(is_number(cell) or not _is_present(cell) for cell in rows[line])), 0)
    worded = [line for line in lines if not any(map(is_number, rows[line])) and any(map(_is_present, rows[line]))]
    if numeric:
        above = [line for line in full if line < numeric]
        # The words nearest to the numbers title them. Titles may be numbers too, such as those of regions.
        choices = sorted({*worded} & {*above}, reverse=True) or above
        if not spaced:
            choices = choices or [line for line in lines if line < numeric][::-1]
        return (choices[0], choices[0] + 1) if choices else (0, numeric)
    first = (full or lines or [1])[0]
    return (first, first + 1) if first in worded else (0, first)


def _is_present(cell: str) -> bool:
    return cell.lower() not in MISSING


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
    return f"'{text}" if text.startswith(_FORMULA) and not is_number(text) else text
