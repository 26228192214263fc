"""Tables that list scans and the files that go with them, for a batch or a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from petseg._core import PetsegError
from petseg.io.paths import names_file
from petseg.io.text.tables import MISSING, read_table

_OTHER_TITLES = {
    "scan": ("path", "file", "filename", "pet"),
    "participant_id": ("participant", "subject"),
    "session": ("session_id",),
}


def read_scan_table(
    path: Path, needed: Sequence[str], files: Sequence[str], words: Sequence[str]
) -> list[dict[str, Any]]:
    """Each row's filled cells by their column's title. Paths count from the table's folder.

    Args:
        path: The table, which may also have a column `frames` of times or of files.
        needed: The columns of paths that every row must fill.
        files: Further columns of paths.
        words: Columns of text.
    """
    table = read_table(path)
    columns = {title: table.find(title, *_OTHER_TITLES.get(title, ())) for title in (*needed, *files, *words, "frames")}
    if absent := [title for title in needed if columns[title] is None]:
        raise PetsegError(f"{path.name} has no column {absent[0]!r}. Put that title above the paths.")
    rows = []
    for number, row in enumerate(table.rows):
        cells = {title: row[at] for title, at in columns.items() if at is not None and row[at].lower() not in MISSING}
        if absent := [title for title in needed if title not in cells]:
            raise table.error(number, f"no {absent[0]} is given")
        if "frames" in cells and names_file(path.parent, cells["frames"]):
            cells["frames"] = str(path.parent / cells["frames"])
        paths = {title: path.parent / Path(cells[title]).expanduser() for title in (*needed, *files) if title in cells}
        rows.append(cells | paths)
    return rows
