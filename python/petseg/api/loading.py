"""Reading a saved result back, with whatever has been done to its files since."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from petseg._core import PetsegError
from petseg.api.measuring import verified
from petseg.api.result import Result, with_labels
from petseg.io import paths
from petseg.io.images.scans import ScanSource, load_scan
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.store import corrections, derivatives, edit_lists, overviews
from petseg.store.hierarchy import read_hierarchy
from petseg.store.history import Saved, read_history
from petseg.store.manual_work import Changes


class Reopened(NamedTuple):
    """A result as petseg wrote it, its labels as the files have them now, and its folder."""

    saved: Result
    present: Segmentation
    folder: Path


def load(place: str | Path, scan: ScanSource | None = None, **reading: Any) -> Result:
    """The result that `Result.save` wrote. What other tools did to its labels or names becomes its last edits.

    Args:
        place: Its folder or, where that holds several, its `_dseg.nii.gz`.
        scan: The scan that was segmented, for edits that move borders and for corrected curves. It is read only when
            it is needed. Default: `STEM_pet.nii.gz`, if it is in the same folder.
        reading: `series` or `calibration`, as for `petseg.io.load_scan`.
    """
    saved, present, _ = reopen(place, scan, **reading)
    return with_labels(saved, present)


def reopen(place: str | Path, scan: ScanSource | None = None, **reading: Any) -> Reopened:
    """As `load`, but without measuring anything."""
    base = derivatives.find(place)
    name, _, seg = base.name.rpartition("_seg-")
    saved = read_history(base)
    changes = Changes.since(saved, base) if saved else Changes((), ())
    segmentation, curves, measured, _ = saved = saved or _without_history(base)

    tree, settings = derivatives.file(base, "hierarchy.npz"), derivatives.read_settings(base)
    hierarchy = read_hierarchy(tree, segmentation.grid.shape) if tree.exists() else None
    correction = corrections.read_correction(base, replace(segmentation, settings=settings), curves)
    if correction:
        settings |= correction.options.as_settings()
    segmentation = replace(segmentation, settings=settings, hierarchy=hierarchy)
    if any(edit.kind == "redraw" for edit in changes.outside):
        correction = None  # it may be of the labels before or after they were painted

    opened = _open(scan, saved, reading) if scan is not None else None
    if scan is None and (beside := paths.find(base.parent, f"{name}_pet.nii.gz", f"{name}_pet.nii")):
        with suppress(PetsegError):
            opened = _open(beside, saved, reading)
    overview = overviews.read_overview(base)
    result = Result(
        segmentation, curves, name, opened, correction=correction, overview=overview, measured=measured, seg=seg
    )
    return Reopened(result, changes.applied(segmentation), base.parent)


def _without_history(base: Path) -> Saved:
    if (edits := derivatives.file(base, edit_lists.ENDING)).exists():
        raise PetsegError(
            f"{edits.name} lacks the _{edit_lists.HISTORY} that was written with it. Put that back, or move the list "
            "away to go on from the labels as they are."
        )
    segmentation = derivatives.read_segmentation(base)
    return Saved(segmentation, derivatives.read_curves(base, segmentation), None)


def _open(source: ScanSource, saved: Saved, reading: dict[str, Any]) -> Scan:
    try:  # the result's timing stands in for any that is missing or wrong beside the scan
        scan = load_scan(source, frames=saved.curves.timing, **reading)
    except PetsegError:
        scan = load_scan(source, **reading)
    return verified(scan, saved.segmentation, saved.curves)
