"""Carrying out edits. Each is a function from one label map to another, and a row in `EDITS`."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.editing import columns, levels, naming, picking, shapes
from petseg.model.edits import Edit, History
from petseg.model.label_map import OWN_COLUMNS, LabelMap, history_of

EDITS: dict[str, Callable[..., LabelMap]] = {
    "cut": levels.cut,
    "coarser": levels.coarser,
    "finer": levels.finer,
    "split": levels.split,
    "merge": naming.merge,
    "drop": naming.drop,
    "name": naming.name,
    "overlap": naming.overlap,
    "annotate": columns.annotate,
    "grow": shapes.grow,
    "shrink": shapes.shrink,
    "paint": shapes.paint,
    "erase": shapes.erase,
    "redraw": shapes.redraw,
}


def apply(old: LabelMap, edit: Edit) -> LabelMap:
    """`old` after `edit`, which joins its history."""
    if edit.kind not in EDITS:
        raise PetsegError(f"There is no edit {edit.kind!r}. Choose one of {', '.join(EDITS)}.")
    try:
        signature(EDITS[edit.kind]).bind(old, **edit.arguments)
    except TypeError as error:
        raise PetsegError(f"Cannot {edit.kind}: {error}. See docs/editing.md.") from None
    if (drawing := edit.arguments.get("drawing")) and drawing.ends[-1] != old.grid.n_voxels:
        raise PetsegError("That drawing was made on another grid. Give its image again.")
    new = EDITS[edit.kind](old, **edit.arguments)
    if not new.sizes and old.settings.get("method") != "lesions":  # a scan may well have no lesion
        raise PetsegError(f"After this {edit.kind} no region would be left. Keep at least one.")
    lost = [old.name(label) for label in sorted(old.kept - new.sizes.keys())]
    if lost and edit.kind not in ("merge", "drop", "overlap"):
        warnings.warn(
            f"After this {edit.kind}, these regions are gone: {listed(lost)}. It can be undone.", stacklevel=2
        )
    history = history_of(old)
    undone = history.undone if is_note(edit) else ()
    return replace(columns.follow(old, new, edit), history=history._replace(edits=(*old.edits, edit), undone=undone))


def replay(old: LabelMap, edits: Sequence[Edit], start: str | None = None) -> LabelMap:
    """`old` after a list of edits that was made on labels whose digest is `start`.

    Those that it has had already are not repeated.
    """
    done = len(old.edits)
    continues = start == history_of(old).origin.runs.digest and tuple(edits[:done]) == old.edits
    is_foreign = not continues and start not in (None, old.runs.digest)
    done = done if continues else 0
    for position, edit in enumerate(edits[done:], done + 1):
        if is_foreign and _depends_on_numbers(old, edit):
            raise PetsegError(
                f"The list was made on other labels, where numbers mean other regions, and it has: {edit}. "
                'Pick regions by point or name. If the numbers are right here too, delete its "Start" line.'
            )
        try:
            old = apply(old, edit)
        except PetsegError as error:
            raise PetsegError(f"Edit {position} of the list ({edit.kind}): {error}") from None
    return old


def undo(old: LabelMap, count: int) -> LabelMap:
    """`old` without its last `count` edits. What the user has noted in further columns stays, and is not counted."""
    counted = [position for position, edit in enumerate(old.edits) if not is_note(edit)]
    if not 1 <= count <= len(counted):
        cure = "Give fewer, or use --reset." if old.edits else "These labels are as their method made them."
        raise PetsegError(f"Cannot undo {count} of {len(counted)} edits. {cure}")
    taken = old.edits[counted[-count] :]
    new = _rewound(old, counted[-count], [edit for edit in taken if not is_note(edit)])
    titles = [title for edit in taken if is_note(edit) for title in edit.arguments["cells"]]
    carried = columns.inherited(old, new.runs) if titles else {}
    notes = {title: carried.get(title, {}) for title in titles}
    return apply(new, Edit("annotate", cells=notes)) if notes else new


def reset(old: LabelMap) -> LabelMap:
    """`old` as its method made it."""
    return _rewound(old, 0, old.edits)


def redo(old: LabelMap, count: int) -> LabelMap:
    """`old` with the last `count` edits that were undone made again."""
    undone = history_of(old).undone
    if not 1 <= count <= len(undone):
        cure = "Give fewer." if undone else "Nothing has been undone since the last edit."
        raise PetsegError(f"Cannot redo {count} of {len(undone)} edits. {cure}")
    new = replay(old, undone[:count])
    return replace(new, history=history_of(new)._replace(undone=undone[count:]))


def _rewound(old: LabelMap, length: int, undone: Sequence[Edit]) -> LabelMap:
    """`old` after its first `length` edits, with `undone` to be redone next."""
    history = history_of(old)
    start = History(history.origin, abandoned=(*history.abandoned, history.edits))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they were heard the first time
        new = replay(replace(old, **history.origin._asdict(), history=start), history.edits[:length])
    return replace(new, history=history_of(new)._replace(undone=(*undone, *history.undone)))


def is_note(edit: Edit) -> bool:
    """Whether it only fills columns of the user's own."""
    return edit.kind == "annotate" and edit.arguments["cells"].keys().isdisjoint(OWN_COLUMNS)


def _depends_on_numbers(labels: LabelMap, edit: Edit) -> bool:
    """`kidney_5` is a name like any other if a region was given it, and otherwise the kidney numbered 5."""
    given = {name.casefold() for name in labels.names.values()}
    suffixed = [pick for pick in edit.picks if isinstance(pick, str) and re.search(r"_[0-9]+$", pick)]
    is_new = edit.kind == "paint" and not any(picking.matching(labels, pick) for pick in suffixed)
    return edit.by_number or (not is_new and any(pick.casefold() not in given for pick in suffixed))
