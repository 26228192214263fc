"""Saved results in the formats of other programs."""

from pathlib import Path
from typing import Literal

from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.labels import label_tables
from petseg.io.paths import existing
from petseg.io.text import curve_tables
from petseg.store import derivatives

Format = Literal["tac", "dft", "itksnap", "slicer", "dicom-seg"]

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
        results: A folder of results, or one `_tacs.tsv` or `_dseg.nii.gz` in it.
        format: "tac" and "dft" take every curve table; the others take the labels.
        output: The folder to write in. Default: that of the results.
        scan: For "dicom-seg", the DICOM series that was segmented.
        series: Which one, where `scan` holds several.
        force: Overwrite earlier files.
    """
    place = existing(results)
    folder = Path(output).expanduser() if output else place if place.is_dir() else place.parent
    with outputs.staged(folder, force=force) as scratch:
        if format in _CURVES:
            for table in _curve_tables(place):
                _CURVES[format](scratch / f"{table.stem}.{format}", derivatives.read_curve_table(table))
        elif format in _COLOR_TABLES:
            extension, write = _COLOR_TABLES[format]
            base = derivatives.find(place)
            found = derivatives.read_segmentation(base)
            names, colors = ({label: get(label) for label in found.sizes} for get in (found.name, found.color))
            write(scratch / f"{base.name}_dseg.{extension}", names, colors)
        elif format == "dicom-seg":
            from petseg.io.labels import write_seg

            if scan is None:
                raise PetsegError("DICOM SEG refers to the images that were segmented. Give their folder with --scan.")
            base = derivatives.find(place)
            path = scratch / f"{base.name}_dseg.dcm"
            write_seg.write(path, derivatives.read_segmentation(base), existing(scan), series)
        else:
            raise PetsegError(f"There is no format {format!r}. Choose tac, dft, itksnap, slicer or dicom-seg.")
        return sorted(folder / file.name for file in scratch.iterdir())


def _curve_tables(place: Path) -> list[Path]:
    if place.is_dir():
        tables = sorted(place.glob("[!.]*_tacs.tsv"))
    else:
        beside = [] if place.name.endswith("_tacs.tsv") else outputs.named(place.parent, derivatives.find(place).name)
        tables = [file for file in (place, *beside) if file.name.endswith("_tacs.tsv")]
    if not tables:
        raise PetsegError(f"{place} holds no curves, whose files end in _tacs.tsv. Check the path.")
    return tables
