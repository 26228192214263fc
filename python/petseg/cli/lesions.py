from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from petseg._base.wording import counted
from petseg.cli.common import Common, Output, show_table
from petseg.cli.inputs import ScanOptions

if TYPE_CHECKING:
    from petseg.spots.findings import Lesions


def run(
    scan: Path,
    /,
    *,
    output: Output,
    at: Annotated[list[str] | None, Parameter(negative=(), metavar="POINT")] = None,
    threshold: str = "auto",
    baseline: Path | None = None,
    minutes: str | None = None,
    liver: Annotated[str | None, Parameter(metavar="POINT")] = None,
    weight: float | None = None,
    dose: float | None = None,
    height: float | None = None,
    sex: str | None = None,
    report: bool = True,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Find lesions, outline them, and measure SUVmax, SUVpeak, volume and TLG. For research only.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        output: The folder for the results.
        at: Outline only the lesion at this point: voxel:I,J,K from 0, or mm:X,Y,Z in the world (RAS). Repeatable.
        threshold: auto follows the image. The fixed rules are like 41%, suv4, suv2.5 and percist.
        baseline: The folder of an earlier scan's lesions, for the PERCIST response.
        minutes: Average the frames of this window after the injection, like 50-60. Default: the last 10 minutes.
        liver: The centre of the liver's reference sphere. Default: placed automatically.
        weight: The body weight in kg. Default: the scan's own, as for the next three.
        dose: The activity at injection in MBq.
        height: In cm, for lean mass.
        sex: M or F, for lean mass.
        report: Write the HTML report.
    """
    from petseg.api.lesions import lesions
    from petseg.spots.findings import METHOD, NOTICE
    from petseg.store import derivatives, folder

    with common.running():
        opened = reading.load(scan)
        folder.check_free(output, derivatives.prefix(opened.name, METHOD), force=common.force)
        result = lesions(
            opened,
            at=at,
            threshold=threshold,
            baseline=baseline,
            minutes=minutes,
            liver=liver,
            weight=weight,
            dose=dose,
            height=height,
            sex=sex,
            report=report,
        )
        result.save(output, force=common.force)
    figures = result.lesions
    assert figures is not None
    if figures.found and not common.quiet:
        show_table(*_table(figures))
    if figures.response:
        common.tell(f"PERCIST: {figures.response}")
    doubtful = f"{len(figures.doubtful)} doubtful {'focus' if len(figures.doubtful) == 1 else 'foci'}"
    totals = f"{counted(len(figures.found), 'lesion')} of {figures.volume_ml:.4g} mL in all, and {doubtful}"
    common.tell(f"{totals}: {output / result.prefix}_*\n{NOTICE}")


def _table(figures: "Lesions") -> tuple[list[str], list[list[str]]]:
    uptake = [f"{'suv' if figures.is_suv else 'activity'}_{kind}" for kind in ("max", "peak", "mean")]
    titles = ["index", "name", "organ", *uptake, "volume_ml", *(["tlg"] if figures.is_suv else []), "point"]

    def text(cell: object) -> str:
        return "n/a" if cell is None else f"{float(f'{cell:.4g}'):g}" if isinstance(cell, float) else str(cell)

    return titles, [[text(row[title]) for title in titles] for row in figures.table]
