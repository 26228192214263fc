from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg.api.export import Format, export
from petseg.cli.common import Common


def run(
    results: Path,
    /,
    *,
    format: Format,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    scan: Path | None = None,
    series: str | None = None,
    common: Common = Common(),
) -> None:
    """Write results for PMOD, Turku tools, petfit, ITK-SNAP, Slicer or a PACS.

    Args:
        results: A folder of results, one _tacs.tsv or _dseg.nii.gz in it, or the folder of a batch.
        format: Curves for PMOD (tac), Turku tools (dft) or petfit; a colour table (itksnap, slicer); or the labels
            as DICOM SEG, which carries the source's patient and study.
        output: The folder to write in. Default: that of the results.
        scan: For dicom-seg, the DICOM series that was segmented.
        series: Which one, by number or UID, where that folder holds several.
    """
    with common.running():
        written = export(results, format, output, scan=scan, series=series, force=common.force)
    common.tell("\n".join(map(str, written)))
