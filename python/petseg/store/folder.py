"""Saving and loading a result's files, under the folder's lock and by the table of products."""

import filecmp
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.paths import existing
from petseg.model.curves import Curves
from petseg.model.editing import steps
from petseg.model.label_map import history_of
from petseg.model.runs import Overlap
from petseg.model.segmentation import Segmentation
from petseg.store import derivatives, edit_lists, user_columns
from petseg.store.contents import Contents, without_corrections
from petseg.store.history import read_history
from petseg.store.manual_work import Changes, Inspection, protect
from petseg.store.products import EVERYTHING, OF_REGIONS, PRODUCTS, Dependency, inventory


@contextmanager
def using(place: str | Path) -> Iterator[Path]:
    """The base of the result at `place`, which no other command reads or writes during the `with` block."""
    path = existing(place)
    with outputs.locked(outputs.folder_of(path)):
        yield derivatives.find(path)


def check_free(folder: Path, prefix: str, *, force: bool) -> None:
    """Refuse before the work a place where a new result could not be saved after it."""
    outputs.check_free(folder, prefix, force=force)
    protect(folder / prefix)


def is_whole(base: Path, *, report: bool) -> bool:
    """Whether the files that every result has are there."""
    needed = ["dseg.nii.gz", "dseg.tsv", "dseg.json", "tacs.tsv", "tacs.json", *["report.html"] * report]
    return all(derivatives.file(base, ending).is_file() for ending in needed)


def load(place: str | Path) -> tuple[Contents, Segmentation]:
    """A result as petseg wrote it, and its labels as the files have them now."""
    with using(place) as base:
        contents, intact = read_history(base) or (_without_history(base), True)
        changes = Changes.since(contents.segmentation, intact, base)
        name, _, seg = base.name.rpartition("_seg-")
        contents, owners = replace(contents, name=name, seg=seg, source=base.absolute()), inventory(base)
        is_repainted = any(edit.kind == "redraw" for edit in changes.outside)
        for product in PRODUCTS:
            files = [file for file, owner in owners.items() if owner is product]
            if files and product.read:
                contents = replace(contents, **product.read(base, files, contents))
    if is_repainted:  # the corrections may be of the labels before or after they were painted
        contents = without_corrections(contents)
    return contents, changes.applied(contents.segmentation)


def curve_tables(place: Path) -> list[Path]:
    """petseg's tables of curves in a folder, or those of one label image, or that one table."""
    endings = ("_tacs.tsv", f"_{derivatives.ORGAN_CURVES}.tsv")
    if place.name.endswith(endings):
        return [place]
    files = sorted(place.glob("[!.]*")) if place.is_dir() else outputs.named(place.parent, derivatives.find(place).name)
    return [file for file in files if file.name.endswith(endings) and derivatives.is_signed(file)]


def require_current(table: Path) -> None:
    """Refuse a table whose result has been changed by hand since it was written."""
    for base in derivatives.bases(table.parent, edit_lists.HISTORY):
        if table.name.startswith(f"{base.name}_") and (stored := read_history(base)):
            changes = Changes.since(stored[0].segmentation, stored[1], base)
            shaping = [edit for edit in changes.outside if not steps.is_note(edit)]
            if shaping or changes.listed != stored[0].segmentation.edits:
                raise PetsegError(
                    f"The regions of {base.name} were changed after its curves were written. Bring those up to date "
                    f"first: petseg edit {derivatives.file(base, 'dseg.nii.gz')}, with --scan SCAN if borders moved."
                )


def save(contents: Contents, folder: Path, *, force: bool, page: str | None = None) -> list[Path]:
    """Write all the products or none, with `page` as the report, and remove those that are out of date."""
    base, labels = folder / contents.prefix, contents.segmentation
    outputs.check_free(folder, base.name, force=force)

    def write(scratch: Path) -> None:
        for product in PRODUCTS:
            if product.write:
                product.write(scratch, contents)
        if page is not None:
            derivatives.file(scratch, "report.html").write_text(page, "utf-8", newline="\n")
        if contents.source and contents.source.resolve() != base.resolve():
            _copy_unread(contents.source, scratch, contents)

    def compare(scratch: Path) -> Dependency:
        found = protect(base, labels)
        _keep_undone_drawing(base, scratch, found, labels)
        is_new_run = contents.source is None and labels.history is None
        return EVERYTHING if is_new_run else _differences(found.written, contents)

    return _replace(base, write, compare, force)


def add(
    base: Path,
    write: Callable[[Path], None],
    *,
    force: bool,
    curves: Curves | None = None,
    labels: Segmentation | None = None,
    settings: Mapping[str, Any] | None = None,
) -> list[Path]:
    """Put some products at `base` beside whatever is there, all or none, and remove what they put out of date.

    Args:
        base: The folder and the beginning of the files' names.
        write: Writes the products at the base that it is given.
        force: Overwrite earlier files.
        curves: The uncorrected curves that they go with, which are written too unless they are there.
        labels: Labels that `write` writes. Earlier ones with manual work are protected.
        settings: For the JSON file of `curves`.
    """

    def compare(scratch: Path) -> Dependency:
        if labels is not None:
            protect(base, labels)
        if curves is None or derivatives.has_curves(base, curves):
            return Dependency.NOTHING
        stored = read_history(base)
        if stored and stored[1] and not derivatives.same_measurements(stored[0].curves, curves):
            raise PetsegError(
                f"{base}_* is a result with other regions, times, units or values than these curves. "
                "Give the scan and options that it was made with, or choose another --seg or folder."
            )
        derivatives.write_measurements(scratch, curves, settings or {})
        return Dependency.VOXELS if force and not (stored and stored[1]) else Dependency.NOTHING

    return _replace(base, write, compare, force)


