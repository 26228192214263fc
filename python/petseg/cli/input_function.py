from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.kinetics.input_function.first_pass import INNER_PERCENT


def run(
    scan: Path,
    /,
    *,
    fwhm: str,
    output: Output,
    region: Path | None = None,
    label: str | None = None,
    mask: Path | None = None,
    inner_percent: float = INNER_PERCENT,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Find the arterial blood pool, or take yours, and write its whole-blood curve corrected for partial volume.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        fwhm: The resolution of the reconstructed image in mm: one width, or one for each of its axes, like 6,6,7.
        output: The folder for the results.
        region: The pool's outline, or a label image that holds it, on any grid. Default: it is found.
        label: The pool's number or name, where --region has several.
        mask: Look for the pool only where this image is not 0, such as in one of several animals.
        inner_percent: Average this share of the pool, farthest from its border.
    """
    from petseg.api.input_function import SEG, blood
    from petseg.io import outputs
    from petseg.store import derivatives

    with common.running():
        opened = reading.load(scan)
        prefix = derivatives.prefix(opened.name, SEG)
        outputs.check_free(output, prefix, force=common.force)
        curve = blood(opened, fwhm, region=region, label=label, mask=mask, inner_percent=inner_percent)
        curve.save(output, force=common.force)
    common.tell(f"Blood curve from {curve.voxels.sizes[1]} voxels: {output / prefix}_inputfunction.tsv")
