"""Noticing what people have done to a result's files, so that it is followed and never overwritten."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.images.formats import open_image
from petseg.io.labels.label_tables import read_label_table
from petseg.io.labels.loading import load_labels
from petseg.io.text.tables import cell_text
from petseg.model.editing import shapes, steps
from petseg.model.edits import Edit
from petseg.model.label_map import history_of
from petseg.model.segmentation import Segmentation
from petseg.store import derivatives, edit_lists, user_columns
from petseg.store.contents import Contents
from petseg.store.history import read_history


class Changes(NamedTuple):
    """The list of edits as its file has it now, and what other tools did to the labels and their table after it."""

    listed: tuple[Edit, ...]
    outside: tuple[Edit, ...]

    @classmethod
    def since(cls, saved: Segmentation, intact: bool, base: Path) -> "Changes":
        """`saved` is what petseg last wrote at `base`, and `intact` whether its label files are still the same."""
        path = derivatives.file(base, edit_lists.ENDING)
        listed = edit_lists.read_edits(path, saved.grid)[0] if path.exists() else saved.edits
        if intact:
            return cls(listed, ())
        found = load_labels(derivatives.file(base, "dseg.nii.gz"), saved.grid)
        # Rows that are as they were written say nothing new, whatever has become of the numbers.
        names = {n: name for n, name in found.names.items() if cell_text(name) != cell_text(saved.name(n))}
        colors = {n: color for n, color in found.colors.items() if color != saved.color(n)}
        edits = shapes.from_labels(saved, replace(found, names=names, colors=colors))
        if (table := derivatives.file(base, "dseg.tsv")).exists():
            edits += user_columns.edits_from(table, saved, found.sizes.keys() & _labels_after(saved, edits))
        return cls(listed, tuple(edits))

    def applied(self, saved: Segmentation) -> Segmentation:
        if self.listed != saved.edits:
            saved = cast(Segmentation, steps.replay(steps.reset(saved), self.listed))
        return saved.edit(*self.outside)


class Inspection(NamedTuple):
    """What overwriting a result would lose, in words; what petseg last wrote; and all the edits that it has now."""

    loss: str | None = None
    written: Contents | None = None
    edits: tuple[Edit, ...] = ()


def holds_manual_work(place: str | Path) -> bool:
    """Whether a result has edits, or labels, names or colours that were changed in another tool.

    It is also True where that cannot be told, and False where there is no result.

    Args:
        place: A folder, for any result in it, or one `_dseg.nii.gz` file.
    """
    path = Path(place).expanduser()
    with outputs.locked(outputs.folder_of(path)):
        return any(_inspect(base, None).loss for base in derivatives.bases(path, "dseg.nii.gz", edit_lists.ENDING))


def protect(base: Path, replacement: Segmentation | None = None) -> Inspection:
    """Refuse to overwrite the labels at `base` if they have manual work that `replacement` neither has nor undid."""
    with outputs.locked(base.parent):
        found = _inspect(base, replacement)
    if found.loss:
        raise PetsegError(
            f"{base}_* {found.loss}, and not even --force overwrites manual work. Load it again and edit that, or "
            "choose another folder, where petseg edit --replay can repeat the edits. To give them up, run "
            "petseg edit --reset or delete the files."
        )
    return found


def is_plain_export(base: Path, table: Path) -> bool:
    """Whether a colour table says no more than petseg knew: ITK-SNAP and Slicer save the user's names in such files."""
    with suppress(PetsegError):
        names, colors = read_label_table(table)
        if stored := read_history(base):
            labels = stored[0].segmentation
            return not shapes.from_labels(labels, replace(labels, names=names, colors=colors))
    return False


def _labels_after(saved: Segmentation, edits: list[Edit]) -> set[int]:
    redrawn = [shapes.redraw(saved, **edit.arguments) for edit in edits if edit.kind == "redraw"]
    return set((redrawn[0] if redrawn else saved).sizes)


def _inspect(base: Path, replacement: Segmentation | None) -> Inspection:
    image, has_list = derivatives.file(base, "dseg.nii.gz"), derivatives.file(base, edit_lists.ENDING).exists()
    if not (image.exists() or has_list):
        return Inspection()
    try:
        if not (stored := read_history(base)):
            is_safe = not has_list and _is_as_written(base, replacement)
            return Inspection(None if is_safe else "may have been changed by hand")
        written, intact = stored
        listed, outside = Changes.since(written.segmentation, intact, base)
    except (PetsegError, OSError) as error:
        return Inspection(
            f"was changed in a way that cannot be read ({error})" if has_list or _readable(image) else None
        )
    history = history_of(written.segmentation)._replace(edits=listed + outside)
    is_safe = not history.edits or (replacement is not None and history_of(replacement).covers(history))
    loss = "was changed in another tool" if outside else "has been edited"
    return Inspection(None if is_safe else loss, written, history.edits)


def _is_as_written(base: Path, replacement: Segmentation | None) -> bool:
    """For labels without a history, such as a blood pool. Those that `replacement` starts from are safe too."""
    described = derivatives.read_description(base)
    if described.get("Checksums") == derivatives.checksums(base) and not described.get("Manual"):
        return True
    found = derivatives.read_segmentation(base)
    origin = replacement and history_of(replacement).origin
    return origin is not None and (origin.runs, origin.names) == (found.runs, found.names)


def _readable(image: Path) -> bool:
    """Whether it is an image at all; what is not holds nobody's work."""
    try:
        next(open_image(image).read())
    except (PetsegError, OSError):
        return False
    return True
