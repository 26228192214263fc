"""Reading a saved result back, with whatever has been done to its files since."""

import warnings
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from petseg._core import PetsegError
from petseg.api.measuring import verified
from petseg.api.result import Result, with_labels
from petseg.io import outputs, paths
from petseg.io.images.scans import ScanSource, load_scan
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.store import folder as store
from petseg.store.contents import Contents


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
        reading: `series`, `calibration` and the like, as for `petseg.io.load_scan`.
    """
    saved, present, _ = reopen(place, scan, **reading)
    return with_labels(saved, present)


def reopen(place: str | Path, scan: ScanSource | None = None, **reading: Any) -> Reopened:
    """As `load`, but without measuring anything."""
    saved, present = store.load(place)
    folder = outputs.folder_of(paths.existing(place))
    opened = _open(scan, saved, reading) if scan is not None else None
    if scan is None and (beside := paths.find(folder, f"{saved.name}_pet.nii.gz", f"{saved.name}_pet.nii")):
        with suppress(PetsegError):
            opened = _open(beside, saved, reading)
    values: dict[str, Any] = {field.name: getattr(saved, field.name) for field in fields(saved)}
    result = replace(Result(**values), scan=opened)
    if (options := result.correction_options) and not result.correction:
        result = replace(result, outdated=result.outdated | {f"pvc-{options.method}": options.as_settings()})
    if result.notice and not opened:
        warnings.warn(result.notice, stacklevel=3)
    return Reopened(result, present, folder)


def _open(source: ScanSource, saved: Contents, reading: dict[str, Any]) -> Scan:
    try:  # the result's timing stands in for any that is missing or wrong beside the scan
        scan = load_scan(source, frames=saved.curves.timing, **reading)
    except PetsegError:
        scan = load_scan(source, **reading)
    return verified(scan, saved)
