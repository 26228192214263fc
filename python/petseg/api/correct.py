"""Partial-volume correction for anyone's labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from petseg import pvc
from petseg._base import notes, runtime
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames


def correct(
    scan: ScanSource,
    labels: LabelSource,
    fwhm: float | Sequence[float] | str,
    *,
    method: pvc.Algorithm = pvc.Options.method,
    inner_percent: float = pvc.Options.inner_percent,
    names: str | Path | None = None,
    frames: Frames | None = None,
    threads: int | None = None,
) -> pvc.Correction:
    """Correct the regions' curves for the scan's limited resolution, all frames at once.

    Args:
        scan: A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan.
            A bare array has voxels of 1 mm; `Scan.from_array` takes an affine.
        labels: A path, an image, a Segmentation or a Result on any grid, or an array on the scan's.
            They need not cover the body.
        fwhm: The resolution of the reconstructed image in mm: one width, one for each of its axes, or "auto".
        method: gtm or sgtm, or rbv or yang, which also give a corrected image.
        inner_percent: Measure only this percentage of each region, the least affected by spill (LMA-GTM).
        names: A table of index and name, or an ITK-SNAP or Slicer colour table. Default: the one beside `labels`.
        frames: The frame times, in place of those found.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.

    Example:
        >>> correction = petseg.correct("rat_pet.nii.gz", "atlas.nii.gz", fwhm=1.9)
        >>> correction.curves["thyroid"], correction.uncorrected["thyroid"], correction.quality[7].recovery
    """
    options = pvc.Options(fwhm, method, inner_percent)
    with runtime.threads(threads), notes.recorded() as heard:
        scan = load_scan(scan, frames=frames, keep=options.makes_image)
        found = pvc.correct(scan, load_labels(labels, scan.grid, names=names), options)
    said = notes.joined(scan.warnings, heard)
    curves, uncorrected = (replace(each, warnings=said) for each in (found.curves, found.uncorrected))
    return replace(found, curves=curves, uncorrected=uncorrected)
