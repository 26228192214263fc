"""The further columns of the regions: setting their cells, and carrying them through edits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from petseg.model.anatomy import organ_named
from petseg.model.editing import picking
from petseg.model.edits import Columns, Edit, Region
from petseg.model.label_map import NO_ORGAN, OWN_COLUMNS, LabelMap, history_of
from petseg.model.runs import Overlap, Runs

Rows = dict[int, dict[str, str]]
"""Cells by label and then by title."""

_REGROUPING = ("cut", "coarser", "finer", "split", "merge", "overlap")
_NAMING = ("name", "overlap")


class _Source(NamedTuple):
    """An earlier region that a new one comes from, with the share of the new one's voxels that it gives."""

    label: int
    share: float


def annotate(old: LabelMap, cells: Mapping[str, Mapping[Region, str]]) -> LabelMap:
    """Set cells, by title and region. Empty text empties a cell, and a title without cells removes its column."""
    columns = dict(old.columns)
    for title, texts in cells.items():
        given = {label: text for region, text in texts.items() for label in picking.every(old, [region])}
        given = (
            {label: "_".join(text.casefold().split()) for label, text in given.items()} if title == "organ" else given
        )
        columns[title] = {label: text for label, text in (columns.get(title, {}) | given).items() if text}
        if not texts:
            del columns[title]
    return replace(old, columns=columns)


def follow(old: LabelMap, new: LabelMap, edit: Edit) -> LabelMap:
    """`new`, which `edit` made of `old`, with the cells that its regions inherit."""
    has_own_cells = edit.kind == "cut" and new.columns is not old.columns
    if edit.kind == "annotate" or has_own_cells or not (old.columns or old.organs):
        return new
    rows = {label: _cells(old, label) for label in new.sizes if label in old.sizes}
    if edit.kind in _REGROUPING and new.runs != old.runs:
        rows = _rows(old, new.runs, least_share=0.5 if edit.kind == "cut" else 0)
        if edit.kind == "cut":
            rows = _as_found(old, new, rows)
    elif (drawn := new.sizes.keys() - old.sizes.keys()) and "subject" in old.columns:
        around = _rows(old, new.runs)
        rows |= {label: {"subject": around.get(label, {}).get("subject", "")} for label in drawn}

    names = dict(new.names)
    for label, row in rows.items():
        name = names.get(label, "")
        is_renamed = name != old.names.get(label, "") if edit.kind in _NAMING else name == edit.arguments.get("name")
        if is_renamed and organ_named(name) != row.get("organ"):
            row.update(organ="", evidence="")  # the new name decides
        elif row.get("organ") == NO_ORGAN:
            was_found = old.columns.get("organ", {}).get(label, NO_ORGAN) != NO_ORGAN and label not in old.kept
            if organ_named(name) and (was_found or (edit.kind == "cut" and label not in new.kept)):
                del names[label]  # the name that was found for one organ does not fit several
        elif edit.kind == "merge" and not is_renamed and _joins_all_parts(old, new, label):
            names[label] = str(old.organ(label))
    return replace(new, names=names, columns=_columns(rows, old.columns))


def inherited(parent: LabelMap, runs: Runs) -> Columns:
    """The columns of another division of `parent`'s voxels, such as another level of its hierarchy."""
    return _columns(_rows(parent, runs, least_share=0.5), parent.columns)


def _as_found(old: LabelMap, new: LabelMap, rows: Rows) -> Rows:
    """After a cut, organs are looked up in what the method made, since a coarse level has forgotten them."""
    origin = replace(old, **history_of(old).origin._asdict())
    found, untouched = _rows(origin, new.runs, least_share=0.5), _copies(old, new.runs)
    for label, row in rows.items():
        if label not in untouched and label not in new.kept:
            row.update({title: found.get(label, {}).get(title, "") for title in OWN_COLUMNS})
    return rows


def _copies(old: LabelMap, runs: Runs) -> set[int]:
    """The regions of `runs` that have just the voxels of an old one."""
    pairs = Overlap(runs, old.runs)
    triples = zip(pairs.first.tolist(), pairs.second.tolist(), pairs.sizes.tolist(), strict=True)
    return {label for label, was, size in triples if runs.sizes.get(label) == size == old.sizes.get(was)}


def _rows(old: LabelMap, runs: Runs, least_share: float = 0) -> Rows:
    """Each new region's cells, from the old regions that lie mostly in it or that it mostly lies in."""
    pairs, sources = Overlap(runs, old.runs), defaultdict(list)
    for label, was, size in zip(pairs.first.tolist(), pairs.second.tolist(), pairs.sizes.tolist(), strict=True):
        if label and was and 2 * size > min(runs.sizes[label], old.sizes[was]):
            sources[label].append(_Source(was, size / runs.sizes[label]))
    largest_first = {label: sorted(found, key=lambda source: -source.share) for label, found in sources.items()}
    return {label: _combined(old, largest_first.get(label, []), least_share) for label in runs.sizes}


def _combined(old: LabelMap, sources: list[_Source], least_share: float) -> dict[str, str]:
    """Notes are joined. It is an organ if one organ alone is among its sources, with over `least_share` of it."""
    texts = {title: _distinct(cells.get(s.label) for s in sources) for title, cells in old.columns.items()}
    row = {title: "; ".join(values) for title, values in texts.items()}
    if len(texts.get("subject", ())) > 1:
        row["subject"] = ""
    of_organs = [source for source in sources if old.organ(source.label)]
    organs = {(old.organ(s.label), old.columns.get("subject", {}).get(s.label)) for s in of_organs}
    if len(organs) > 1 or (organs and sum(source.share for source in of_organs) <= least_share):
        return row | {"organ": NO_ORGAN, "evidence": ""}
    leading = _cells(old, (of_organs or sources)[0].label) if sources else {}
    return row | {title: leading.get(title, "") for title in ("organ", "evidence")}


def _joins_all_parts(old: LabelMap, new: LabelMap, label: int) -> bool:
    parts = next((labels for labels in old.organs.values() if label in labels), ())
    return len(parts) > 1 and new.sizes.keys() & set(parts) == {label}


def _cells(labels: LabelMap, label: int) -> dict[str, str]:
    return {title: cells[label] for title, cells in labels.columns.items() if label in cells}


def _columns(rows: Rows, before: Columns) -> Columns:
    titles = _distinct([*before, *(title for row in rows.values() for title, text in row.items() if text)])
    return {title: {label: row[title] for label, row in sorted(rows.items()) if row.get(title)} for title in titles}


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text]
