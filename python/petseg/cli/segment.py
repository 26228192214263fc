import warnings
from dataclasses import replace
from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions
from petseg.cli.settings import SettingsOptions


def run(
    scan: Path,
    /,
    *,
    output: Output,
    protocol: Path | None = None,
    save_protocol: Path | None = None,
    mask: Path | None = None,
    anatomy: Path | None = None,
    reference_mask: Path | None = None,
    blood: Path | None = None,
    samples: Path | None = None,
    population: Path | None = None,
    subject: int | None = None,
    weight: float | None = None,
    dose: float | None = None,
    report: bool = True,
    settings: SettingsOptions = SettingsOptions(),
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Find and name the organs in a scan, and write their labels, volumes, curves and report.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        output: The folder for the results.
        protocol: A TOML file of settings. Other options override it.
        save_protocol: Write this run's settings as such a file, to repeat them on other scans.
        mask: Segment only where this image, on any grid, is not 0. Default: the body.
        anatomy: Labels from CT or MR, on any grid. They take the place of the organs that would be found.
        reference_mask: For --method supervised, take the reference tissue only from here.
        blood: For --model, a BIDS _blood.tsv or a PMOD .bld. Default: the input function is found in the image.
        samples: For --model, late blood samples, which mend the input function from the image.
        population: For --model, a typical input function, which supplies the first pass that the scan lacks.
        subject: For --model, fit only this one of several animals.
        weight: For --suv, the body weight in kg. Default: the scan's own.
        dose: For --suv, the activity at injection in MBq. Default: the scan's own.
        report: Write the HTML report, and look for empty frames and motion.
    """
    from petseg import methods
    from petseg.api.segment import segment
    from petseg.io import outputs
    from petseg.io.text.protocols import Protocol
    from petseg.store import derivatives, folder

    given = {"frames": reading.frames} | reading.given()
    asked = Protocol.load(protocol).overridden(**settings.given(), **given)
    whole = replace(asked, settings=methods.resolve(asked.settings)[1])
    if save_protocol:
        outputs.check_free(save_protocol.parent, save_protocol.stem, force=common.force or not save_protocol.exists())
    with common.running():
        opened = replace(reading, **asked.reading).load(scan)
        prefix = derivatives.prefix(opened.name, whole.settings.method or "")
        folder.check_free(output, prefix, force=common.force)
        result = segment(
            opened,
            asked.settings,
            mask=mask,
            anatomy=anatomy,
            reference_mask=reference_mask,
            blood=blood,
            samples=samples,
            population=population,
            subject=subject,
            weight=weight,
            dose=dose,
            report=report,
        )
        result.save(output, force=common.force)
        if save_protocol:
            whole.save(save_protocol, force=common.force)
            if mask or anatomy or reference_mask:
                warnings.warn("A protocol holds no mask or anatomy. Give them again when you replay it.", stacklevel=1)
    for warning in result.overview.warnings if result.overview else ():
        warnings.warn(warning, stacklevel=1)
    parcels = result.segmentation.settings.get("parcels")
    made_of = f", clustered from {parcels} parcels rather than voxels" if parcels else ""
    if result.segmentation.settings.get("organs"):
        common.tell(f"Organs: {', '.join(result.segmentation.organs) or 'none that could be named'}.")
    common.tell(f"{len(result.curves.labels)} segments{made_of}: {output / result.prefix}_*")
