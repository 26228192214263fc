from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.model.settings import MIN_PIECE


def run(
    scan: Path,
    /,
    *labels: Path,
    output: Output,
    segments: int | None = None,
    min_size: int = MIN_PIECE,
    report: bool = True,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Make segments of the connected pieces on which several results agree.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        labels: Two or more label images, on any grid.
        output: The folder for the results.
        segments: Join the pieces that most results put together, until so many are left. Default: join none.
        min_size: A piece with fewer voxels joins its neighbour.
        report: Write the HTML report.
    """
    from petseg.api.refine import combine
    from petseg.store import derivatives, folder

    with common.running():
        opened = reading.load(scan, keep=False)
        folder.check_free(output, derivatives.prefix(opened.name, "combined"), force=common.force)
        result = combine(opened, labels, segments=segments, min_size=min_size, report=report)
        result.save(output, force=common.force)
    common.tell(f"{len(result.curves.labels)} segments: {output / result.prefix}_*")
