"""Finding a table in text: its separator, its title rows and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from petseg._base.limits import MAX_TEXT_BYTES
from petseg._core import PetsegError
from petseg.model.timing import SECONDS_PER

MISSING = ("", ".", "n/a", "na", "nan", "#n/a")
_NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_UNIT = re.compile(r"|-|[(\[].*[)\]]|\w*(bq|ci|g)/\w+|suv|a\.u\.", re.IGNORECASE)
FORMULA = ("=", "+", "-", "@")

Rows = dict[int, list[str]]
"""Each row's cells, by the line on which it begins."""


def plain_key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.lower())


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_table(lines: Sequence[str], source: str, titles: Iterable[str]) -> tuple[list[str], Rows, list[str]]:
    """The header, which may be empty; the rows below it, all of one width; and the lines above it."""
    opening = len(list(takewhile(_is_blank_or_comment, lines)))
    if opening == len(lines):
        raise PetsegError(f"{source} is empty. Check that it was saved.")
    text = "\n" * opening + "\n".join(lines[opening:])
    separator = _separator(text)
    rows = _rows(text, separator, source)
    plain = {line: row for line, row in rows.items() if not row[0].startswith("#")} or rows
    header_line, first_line = _find_start(plain, {*map(plain_key, titles)}, spaced=separator == " ")
    header = rows.get(header_line, [])
    above = max((line for line in plain if line < header_line), default=0)
    if above and len(rows[above]) >= len(header) and _are_units(header):
        header_line, header = above, list(map(_with_unit, rows[above], header + [""] * len(rows[above])))
    preamble = [line for line in lines[: (header_line or first_line) - 1] if line.strip()]
    below = {line: row for line, row in rows.items() if line >= first_line and row != header}
    body = _without_comments(below, len(header), spaced=separator == " ")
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
    padded = {line: row + [""] * (width - len(row)) for line, row in body.items()}
    # A table that does not start in a spreadsheet's first column has empty ones before it.
    margin = min(next(column for column, cell in enumerate(row) if cell) for row in [*body.values(), header] if row)
    return header[margin:], {line: row[margin:] for line, row in padded.items()}, preamble


def _without_comments(rows: Rows, n_titles: int, *, spaced: bool) -> Rows:
    """A name or a colour may begin with #, so such a line is a comment only if it cannot be a row."""

    def is_comment(row: list[str]) -> bool:
        if not row[0].startswith("#"):
            return False
        if spaced:
            return len(row) != n_titles
        return len(row) == 1 and (n_titles != 1 or row[0].startswith(("# ", "##")))

    return {line: row for line, row in rows.items() if not is_comment(row)}


def _are_units(row: list[str]) -> bool:
    """Whether a row holds the units of the titles above it."""
    return all(cell.lower() in SECONDS_PER or _UNIT.fullmatch(cell) for cell in row)


def _with_unit(title: str, unit: str) -> str:
    bare = unit.strip("[]()-")
    return f"{title} ({bare})" if bare else title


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
    found = [separator for separator in "\t;|," if usual(separator in line for line in sample)]
    if found:
        # Where several are usual, the header has only the true one. Commas between digits may be decimal marks.
        bare = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in sample]
        return max(found, key=lambda separator: sum(separator in line for line in bare))
    return " " if usual(len(line.split()) > 1 for line in sample) else "\t"


def records(text: str, separator: str, source: str) -> Rows:
    """The cells of each line that has any, as the csv module reads them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: Rows = {}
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
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA) else cell


def _rows(text: str, separator: str, source: str) -> Rows:
    """The rows that are not empty, each up to its last filled cell."""
    if separator == " ":
        text = re.sub(r"[^\S\n]", " ", text)
    rows: Rows = {}
    for line, words in records(text, separator, source).items():
        cells = _spaced_cells(words) if separator == " " else words
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[line] = cells
    return rows


def _spaced_cells(words: list[str]) -> list[str]:
    """Where spaces part the cells, "Start (min)" is still one, and a lone # begins a comment."""
    cells: list[str] = []
    for word in takewhile(lambda word: word != "#", words):
        if cells and re.fullmatch(r"[(\[].*[)\]]", word) and cells[-1][-1:] not in ")]":
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _find_start(rows: Rows, titles: set[str], *, spaced: bool) -> tuple[int, int]:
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
