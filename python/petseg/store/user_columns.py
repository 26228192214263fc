"""The columns that people add to petseg's tables, usually in a spreadsheet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from petseg._core import PetsegError
from petseg.io.text.sidecar import read_json
from petseg.io.text.tables import Table, cell_text, plain_key, read_table, read_tsv, write_tsv
from petseg.model.edits import Columns, Edit
from petseg.model.label_map import NO_ORGAN, OWN_COLUMNS
from petseg.model.segmentation import Segmentation

_BASIC = ("index", "name", "color", "colour")
_ROW_KEYS = ("index", "name", "frame_start")


def read_columns(path: Path) -> Columns:
    """The filled cells of a table of regions, in all its columns but the index, the name and the colour."""
    table = read_table(path, ("index", "name"))
    if (index := table.find("index")) is None:
        return {}
    labels, columns = table.numbers(index).astype(int).tolist(), {}
    for position, title in enumerate(table.header):
        cells = zip(labels, table.texts(position), strict=True)
        filled = {label: text for label, text in cells if label and text not in ("", "n/a")}
        if plain_key(title) in OWN_COLUMNS:
            columns[plain_key(title)] = filled
        elif plain_key(title) not in _BASIC and (title or filled):
            columns[title or f"column_{position + 1}"] = filled
    return columns


def edits_from(path: Path, saved: Segmentation, labels: Collection[int]) -> list[Edit]:
    """The edits that take over the cells of `labels` that differ between `saved` and its `_dseg.tsv`."""
    columns, written = read_columns(path), {label: saved.row(label) for label in labels}
    changes: Columns = {title: {} for title in saved.columns if title not in (*columns, *OWN_COLUMNS)}
    for title, cells in columns.items():
        empty = NO_ORGAN if title == "organ" else ""
        differing = [label for label in labels if cell_text(cells.get(label)) != cell_text(written[label].get(title))]
        if not differing and title not in saved.row(0):  # a new column that is still empty
            differing = sorted(labels)[:1]
        if differing:
            changes[title] = {label: cells.get(label, empty) for label in sorted(differing)}
    own = {title: cells for title, cells in changes.items() if title in OWN_COLUMNS}
    notes = {title: cells for title, cells in changes.items() if title not in OWN_COLUMNS}
    return [Edit("annotate", cells=cells) for cells in (own, notes) if cells]


def carry_over(earlier: Path, later: Path, keys: Sequence[str] = (), ours: Iterable[str] = ()) -> None:
    """Add to the table `later` the columns that were added to `earlier`, which it replaces.

    Args:
        earlier, later: The tables.
        keys: The columns that tell a row. Default: the index, the name or the frame's start.
        ours: Titles that petseg wrote in `earlier`, though it does not in `later`.
    """
    with earlier.open("rb") as first, later.open("rb") as second:
        if first.readline() == second.readline():
            return
    with suppress(PetsegError):  # what is no table any more has no columns to keep
        old, new = read_table(earlier, keys or _ROW_KEYS), read_tsv(later)
        shared = [title for title in keys or _ROW_KEYS if title in old.header and title in new.header]
        keys = shared if keys else shared[:1]
        known = {*new.header, *ours, *(_curve_names(earlier, old.header) if keys == ["frame_start"] else ())}
        if keys and (added := [position for position, title in enumerate(old.header) if title not in known]):
            rows_before = dict(zip(_keys(old, keys), old.rows, strict=True))
            before = (rows_before.get(key, ["n/a"] * old.width) for key in _keys(new, keys))
            rows = (row + [was[position] for position in added] for row, was in zip(new.rows, before, strict=True))
            write_tsv(later, new.header + [old.header[position] for position in added], rows)


def added_titles(earlier: Path, later: Path | None) -> list[str]:
    """The titles that were added to a table. Without a `later` version, that can be told only of curves."""
    with suppress(PetsegError):
        header = read_table(earlier, _ROW_KEYS).header
        if header[:1] == ["frame_start"]:
            known = ["frame_start", "frame_end", *_curve_names(earlier, header)]
        else:
            known = read_tsv(later).header if later else header
        return [title for title in header if title not in known]
    return []


def _keys(table: Table, titles: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(table.texts(table.header.index(title)) for title in titles), strict=True)


def _curve_names(table: Path, header: list[str]) -> list[str]:
    sidecar = read_json(table.with_suffix(".json"))
    return sidecar.get("Names", header[: 2 + len(sidecar.get("Labels", header))])
