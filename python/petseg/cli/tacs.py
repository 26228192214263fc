from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions


def run(
    scan: Path,
    labels: Path,
    /,
    *,
    output: Output,
    names: Path | None = None,
    seg: str | None = None,
    suv: Annotated[bool, Parameter(negative=())] = False,
    weight: float | None = None,
    dose: float | None = None,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Write the time-activity curves and volumes of any label image.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        labels: On any grid and in any orientation. A table beside it with index and name names the columns.
        output: The folder for the results.
        names: A table of index and name, or an ITK-SNAP or Slicer colour table. Default: the one beside LABELS.
        seg: The word after seg- in the files' names. Default: the one in the name of LABELS, or else "labels".
        suv: Give the curves as body-weight SUV in g/mL.
        weight: For SUV, the body weight in kg. Default: the scan's own.
        dose: For SUV, the activity at injection in MBq. Default: the scan's own.
    """
    from petseg._base import notes
    from petseg.api.saving import save
    from petseg.api.tacs import tacs
    from petseg.io import load_labels, outputs
    from petseg.store import derivatives

    with common.running():
        opened = reading.load(scan, keep=False)
        prefix = derivatives.prefix(opened.name, seg or derivatives.seg_of(labels))
        outputs.check_free(output, f"{prefix}_tacs", force=common.force)
        with notes.recorded() as heard:
            curves = tacs(opened, load_labels(labels, opened.grid, names=names), suv=suv, weight=weight, dose=dose)
        curves = replace(curves, warnings=notes.joined(curves.warnings, heard))
        save(curves, output, name=opened.name, seg=seg or derivatives.seg_of(labels), force=common.force)
    common.tell(f"{len(curves.labels)} curves: {output / prefix}_tacs.tsv")
