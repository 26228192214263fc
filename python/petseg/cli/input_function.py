from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.kinetics.input_function import Options


def run(
    scan: Path,
    /,
    *,
    fwhm: str,
    output: Output,
    region: Path | None = None,
    label: str | None = None,
    mask: Path | None = None,
    subject: int | None = None,
    samples: Path | None = None,
    population: Path | None = None,
    inner_percent: float = Options.inner_percent,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Find the arterial blood pool, or take yours, and write its whole-blood curve corrected for partial volume.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        fwhm: The image's resolution in mm: one width, one for each of its axes like 6,6,7, or auto to measure it.
        output: The folder for the results.
        region: The pool's outline, or a label image that holds it, on any grid. Default: it is found.
        label: The pool's number or name, where --region has several.
        mask: Look for the pool only where this image is not 0.
        subject: The number of one of several animals, as segment counts them.
        samples: A blood file with late samples of whole blood, which mend a curve that spill or motion has spoilt.
        population: A blood file with a typical curve. It is scaled to the samples or the image, and fills their gaps.
        inner_percent: Average this percentage of the pool, the least affected by spill.
    """
    from petseg.api.input_function import blood, prefix
    from petseg.store import folder

    with common.running():
        opened = reading.load(scan)
        base = output / prefix(opened.name, subject)
        folder.check_free(output, base.name, force=common.force)
        curve = blood(
            opened,
            fwhm,
            region=region,
            label=label,
            mask=mask,
            subject=subject,
            samples=samples,
            population=population,
            inner_percent=inner_percent,
        )
        curve.save(output, force=common.force)
    source = f"{curve.voxels.sizes[1]} voxels, {curve.correction.options}" if curve.correction else "the samples"
    common.tell(f"Blood curve from {source}: {base}_inputfunction.tsv")
