from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.cli.settings import SettingsOptions


def run(
    scan: Path,
    labels: Path,
    /,
    *regions: str,
    output: Output,
    blood: Path | None = None,
    subject: int | None = None,
    weight: float | None = None,
    dose: float | None = None,
    report: bool = True,
    settings: SettingsOptions = SettingsOptions(),
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Segment some regions again and keep the others. Here the default is --method gmm --segments 4.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        labels: A label image on any grid.
        regions: The numbers, names or points of the regions to segment again, together.
        output: The folder for the results.
        blood: For --model, a blood file. Default: the input function is found in the image.
        subject: For --model, fit only this one of several animals.
        weight: For --suv, the body weight in kg. Default: the scan's own.
        dose: For --suv, the activity at injection in MBq. Default: the scan's own.
        report: Write the HTML report.
    """
    from petseg.api.refine import recluster
    from petseg.store import derivatives, folder

    with common.running():
        opened = reading.load(scan)
        folder.check_free(output, derivatives.prefix(opened.name, "recluster"), force=common.force)
        result = recluster(
            opened, labels, regions, settings, blood=blood, subject=subject, weight=weight, dose=dose, report=report
        )
        result.save(output, force=common.force)
    common.tell(f"{len(result.curves.labels)} segments: {output / result.prefix}_*")
