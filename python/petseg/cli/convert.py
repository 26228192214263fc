from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg._core import PetsegError
from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions


def run(
    scan: Path,
    /,
    *,
    output: Output,
    minutes: str | None = None,
    suv: Annotated[bool, Parameter(negative=())] = False,
    weight: float | None = None,
    dose: float | None = None,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Write any scan as NIfTI with a BIDS sidecar.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        output: The new file, ending in .nii or .nii.gz. The .json goes beside it.
        minutes: Write only the mean of this time window, like 40-60, in minutes after the injection.
        suv: Write body-weight SUV in g/mL.
        weight: For --suv, the body weight in kg. Default: the scan's own.
        dose: For --suv, the activity at injection in MBq. Default: the scan's own.
    """
    from petseg.api.convert import convert
    from petseg.prepare.suv import SuvOptions

    if output.exists() and scan.exists() and output.samefile(scan):
        raise PetsegError(f"{output} is the scan itself. Choose another name.")
    with common.running():
        opened = SuvOptions(suv, weight, dose).apply(reading.load(scan, keep=False))
        written = convert(opened, output, minutes=minutes, force=common.force)
    common.tell("\n".join(map(str, written)))
