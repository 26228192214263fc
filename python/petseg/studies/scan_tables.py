"""Tables that list scans and the files that go with them, for a batch or a comparison."""

from collections.abc import Sequence
from difflib import get_close_matches
from os.path import expanduser
from pathlib import Path
from typing import Any

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io.paths import names_file
from petseg.io.text.subjects import QUANTITIES, quantity_column, read_quantity
from petseg.io.text.tables import MISSING, Table, plain_key, read_table
from petseg.io.text.titles import title_words

_OTHER_TITLES = {
    "scan": ("path", "file", "filename", "pet"),
    "participant_id": ("participant", "subject", "subject_id"),
    "session": ("session_id",),
}
_LIKELY_MEANT = {
    "anatomy": ("atlas", "labels", "organs", "segmentation", "dseg"),
    "frames": ("timing", "times"),
    "session": ("ses", "visit", "timepoint"),
    "weight": ("bw", "wt", "mass"),
    "dose": ("activity", "radioactivity", "mbq"),
}
"""Words that suggest a column without being sure to mean it."""
_UNITS = {"weight": "kg", "dose": "MBq"}


def read_scan_table(
    path: Path, needed: Sequence[str], files: Sequence[str], words: Sequence[str], quantities: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Each row's filled cells by their column's title. Paths count from the table's folder.

    Args:
        path: The table, which may also have a column `frames` of times or of files.
        needed: The columns of paths that every row must fill.
        files: Further columns of paths.
        words: Columns of text.
        quantities: "weight", "dose" or both. They are returned in kg and MBq, as they are read unless titled otherwise.
    """
    spellings = {title: [title, *_OTHER_TITLES.get(title, ())] for title in (*needed, *files, *words, "frames")}
    for title in (*needed, *files):
        spellings[title] += [f"{title}_{ending}" for ending in ("file", "path", "filename")]
    table = read_table(path, titles=[spelled for titles in spellings.values() for spelled in titles])
    columns = {title: _column(table, titles) for title, titles in spellings.items()}
    if absent := [title for title in needed if columns[title] is None]:
        found = listed(table.header) or "none"
        raise PetsegError(f"{path.name} has no column {absent[0]!r}; its titles are {found}. Put that above the paths.")
    measured = {quantity: (quantity_column(table, quantity) or [None])[0] for quantity in quantities}
    _refuse_near_misses(table, columns | measured)

    rows = []
    for number, row in enumerate(table.rows):
        if row[0].startswith("#"):
            raise table.error(number, "a row that begins with # may be a scan or a comment, so remove the # or the row")
        cells = {title: row[at] for title, at in columns.items() if at is not None and row[at].lower() not in MISSING}
        if absent := [title for title in needed if title not in cells]:
            raise table.error(number, f"no {absent[0]} is given")
        if "frames" in cells and names_file(path.parent, cells["frames"]):
            cells["frames"] = str(path.parent / cells["frames"])
        # Path.expanduser raises on a name that only begins with a tilde.
        expanded = {title: expanduser(cells[title]) for title in (*needed, *files) if title in cells}  # noqa: PTH111
        paths = {title: path.parent / text for title, text in expanded.items()}
        amounts = {quantity: read_quantity(table, number, quantity, {}, _UNITS[quantity]) for quantity in quantities}
        rows.append(cells | paths | {quantity: amount for quantity, amount in amounts.items() if amount})
    return rows


def _column(table: Table, titles: Sequence[str]) -> int | None:
    """The column under the first of `titles`, or else under just one of the others."""
    found = [column for title in titles if (column := table.find(title)) is not None]
    if len(found) > 1 and table.find(titles[0]) is None:
        raise PetsegError(
            f"Both {table.header[found[0]]!r} and {table.header[found[1]]!r} of {table.source} could be the column "
            f"{titles[0]}. Give that title to the one that is."
        )
    return next(iter(found), None)


def _refuse_near_misses(table: Table, columns: dict[str, int | None]) -> None:
    """An unused column that is titled almost like an absent one was probably meant to be used."""
    unused = [title for column, title in enumerate(table.header) if column not in columns.values()]
    unused = [title for title in unused if "height" not in title.lower()]  # which is one letter from weight
    for absent in (title for title, column in columns.items() if column is None):
        hints = {title_words(absent)[0], *_LIKELY_MEANT.get(absent, ())}
        spellings = [plain_key(absent), *QUANTITIES.get(absent, ())]
        for title in unused:
            if hints & {*title_words(title)} or get_close_matches(plain_key(title), spellings, cutoff=0.8):
                raise PetsegError(
                    f"The column {title!r} of {table.source} would not be used. If it is the {absent}, title it "
                    f"{absent}; if not, give it a title unlike that one."
                )
