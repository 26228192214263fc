"""The input function from the image."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from petseg import pvc
from petseg._base import runtime
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.sidecar import write_json
from petseg.io.text.tables import write_tsv
from petseg.io.text.timing_files import Frames
from petseg.kinetics.input_function import first_pass
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError
from petseg.model.timing import Timing
from petseg.store import corrections, derivatives

SEG = "blood"


@dataclass(frozen=True, eq=False)
class InputFunction:
    """The whole-blood curve, without correction for plasma fraction or metabolites.

    Attributes:
        values: Corrected for partial volume, in the scan's units.
        uncorrected: The plain mean of the whole pool.
        timing: The scan's.
        voxels: Those that were averaged, as region 1.
        correction: The correction of the pool, with its recovery and noise gain.
        shows_bolus: Whether the frames are early and short enough for the peak to mean something.
        notes: What limits the curve; each was also a warning.
        name: What the files are named after.
    """

    values: NDArray[np.float64]
    uncorrected: NDArray[np.float64]
    timing: Timing
    voxels: Segmentation
    correction: pvc.Correction
    shows_bolus: bool
    notes: tuple[str, ...]
    name: str

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write all the files of docs/input-function.md or none. `force` overwrites earlier ones."""
        folder, prefix, units = (
            Path(folder).expanduser(),
            derivatives.prefix(self.name, SEG),
            self.correction.curves.units,
        )
        columns = {
            "time": (self.timing.middle, "s"),
            "whole_blood_radioactivity": (self.values, units),
            "uncorrected": (self.uncorrected, units),
            "frame_start": (self.timing.start, "s"),
            "frame_end": (self.timing.end, "s"),
        }
        sidecar = derivatives.provenance(self.voxels.settings, units)
        sidecar |= {title: {"Units": unit or "n/a"} for title, (_, unit) in columns.items()}
        sidecar |= {"ShowsBolus": self.shows_bolus, "Warnings": list(self.notes)} | corrections.describe(
            self.correction
        )
        outputs.check_free(folder, prefix, force=force)
        with outputs.staged(folder, force=force) as scratch:
            base, rows = scratch / prefix, np.column_stack([values for values, _ in columns.values()]).tolist()
            write_tsv(derivatives.file(base, "inputfunction.tsv"), list(columns), rows)
            write_json(derivatives.file(base, "inputfunction.json"), sidecar)
            derivatives.write_segmentation(base, self.voxels, units)


def blood(
    scan: ScanSource,
    fwhm: float | Sequence[float] | str,
    *,
    region: LabelSource | None = None,
    label: int | str | None = None,
    mask: LabelSource | None = None,
    inner_percent: float = first_pass.INNER_PERCENT,
    frames: Frames | None = None,
    threads: int | None = None,
) -> InputFunction:
    """Find the arterial blood pool, or take `region`, and give its curve corrected for partial volume.

    Args:
        scan: A path, an array of shape (x, y, z, frames), a nibabel image or a Scan.
        fwhm: The resolution of the reconstructed image in mm: one width, or one for each of its axes.
        region: The pool's outline, or a label image that holds it, on any grid. Default: it is found.
        label: The pool's number or name, where `region` has several. The others then help the correction.
        mask: Look for the pool only where this is not 0, such as in one of several animals.
        inner_percent: Average this share of the pool, farthest from its border.
        frames: The frame times, in place of those found.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.

    Example:
        >>> curve = petseg.blood("water_pet.nii.gz", fwhm=6.7)
        >>> curve.timing.middle, curve.values
    """
    options = pvc.Options(fwhm, "gtm", inner_percent)
    if (region is None and label is not None) or (region is not None and mask is not None):
        raise SettingsError("--label chooses within --region, and --mask limits the search without it. Leave one out.")
    with runtime.threads(threads):
        scan = load_scan(scan, frames=frames)
        timing, notes = scan.since_injection("The input function"), []
        if region is None:
            within = None if mask is None else load_labels(mask, scan.grid).labels > 0
            pools, lag = first_pass.find_pools(scan, options.fwhm_voxels(scan.grid), within)
            number, notes = 1, [first_pass.UNORDERED] if lag is None else []
        else:
            pools = load_labels(region, scan.grid)
            number = _choose(pools, label)
        # The other regions are only there to help, so their problems are not the user's.
        with warnings.catch_warnings(action="ignore"):
            correction = pvc.correct(scan, pools, options)
        inner = pvc.inner_labels(pools, options) == number

    correction = replace(correction, quality={number: correction.quality[number]})
    if number not in correction.curves.labels:
        raise PetsegError(f"{correction.warnings[0]} Check that the region belongs to this scan.")
    values, uncorrected = correction.curves[number], correction.uncorrected[number]
    if region is None and not first_pass.falls(values):
        raise PetsegError(first_pass.NO_BOLUS)
    bolus = first_pass.bolus_problem(values, timing)
    notes += filter(None, [bolus, first_pass.spill_problem(values, uncorrected, timing), *correction.warnings])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    settings = {"region": "found" if region is None else "given"}
    voxels = Segmentation(inner, scan.grid, {1: "blood"}, settings=settings)
    timing = scan.require_timing("The input function")
    return InputFunction(values, uncorrected, timing, voxels, correction, bolus is None, tuple(notes), scan.name)


def _choose(pools: Segmentation, label: int | str | None) -> int:
    present = {number: pools.name(number) for number in pools.sizes}
    if not present:
        raise PetsegError("The region is empty: every voxel is 0. Check that it is the right image.")
    matching = [number for number, name in present.items() if label is None or str(label) in (str(number), name)]
    if len(matching) != 1:
        raise SettingsError(
            f"{'Which is the blood pool?' if label is None else f'There is no region {label}.'} "
            f"Give --label with the number or name of one of {listed(list(present.values()), 30)}."
        )
    return matching[0]
