"""Noticing what people have done to a result's files, so that it is followed and never overwritten."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from petseg._core import PetsegError
from petseg.io.images.formats import open_image
from petseg.io.labels.label_tables import read_label_table
from petseg.io.labels.loading import load_labels
from petseg.io.text.tables import cell_text
from petseg.model.editing import shapes, steps
from petseg.model.edits import Edit
from petseg.model.label_map import history_of
from petseg.model.segmentation import Segmentation
from petseg.store import derivatives, edit_lists
from petseg.store.history import Saved, read_history


class Changes(NamedTuple):
    """The list of edits as its file has it now, and what other tools did to the labels and names after it."""

    listed: tuple[Edit, ...]
    outside: tuple[Edit, ...]

    @classmethod
    def since(cls, written: Saved, base: Path) -> "Changes":
        saved = written.segmentation
        path = derivatives.file(base, edit_lists.ENDING)
        listed = edit_lists.read_edits(path, saved.grid)[0] if path.exists() else saved.edits
        if written.intact:
            return cls(listed, ())
        found = load_labels(derivatives.file(base, "dseg.nii.gz"), saved.grid)
        # Rows that are as they were written say nothing new, whatever has become of the numbers.
        names = {n: name for n, name in found.names.items() if cell_text(name) != cell_text(saved.name(n))}
        colors = {n: color for n, color in found.colors.items() if color != saved.color(n)}
        return cls(listed, tuple(shapes.from_labels(saved, replace(found, names=names, colors=colors))))

    def applied(self, saved: Segmentation) -> Segmentation:
        if self.listed != saved.edits:
            saved = cast(Segmentation, steps.replay(steps.reset(saved), self.listed))
        return saved.edit(*self.outside)


def holds_manual_work(place: str | Path) -> bool:
    """Whether a result has edits, or labels, names or colours that were changed in another tool.

    It is also True where that cannot be told, and False where there is no result.

    Args:
        place: A folder, for any result in it, or one `_dseg.nii.gz` file.
    """
    bases = derivatives.bases(Path(place).expanduser(), "dseg.nii.gz", edit_lists.ENDING)
    return any(_inspect(base, None)[0] for base in bases)


def protect(base: Path, replacement: Segmentation | None = None) -> Segmentation | None:
    """Refuse to overwrite the result at `base` if it has manual work that `replacement` neither has nor undid.

    Returns the labels that petseg last wrote there, if any.
    """
    work, earlier = _inspect(base, replacement)
    if work:
        raise PetsegError(
            f"{base}_* {work}, and not even --force overwrites manual work. Choose another folder, where "
            "petseg edit --replay can repeat the edits. To give them up, run petseg edit --reset or delete the files."
        )
    return earlier


def clear_away(base: Path, files: Iterable[Path], earlier: Segmentation | None, present: Segmentation) -> None:
    """Of the `files` that saving `present` did not replace, remove what petseg made from the `earlier` labels."""
    same_run = earlier and history_of(earlier).origin.runs == history_of(present).origin.runs
    removed, left = [], []
    for file in files:
        source = derivatives.made_from(base, file)
        if file.suffix in (".ctbl", ".label") and source and not _exported(file, earlier):
            left.append(file.name)
        elif source == "regions" or (source == "run" and not same_run):
            file.unlink()
            removed += [] if file.name.endswith(edit_lists.ENDING) else [file.name]
        elif not same_run:
            left.append(file.name)
    if removed:
        warnings.warn(f"Removed, because they are of the earlier regions: {', '.join(removed)}.", stacklevel=3)
    if left:
        warnings.warn(f"Left as they are, though they may not fit these labels: {', '.join(left)}.", stacklevel=3)


def _inspect(base: Path, replacement: Segmentation | None) -> tuple[str | None, Segmentation | None]:
    """What would be lost, in words, and the labels that petseg last wrote."""
    image, has_list = derivatives.file(base, "dseg.nii.gz"), derivatives.file(base, edit_lists.ENDING).exists()
    if not (image.exists() or has_list):
        return None, None
    try:
        if not (saved := read_history(base)):
            found = derivatives.read_segmentation(base)
            if replacement and history_of(replacement).origin[:2] == (found.runs, found.names) and not has_list:
                return None, found
            return f"may have been changed by hand (its _{edit_lists.HISTORY} is gone)", None
        listed, outside = Changes.since(saved, base)
    except (PetsegError, OSError) as error:
        return f"was changed in a way that cannot be read ({error})" if has_list or _readable(image) else None, None
    history = history_of(saved.segmentation)._replace(edits=listed + outside)
    if not history.edits or (replacement and history_of(replacement).covers(history)):
        return None, saved.segmentation
    return "was changed in another tool" if outside else "has been edited", saved.segmentation


def _exported(table: Path, labels: Segmentation | None) -> bool:
    """Whether a colour table says no more than petseg knew: ITK-SNAP and Slicer save the user's names in such files."""
    with suppress(PetsegError):
        names, colors = read_label_table(table)
        return labels is not None and not shapes.from_labels(labels, replace(labels, names=names, colors=colors))
    return False


def _readable(image: Path) -> bool:
    """Whether it is an image at all; what is not holds nobody's work."""
    try:
        next(open_image(image).read())
    except (PetsegError, OSError):
        return False
    return True
