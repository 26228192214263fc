from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from petseg.cli.common import Common, Output, show_table

if TYPE_CHECKING:
    from petseg.api.result import Result
    from petseg.phantom import Phantom


def run(*, output: Output = Path("petseg-demo"), seed: int = 0, common: Common = Common()) -> None:
    """Simulate an FDG scan of a rat, and take it to named organs, corrected curves, an input function and Ki.

    Args:
        output: The folder for the simulated scan, its truth and the results.
        seed: Draws another rat.
    """
    from petseg import phantom
    from petseg.api.segment import segment
    from petseg.io import outputs
    from petseg.store import derivatives
    from petseg.store.manual_work import protect

    outputs.check_free(output, "phantom", force=common.force)
    for base in derivatives.bases(output, "dseg.nii.gz"):
        if base.name.startswith("phantom_"):  # its scan is about to be replaced
            protect(base)
    with common.running():
        scan = _write(phantom.rodent(seed=seed), output, force=common.force)
        result = segment(scan, suv=True, fwhm="auto", model="patlak", t_star=20)
        result.save(output, force=common.force)
    show_table(["organ", "volume-ml", "last-suv", "Ki-per-min"], _organs(result))
    common.tell(f"The same by hand: petseg segment {scan} -o out --suv --fwhm auto --model patlak --t-star 20")
    common.tell(f"Open {output / result.prefix}_report.html in a browser.")


def _write(simulated: "Phantom", folder: Path, *, force: bool) -> Path:
    """Write the scan and its truth, and return the scan's path."""
    from petseg.api.convert import convert
    from petseg.io import outputs
    from petseg.store import derivatives

    with outputs.staged(folder, force=force) as scratch:
        image, _ = convert(simulated.scan, scratch / "phantom_pet.nii.gz")
        derivatives.write_segmentation(scratch / "phantom_truth", simulated.truth, simulated.scan.units)
        derivatives.write_curves(scratch / "phantom_truth", simulated.curves, {})
    return folder / image.name


def _organs(result: "Result") -> Iterator[list[str]]:
    """A row for each region of an organ. An unreliable curve gives no figure, and blood and urine have no Ki."""
    assert result.correction is not None
    curves, fits = result.correction.curves, result.fits["patlak"]
    for label, name, volume in zip(curves.labels, curves.names, curves.volumes_mm3, strict=True):
        if result.segmentation.row(label).get("organ"):
            suv = "unreliable" if label in result.correction.unreliable else f"{curves[label][-1]:.2f}"
            yield [name, f"{volume / 1000:.2f}", suv, f"{fits[label]['Ki']:.4f}" if fits[label].model else "n/a"]