def _replace(
    base: Path, write: Callable[[Path], None], compare: Callable[[Path], Dependency], force: bool
) -> list[Path]:
    """`write` stages the files. Then, under the lock, `compare` says what has changed since those on the disk."""
    stale: list[Path] = []
    with ExitStack() as held, outputs.staged(base.parent, force=force, removing=stale) as scratch:
        staged = scratch / base.name
        write(staged)
        held.enter_context(outputs.locked(base.parent))
        changed, owners = compare(staged), inventory(base)
        written = {base.parent / file.name: file for file in sorted(scratch.iterdir())}
        tables = {file: product for file, product in owners.items() if product and file.suffix == ".tsv"}
        for file, product in tables.items():
            if product.defines and file in written and not filecmp.cmp(file, written[file], shallow=False):
                changed |= product.defines
        left = {file: product for file, product in owners.items() if file not in written}
        stale += [file for file, product in left.items() if product and product.is_stale(file, changed, staged)]
        for file in tables:
            if file in stale or (file in written and not file.name.endswith("_dseg.tsv")):
                _keep_users_columns(file, written.get(file), staged, Dependency.RUN not in changed)
    if removed := [file.name for file in stale if not file.name.endswith(edit_lists.ENDING)]:
        warnings.warn(f"Removed, because they are out of date: {listed(removed, 20)}.", stacklevel=4)
    foreign = [file for file, product in left.items() if product is None]
    if unfit := [f.name for f in foreign if Dependency.RUN in changed or (changed & OF_REGIONS and "_dseg." in f.name)]:
        warnings.warn(f"Left as they are, though they may not fit these labels: {listed(unfit, 20)}.", stacklevel=4)
    return list(written)


def _keep_users_columns(table: Path, successor: Path | None, scratch: Path, is_same_run: bool) -> None:
    """Carry added columns over to the table's successor. Where its rows mean something else, keep the table itself."""
    if successor and is_same_run:
        user_columns.carry_over(table, successor)
    elif added := user_columns.added_titles(table, successor):
        kept = derivatives.file(scratch, f"desc-{sha256(table.read_bytes()).hexdigest()[:8]}_earlier.tsv")
        shutil.copyfile(table, kept)
        warnings.warn(f"{table.name} had columns of your own ({listed(added)}). It is now {kept.name}.", stacklevel=5)


def _differences(earlier: Contents | None, contents: Contents) -> Dependency:
    if earlier is None:
        return EVERYTHING if contents.source is None else Dependency.SAVE | Dependency.VOXELS
    before, after = earlier.segmentation, contents.segmentation
    if history_of(before).origin.runs != history_of(after).origin.runs:
        return EVERYTHING
    if before.runs != after.runs:
        return Dependency.SAVE | Dependency.VOXELS if _is_same_scan(earlier, contents) else EVERYTHING
    if not derivatives.same_measurements(earlier.curves, contents.curves):
        return EVERYTHING
    same_names = (before.names, before.colors, before.organs) == (after.names, after.colors, after.organs)
    return Dependency.SAVE if same_names else Dependency.SAVE | Dependency.NAMES


def _is_same_scan(earlier: Contents, later: Contents) -> bool:
    """Whether the units, the times and the curves of the regions that no edit has touched are the same."""
    before, after = earlier.segmentation, later.segmentation
    pairs = Overlap(before.runs, after.runs)
    untouched = [
        label
        for label, other, size in zip(pairs.first.tolist(), pairs.second.tolist(), pairs.sizes.tolist(), strict=True)
        if label == other and size == before.sizes.get(label) == after.sizes.get(label)
    ]
    return derivatives.same_measurements(earlier.curves.select(untouched), later.curves.select(untouched))


def _copy_unread(source: Path, scratch: Path, contents: Contents) -> None:
    """Copy the products that a loaded result left on the disk, such as large images, as far as they still hold."""
    with outputs.locked(source.parent):
        stored = read_history(source)
        changed = _differences(stored[0] if stored else None, contents)
        for file, product in inventory(source).items():
            target = scratch.with_name(scratch.name + file.name.removeprefix(source.name))
            still_holds = product and product.stays_on_disk and not product.is_stale(file, changed, scratch)
            if still_holds and not target.exists():
                shutil.copyfile(file, target)


def _keep_undone_drawing(base: Path, scratch: Path, found: Inspection, labels: Segmentation) -> None:
    """Keep the label image if it holds a drawing that is being undone: redo lasts only until the next edit."""
    drawn = [edit for edit in found.edits if edit.kind in ("redraw", "paint") and edit not in labels.edits]
    image = derivatives.file(base, "dseg.nii.gz")
    if drawn and image.exists():
        ending = f"desc-{derivatives.checksums(base)[0][:8]}_undone.nii.gz"
        shutil.copyfile(image, derivatives.file(scratch, ending))


def _without_history(base: Path) -> Contents:
    if (edits := derivatives.file(base, edit_lists.ENDING)).exists():
        raise PetsegError(
            f"{edits.name} lacks the _{edit_lists.HISTORY} that was written with it. Put that back, or move the list "
            "away to go on from the labels as they are."
        )
    if base.name.endswith(f"_seg-{derivatives.BLOOD}") and not derivatives.file(base, "tacs.tsv").exists():
        raise PetsegError(
            f"{base}_* is an input function, not a segmentation. Read its _inputfunction.tsv with --blood or "
            "petseg.io.load_blood. To change its pool, give a drawn one to petseg input-function --region."
        )
    segmentation = derivatives.read_segmentation(base)
    return Contents(segmentation, derivatives.read_curves(base, segmentation), base.name)
