"""Text tables as people save them: any separator, decimal commas, titles, comments and empty rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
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
# A row may begin with a colour, or with a spreadsheet's "#N/A", and is then no comment.
_COMMENT = re.compile(r'[ "]*#(?!([0-9a-fA-F]{6}|N/A|[A-Z/0]+[!?])"?[\t,;])')
_CELL_OF_LINES = re.compile(r'(?<![^\t,;\n])"(?:[^"\n]|"")*+(?:\n(?:[^"\n]|"")*+){1,20}+"(?![^\t,;\n]).*')
_FORMULA = ("=", "+", "-", "@")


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
        values = np.full(len(self.rows), np.nan)
        for index, cell in enumerate(self.texts(column)):
            if _NUMBER.fullmatch(cell):
                if "," in cell and self._comma_is_ambiguous:
                    raise self.error(index, f"{cell!r} could have a decimal comma or a thousands separator")
                values[index] = float(cell.replace(",", ".").replace("\u2212", "-"))
            if not abs(values[index]) < 1e100 and not (missing and cell.lower() in MISSING):
                raise self.error(index, f"column {column + 1} has {cell[:40]!r} where a number belongs")
        return values

    def matrix(self, columns: Iterable[int] | None = None, *, missing: bool = False) -> NDArray[np.float64]:
        """Columns of numbers, by default all, with shape (rows, columns)."""
        chosen = range(self.width) if columns is None else columns
        return np.array([self.numbers(column, missing=missing) for column in chosen]).T

    def error(self, row: int, problem: str) -> PetsegError:
        return PetsegError(f"{self.source}, line {self.lines[row]}: {problem}. Correct that line.")

    @cached_property
    def _comma_is_ambiguous(self) -> bool:
        numbers = [cell for row in self.rows for cell in row if _NUMBER.fullmatch(cell)]
        commas = [cell for cell in numbers if "," in cell]
        return any("." in cell for cell in numbers) or all(map(_MAYBE_THOUSANDS.fullmatch, commas))


def plain_key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.lower())


def read_bytes(path: str | Path) -> bytes:
    """A text file that is small enough to be one."""
    file = existing(path)
    if file.is_dir() or file.stat().st_size > MAX_TEXT_BYTES:
        raise PetsegError(f"{file} is not a text file within the limit of {MAX_TEXT_BYTES >> 20} MiB. Check the path.")
    return file.read_bytes()


def read_lines(path: str | Path) -> list[str]:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PetsegError(f"{Path(path).name} is not UTF-8 text. Save it as CSV or TSV with the encoding UTF-8.")
    text = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text).rstrip("\x1a"))
    # A quoted cell with line breaks is joined; the breaks move behind its row, so that line numbers hold.
    return _CELL_OF_LINES.sub(lambda row: row[0].replace("\n", " ") + "\n" * row[0].count("\n"), text).split("\n")


def read_table(path: str | Path) -> Table:
    """The table in a text file. It has a header if a row of words stands above its numbers, or it has no numbers."""
    return parse_table(read_lines(path), Path(path).name)


def parse_table(lines: Sequence[str], source: str) -> Table:
    content = {n: line for n, line in enumerate(lines, 1) if line.strip(' \t,;|"') and not _COMMENT.match(line)}
    if not content:
        raise PetsegError(f"{source} is empty. Check that it was saved.")
    separator = _separator(list(content.values()))
    try:
        rows = {number: cells for number, line in content.items() if (cells := _split(line, separator))}
    except csv.Error as error:
        raise PetsegError(f"{source} is not a table: {error}. Check the path.") from None
    header_line, first_line = _find_start(rows)
    header = rows.get(header_line, [])
    body = {number: row for number, row in rows.items() if number >= first_line and row != header}
    preamble = [line for line in lines[: (header_line or first_line) - 1] if line.strip()]
    width = len(header) or max(map(len, body.values()), default=0)
    if not header and preamble and preamble[-1].startswith("#"):  # as numpy.savetxt writes it
        titles = _split(preamble[-1][1:], separator)
        header = titles if len(titles) == width else []
    if not (header or body) or width * len(body) > MAX_TEXT_BYTES:
        raise PetsegError(f"{source} is not a table. Check the path.")
    for number, row in body.items():
        if len(row) > width:
            raise PetsegError(
                f"{source}, line {number}: {len(row)} cells stand under {width} titles. "
                "Separate the columns with tabs, or put quotes around a cell that holds the separator."
            )
    padded = [row + [""] * (width - len(row)) for row in body.values()]
    # A table that does not start in a spreadsheet's first column has empty ones before it.
    margin = min(next(column for column, cell in enumerate(row) if cell) for row in [*padded, header] if row)
    return Table(source, header[margin:], [row[margin:] for row in padded], list(body), preamble)


def _separator(lines: list[str]) -> str:
    sample = [re.sub('"[^"]*"', "q", line).strip(" ") for line in lines[-200:]]

    def usual(holds: Iterable[object]) -> bool:
        found = list(map(bool, holds))
        return 2 * sum(found) > len(found) or (len(found) < 8 and sum(found[-2:]) == 2)

    for separator in "\t;|":
        if usual(separator in line.strip() for line in sample):
            mixed = usual(len(words := line.split()) > line.count("\t") + 1 and _all_numbers(words) for line in sample)
            return " " if separator == "\t" and mixed else separator
    spaced_numbers = usual(len(words := line.split()) > 1 and _all_numbers(words) for line in sample)
    return "," if usual("," in line for line in sample) and not spaced_numbers else " "


def _all_numbers(words: list[str]) -> bool:
    return all(_NUMBER.fullmatch(word) and not word.endswith(",") for word in words)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(r"\s", " ", line).strip()
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    if separator == " " and "#" in cells:
        del cells[cells.index("#") :]
    while cells and not cells[-1]:
        cells.pop()
    return [cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell for cell in cells]


def _find_start(rows: dict[int, list[str]]) -> tuple[int, int]:
    """The line of the header, 0 if there is none, and the first line of data."""
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    wide = Counter(count > 1 for count in list(filled.values())[::-1]).most_common(1)
    candidates = [number for number in rows if filled[number] > 1 or not (wide and wide[0][0])]
    if not candidates:
        return 0, 1
    last_rows = [rows[number][:1000] for number in candidates[len(candidates) // 2 :][-100:]]
    numeric = [
        column
        for column, cells in enumerate(zip_longest(*last_rows, fillvalue=""))
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(1, sum(map(_is_present, cells)))
    ]
    if not numeric:
        width = Counter(map(len, last_rows)).most_common(1)[0][0]
        header = next((number for number in candidates if len(rows[number]) >= width), candidates[0])
        return header, header + 1

    numeric += [column for column, cells in enumerate(zip_longest(*last_rows)) if {*cells} == {"n/a"}]

    def kinds(number: int) -> set[bool]:
        """Whether each cell in the numeric columns is a number."""
        cells = [rows[number][column] for column in numeric if column < len(rows[number])]
        return {bool(_NUMBER.fullmatch(cell)) for cell in cells if _is_present(cell)}

    first = next((index for index, number in enumerate(candidates) if kinds(number) == {True}), len(candidates) - 1)
    # A row with a typing slip or with nothing but missing values is data, if a row of pure titles stands above it.
    above = candidates[:first]
    titles = [number for number in above if kinds(number) == {False} and len(rows[number]) >= len(rows[above[-1]])]
    if not above or not (titles or len(rows[above[-1]]) >= len(rows[candidates[first]])):
        return 0, candidates[first]
    header = (titles or above)[-1]
    return header, header + 1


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
    return f"'{text}" if text.startswith(_FORMULA) and not _NUMBER.fullmatch(text) else text
