"""Carrying out edits. Each is a function from a segmentation to another, and a row in `EDITS`."""

import warnings
from collections.abc import Callable, Sequence
from inspect import signature

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.editing import levels, naming, shapes
from petseg.model.edits import Edit, History
from petseg.model.segmentation import Segmentation

EDITS: dict[str, Callable[..., Segmentation]] = {
    "cut": levels.cut,
    "coarser": levels.coarser,
    "finer": levels.finer,
    "split": levels.split,
    "merge": naming.merge,
    "drop": naming.drop,
    "name": naming.name,
    "overlap": naming.overlap,
    "grow": shapes.grow,
    "shrink": shapes.shrink,
    "paint": shapes.paint,
    "erase": shapes.erase,
    "redraw": shapes.redraw,
}


def apply(old: Segmentation, edit: Edit) -> Segmentation:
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
    if not new.sizes:
        raise PetsegError(f"After this {edit.kind} no region would be left. Keep at least one.")
    lost = [old.name(label) for label in sorted(old.kept - new.sizes.keys())]
    if lost and edit.kind not in ("merge", "drop", "overlap"):
        warnings.warn(
            f"After this {edit.kind}, these regions are gone: {listed(lost)}. It can be undone.", stacklevel=2
        )
    return new.having(history=old.past._replace(edits=(*old.edits, edit)))


def replay(old: Segmentation, edits: Sequence[Edit], start: str | None = None) -> Segmentation:
    """`old` after a list of edits that was made on labels whose digest is `start`.

    Those that it has had already are not repeated.
    """
    done = len(old.edits)
    if start != old.past.origin.runs.digest or tuple(edits[:done]) != old.edits:
        done = 0
        numbered = next((edit for edit in edits if edit.by_number), None)
        if numbered and start not in (None, old.runs.digest):
            raise PetsegError(
                f"The list was made on other labels, where numbers mean other regions, and it has: {numbered}. "
                'Pick regions by point or name. If the numbers are right here too, delete its "Start" line.'
            )
    for position, edit in enumerate(edits[done:], done + 1):
        try:
            old = apply(old, edit)
        except PetsegError as error:
            raise PetsegError(f"Edit {position} of the list ({edit.kind}): {error}") from None
    return old


def undo(old: Segmentation, count: int | None) -> Segmentation:
    """`old` without its last `count` edits; None for all."""
    if count is not None and not 1 <= count <= len(old.edits):
        cure = "Give fewer, or use --reset." if old.edits else "These labels are as their method made them."
        raise PetsegError(f"Cannot undo {count} of {len(old.edits)} edits. {cure}")
    origin, edits, abandoned = old.past
    start = old.with_state(origin).having(history=History(origin, (), (*abandoned, edits)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they were heard the first time
        return replay(start, edits[:-count] if count else ())
