from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.pvc.options import Algorithm, Options


def run(
    scan: Path,
    labels: Path,
    /,
    *,
    fwhm: str,
    output: Output,
    method: Algorithm = Options.method,
    inner_percent: float = Options.inner_percent,
    names: Path | None = None,
    seg: str | None = None,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Correct the curves of any label image for partial volume. The uncorrected curves are written too.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        labels: On any grid; they need not cover the body. A table beside them with index and name names the columns.
        fwhm: The image's resolution in mm: one width, one for each of its axes like 6,6,7, or auto to measure it.
        output: The folder for the results.
        method: gtm or the less noisy sgtm; rbv and yang also write a corrected image.
        inner_percent: Measure only this percentage of each region, the least affected by spill (LMA-GTM).
        names: A table of index and name, or an ITK-SNAP or Slicer colour table. Default: the one beside LABELS.
        seg: The word after seg- in the files' names. Default: the one in the name of LABELS, or else "labels".
    """
    from petseg.api.correct import correct
    from petseg.api.saving import save
    from petseg.io import outputs
    from petseg.store import derivatives

    options = Options(fwhm, method, inner_percent)
    with common.running():
        opened = reading.load(scan, keep=options.makes_image)
        prefix = derivatives.prefix(opened.name, seg or derivatives.seg_of(labels))
        outputs.check_free(output, f"{prefix}_pvc-{method}", force=common.force)
        correction = correct(opened, labels, fwhm, method=method, inner_percent=inner_percent, names=names)
        save(correction, output, name=opened.name, seg=seg or derivatives.seg_of(labels), force=common.force)
    unreliable = correction.unreliable.keys() & correction.curves.labels
    common.tell(
        f"{len(correction.curves.labels)} corrected curves ({len(unreliable)} unreliable), {correction.options}, "
        f"condition number {correction.condition_number:.3g}: {output / prefix}_pvc-{method}_*"
    )
