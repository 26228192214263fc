"""Saving curves that were measured or corrected in anyone's labels, and reading such tables back."""

from pathlib import Path

from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.model.curves import Curves
from petseg.pvc import Correction
from petseg.store import corrections, derivatives
from petseg.store import folder as store


def save(
    found: Curves | Correction, folder: str | Path, *, name: str = "scan", seg: str = "labels", force: bool = False
) -> list[Path]:
    """Write what `tacs` or `correct` returned as their commands do, and return the files' paths.

    Args:
        found: Curves, or a correction with its uncorrected curves. A `Result` has a `save` method of its own.
        folder: Where to write. A result of the same `name` and `seg` may be there.
        name: What the files are named after.
        seg: The word after seg- in their names.
        force: Overwrite earlier files.

    Example:
        >>> petseg.save(petseg.tacs("rat_pet.nii.gz", "atlas.nii.gz"), "out", name="rat", seg="atlas")
    """
    if not isinstance(found, Curves | Correction):
        raise PetsegError(f"petseg.save takes curves or a correction, not a {type(found).__name__}. Try its own save.")
    base = Path(folder).expanduser() / derivatives.prefix(name, seg)
    with stage("Writing"):
        if isinstance(found, Curves):
            return store.add(base, lambda _: None, curves=found, force=force)
        return store.add(
            base,
            lambda scratch: corrections.write_correction(scratch, found, {}),
            curves=found.uncorrected,
            force=force,
        )


def load_curves(place: str | Path) -> Curves:
    """The curves in a table that petseg wrote, or the uncorrected ones in a folder that holds one such table."""
    path = existing(place)
    if path.is_dir():
        tables = [derivatives.file(base, "tacs.tsv") for base in derivatives.bases(path, "tacs.tsv")]
        if len(tables) != 1:
            raise PetsegError(f"{path} holds {len(tables)} tables named *_seg-*_tacs.tsv. Give the path of one.")
        path = tables[0]
    return derivatives.read_curve_table(path)
