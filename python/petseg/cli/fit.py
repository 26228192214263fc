from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg._base.wording import counted
from petseg.cli.common import Common, show_table
from petseg.cli.inputs import ScanAgain
from petseg.kinetics.options import Options


def run(
    curves: Path,
    /,
    *,
    model: str,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    blood: Annotated[list[Path] | None, Parameter(negative=(), metavar="FILE")] = None,
    reference: str | None = None,
    t_star: float | None = None,
    maps: Annotated[bool, Parameter(negative=())] = False,
    blood_volume: float | None = None,
    delay: float | None = None,
    reference_k2: float | None = None,
    subject: str | None = None,
    frames: str | None = None,
    reading: ScanAgain = ScanAgain(),
    common: Common = Common(),
) -> None:
    """Fit a kinetic model to each region's curve, and with --maps to each voxel.

    Args:
        curves: A folder of results, or a table of curves: BIDS _tacs.tsv, PMOD .tac, Turku .dft or plain.
        model: patlak, logan, ma1, 1tcm, 2tcm-irreversible, 2tcm, reference-logan, srtm, or auto for the
            compartment model with the lowest AIC.
        output: The folder for the fits. Default: that of the curves.
        blood: A BIDS _blood.tsv or PMOD .bld; repeat it for several. Default: the input function in the folder, or
            else the one found in --scan. A file with only fractions corrects that.
        reference: The reference region's name or number. Default: that of supervised clustering.
        t_star: Where a graphical model's line starts, in minutes after the injection. Default: a third of the scan.
        maps: Also write an image of each parameter. Needs --scan.
        blood_volume: Fix vB at this fraction. Default: fitted, or 0 in a graphical model.
        delay: Fix the seconds by which tissue lags behind the blood. Default: fitted, or 0 in a graphical model.
        reference_k2: The reference region's k2' per minute, for reference-logan. Default: its term is left out.
        subject: Which of several animals the blood or the reference belongs to.
        frames: Frame times in place of a table's, as count x seconds like 30x10,15x60, or a timing file.
    """
    from petseg.api.fit import check_free, open_curves
    from petseg.store.fits import entity

    options = Options(model, t_star, reference, blood_volume, delay, reference_k2, subject)
    folder = output or (curves if curves.is_dir() else curves.parent)
    with common.running():
        opened = open_curves(curves, frames=frames, **asdict(reading))
        check_free(folder / opened.prefix, options.model, force=common.force)
        fits = opened.fit(options, blood, maps=maps)
        fits.save(folder, force=common.force)
    if not common.quiet:
        names = list(fits.parameters)
        rows = (
            [fit.name, *(f"{fit[name]:.4g}" if name in fit.values else "n/a" for name in names)] for fit in fits.fitted
        )
        show_table(["name", *names], rows)
    facts = [f"{len(fits.fitted)} of {counted(len(fits), 'region')} fitted", f"input from {fits.source}"]
    if measured := {name.replace("_", " "): None for blood in fits.blood.values() for name in blood.curves}:
        facts[-1] += f" ({', '.join(measured)})"
    if fits.options.t_star is not None:
        facts.append(f"t* {fits.options.t_star:g} min (frames {fits.frames[0]} to {fits.frames[-1]})")
    facts.append(f"{'' if fits.corrected else 'not '}corrected for partial volume")
    common.tell(f"{', '.join(facts)}: {folder / fits.prefix}_{entity(fits.model)}_*")
