"""Saved results in the formats of other programs."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from petseg._base.units import becquerels_per_ml
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.labels import label_tables
from petseg.io.paths import existing
from petseg.io.text import curve_tables
from petseg.kinetics.acquisition import ACTIVITY_PER_SUV
from petseg.model.curves import Curves
from petseg.store import derivatives
from petseg.store import folder as store
from petseg.store.contents import is_notice

Format = Literal["tac", "dft", "petfit", "itksnap", "slicer", "dicom-seg"]

_CURVES = {"tac": curve_tables.write_tac, "dft": curve_tables.write_dft}
_COLOR_TABLES = {"itksnap": ("label", label_tables.write_itksnap), "slicer": ("ctbl", label_tables.write_slicer)}


def export(
    results: str | Path,
    format: Format,
    output: str | Path | None = None,
    *,
    scan: str | Path | None = None,
    series: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Write saved results in another format, and return the new files' paths.

    Args:
        results: A folder of results, one `_tacs.tsv` or `_dseg.nii.gz` in it, or the folder of a batch.
        format: "tac", "dft" and "petfit" take every curve table; the others take the labels.
        output: The folder to write in. Default: that of the results.
        scan: For "dicom-seg", the DICOM series that was segmented.
        series: Which one, where `scan` holds several.
        force: Overwrite earlier files.
    """
    if format not in get_args(Format):
        raise PetsegError(f"There is no format {format!r}. Choose from {', '.join(get_args(Format))}.")
    root, target = existing(results), Path(output).expanduser() if output else None
    cohort = [folder for folder in derivatives.scan_folders(root) if store.curve_tables(folder)]
    if format == "dicom-seg" and (scan is None or cohort):
        raise PetsegError(
            "DICOM SEG refers to the images that were segmented. Export one result, and give their folder with --scan."
        )
    if format == "petfit" and (target is None or target.resolve() == outputs.folder_of(root).resolve()):
        raise PetsegError("The tables for petfit have the names of petseg's own. Give another folder with --output.")
    written = []
    for place in cohort or [root]:
        own = outputs.folder_of(place)
        # petfit looks for BIDS folders. The other programs open one file at a time, best from one folder.
        below = place.relative_to(root) if format == "petfit" else ""
        folder = target / below if target else own
        with outputs.staged(folder, force=force) as scratch:
            with outputs.locked(own):
                _write(place, format, scratch, scan, series)
            written += sorted(folder / file.name for file in scratch.iterdir())
    return written


def _write(place: Path, format: Format, scratch: Path, scan: str | Path | None, series: str | None) -> None:
    if format in (*_CURVES, "petfit"):
        for table, curves in _curves(place).items():
            if format in _CURVES:
                _CURVES[format](scratch / f"{table.stem}.{format}", curves)
            elif table.stem.endswith("_tacs"):
                _write_for_petfit(scratch / table.stem.removesuffix("_tacs"), curves)
        return
    # One series goes with one label image.
    for labels in [derivatives.find(place)] if format == "dicom-seg" else _label_images(place):
        base, found = scratch / labels.name, derivatives.read_segmentation(labels)
        if format in _COLOR_TABLES:
            extension, write = _COLOR_TABLES[format]
            names, colors = ({label: get(label) for label in found.sizes} for get in (found.name, found.color))
            write(derivatives.file(base, f"dseg.{extension}"), names, colors)
        elif scan:
            from petseg.io.labels import write_seg

            write_seg.write(derivatives.file(base, "dseg.dcm"), found, existing(scan), series)


def _label_images(place: Path) -> list[Path]:
    return derivatives.bases(place, "dseg.nii.gz") or [derivatives.find(place)]


def _curves(place: Path) -> dict[Path, Curves]:
    if not (tables := store.curve_tables(place)):
        raise PetsegError(f"{place} holds no curves of petseg's, whose files end in _tacs.tsv. Check the path.")
    for table in tables:
        store.require_current(table)
    found = {table: derivatives.read_curve_table(table) for table in tables}
    notices = [text for curves in found.values() for text in curves.warnings if is_notice(text)]
    if notices and not any("_pvc-" in table.name for table in tables):  # petseg pvc may have made them again
        warnings.warn(notices[0], stacklevel=4)
    return found


def _write_for_petfit(base: Path, curves: Curves) -> None:
    """petfit takes only units of activity, and drops a region that has an `n/a`, but not one that has a NaN."""
    scale = becquerels_per_ml(curves.units) or curves.metadata.get(ACTIVITY_PER_SUV)
    if not scale:
        raise PetsegError(
            f"petfit needs activity, and {base.name} is in {curves.units or 'no stated unit'}. "
            "Measure the curves in a scan in Bq/mL."
        )
    metadata = {key: value for key, value in curves.metadata.items() if key != ACTIVITY_PER_SUV}
    in_becquerels = replace(curves, values=curves.values * scale, units="Bq/mL", metadata=metadata)
    derivatives.write_curves(base, in_becquerels, {}, gap="NaN")
    if base.name.rpartition("_")[2].startswith("seg-"):  # the corrected curves share the volumes of the plain ones
        derivatives.write_volumes(base, curves)
