"""Kinetic models, from a result or from anyone's curves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base import runtime
from petseg._base.units import becquerels_per_ml
from petseg._base.wording import listed, suggestion
from petseg._core import PetsegError
from petseg.api import fitting
from petseg.api.fit_source import Source
from petseg.api.loading import load
from petseg.api.measuring import verified
from petseg.api.result import Result
from petseg.io import outputs, paths
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.text.blood import BloodSource, load_blood
from petseg.io.text.curve_tables import read_curves
from petseg.io.text.sidecar import read_json
from petseg.io.text.timing_files import Frames
from petseg.kinetics.acquisition import ACTIVITY_PER_SUV
from petseg.kinetics.blood import Blood
from petseg.kinetics.fits import Fits
from petseg.kinetics.input_function import InputFunction
from petseg.kinetics.options import Options
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.settings import SettingsError
from petseg.store import derivatives
from petseg.store import fits as stored
from petseg.store import folder as store
from petseg.store.blood import write_input_functions

CurveSource = str | os.PathLike[str] | Result | Curves


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fitted(Fits):
    """What `fit` found, as `petseg.kinetics.Fits` describes it, and a way to save it.

    Attributes:
        prefix: What the names of the files begin with.
        result: The result that the curves are from; None for a table.
    """

    prefix: str
    result: Result | None = None

    def save(self, folder: str | Path, *, force: bool = False) -> list[Path]:
        """Write all the files of docs/kinetics.md or none, and return their paths.

        In the folder of the result that was fitted, its report gains the fits. Elsewhere they get a page of their
        own. `force` overwrites an earlier fit of the same model.
        """
        base = Path(folder).expanduser() / self.prefix
        check_free(base, self.model, force=force)
        with runtime.stage("Writing"):
            if self.result and derivatives.file(base, "dseg.nii.gz").exists():
                with outputs.locked(base.parent):
                    return self._save_in_result(self.result, base)
            from petseg.report.fits import page

            html = page(self, self.prefix)
            return store.add(base, lambda scratch: stored.write_alone(scratch, self, html), force=force)

    def _save_in_result(self, result: Result, base: Path) -> list[Path]:
        saved, present = store.load(base.with_name(f"{base.name}_dseg.nii.gz"))
        fitted = fitting.including_fits(replace(result, fits=saved.fits | result.fits), self)
        if present.edits != saved.segmentation.edits and result.edits == present.edits:
            return fitted.save(base.parent, force=True)  # what other tools changed is saved with the fits
        if not derivatives.has_curves(base, result.curves) or bool(saved.correction) != bool(result.correction):
            raise PetsegError(
                f"{base}_* has other curves than those fitted. Save the result first, or choose another folder."
            )
        has_report = derivatives.file(base, "report.html").exists()

        def write(scratch: Path) -> None:
            stored.write_one(scratch, self)
            if len(result.input_functions) > len(saved.input_functions):
                write_input_functions(scratch, result)
            if has_report:
                from petseg.report.page import html

                derivatives.file(scratch, "report.html").write_text(html(fitted), "utf-8", newline="\n")

        return store.add(base, write, force=True)


def fit(
    curves: CurveSource,
    model: str,
    *,
    blood: BloodSource | InputFunction | Sequence[BloodSource] | None = None,
    reference: str | int | None = None,
    t_star: float | None = None,
    maps: bool = False,
    scan: ScanSource | None = None,
    frames: Frames | None = None,
    threads: int | None = None,
    **options: Any,
) -> Fitted:
    """Fit a kinetic model to each region's curve, corrected for partial volume where it has been.

    Args:
        curves: A result or its folder, `Curves`, or a table of curves: BIDS, PMOD, Turku or plain.
        model: patlak, logan, ma1, 1tcm, 2tcm-irreversible, 2tcm, reference-logan, srtm or auto.
        blood: One or more blood files, a `Blood`, or what `petseg.blood` found. Default: the input function that is
            saved beside the curves, or else the one in the scan. Files with only fractions correct that.
        reference: The reference region's name or number. Default: that of supervised clustering.
        t_star: Where a graphical model's line starts, in minutes after the injection. Default: a third of the scan.
        maps: Also fit each voxel of the body.
        scan: The scan that the curves are from. Default: the result's.
        frames: The frame times, in place of a table's.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.
        options: `blood_volume`, `delay`, `reference_k2` and `subject`, as in `petseg.kinetics.Options`.

    Example:
        >>> fits = petseg.fit("out", "patlak", t_star=20, blood="sub-01_blood.tsv")
        >>> fits["brain"]["Ki"], fits["brain"].errors["Ki"]
        >>> fits.save("out")
    """
    known = [*(option.name for option in fields(Options)), "blood", "maps", "scan", "frames", "threads"]
    if unknown := options.keys() - set(known):
        raise SettingsError(f"fit() takes no {min(unknown)!r}. {suggestion(min(unknown), known)}")
    chosen = Options(model, t_star, None if reference is None else str(reference), **options)
    with runtime.threads(threads):
        return open_curves(curves, scan, frames).fit(chosen, blood, maps=maps)


@dataclass(frozen=True, eq=False)
class Opened:
    """Curves that are ready to be fitted, and what their files would be named after."""

    source: Source
    prefix: str
    result: Result | None = None

    def fit(
        self, options: Options, blood: BloodSource | InputFunction | Sequence[BloodSource] | None, *, maps: bool
    ) -> Fitted:
        given: Blood | None = blood.blood if isinstance(blood, InputFunction) else load_blood(blood) if blood else None
        fits, found = fitting.fit_source(self.source, options, given, maps=maps)
        values = {field.name: getattr(fits, field.name) for field in fields(fits)}
        return Fitted(**values, prefix=self.prefix, result=self.result and replace(self.result, input_functions=found))


def open_curves(curves: CurveSource, scan: ScanSource | None, frames: Frames | None, **reading: Any) -> Opened:
    """Open what `fit` takes. `reading` is for the scan."""
    if isinstance(curves, Curves):
        return Opened(_with_scan(Source(curves), scan, reading), "curves")
    if isinstance(curves, str | os.PathLike):
        path = paths.existing(curves)
        if table := _table_at(path):
            read = _read_table(table, frames)
            source = Source(**stored.beside_table(table, read))
            return Opened(_with_scan(source, scan, reading), paths.stem(table).removesuffix("_tacs"))
        result = load(path, scan, **reading)
    elif isinstance(curves, Result):
        result = curves if scan is None else replace(curves, scan=verified(load_scan(scan, **reading), curves))
    else:
        raise SettingsError(f"Cannot fit a {type(curves).__name__}. Give a result, its folder, Curves or a table.")
    if frames is not None:
        raise SettingsError("--frames is for a table of curves; a result has its own times. Leave it out.")
    return Opened(Source.of(result), result.prefix, result)


def check_free(base: Path, model: str, *, force: bool) -> None:
    """Refuse before the work a place where the fits of `model` could not be saved after it."""
    outputs.check_free(base.parent, f"{base.name}_{stored.entity(model)}", force=force)


def _table_at(path: Path) -> Path | None:
    """The table that `path` is, or that a folder from petseg tacs or petseg pvc holds; None for a result."""
    if path.is_file():
        if path.name.endswith("_dseg.nii.gz"):
            return None
        if path.name.lower().endswith((".nii", ".nii.gz", ".dcm")):
            raise SettingsError(f"{path.name} is an image, not curves. Run petseg segment on it, with --model.")
        return path
    if any(not base.name.endswith(f"_seg-{derivatives.BLOOD}") for base in derivatives.bases(path, "dseg.nii.gz")):
        return None
    tables = sorted(path.glob("*_tacs.tsv"))
    tables = [table for table in tables if "_pvc-" in table.name] or tables
    if len(tables) > 1:
        raise PetsegError(f"{path} holds several tables: {listed([table.name for table in tables])}. Give one of them.")
    return tables[0] if tables else None


def _read_table(path: Path, frames: Frames | None) -> Curves:
    """petseg's own tables also say what an SUV of 1 stands for, by which blood is converted."""
    curves = read_curves(path, frames=frames)
    if path.name.endswith("_tacs.tsv") and derivatives.is_signed(path):
        stated = read_json(path.with_suffix(".json"))
        if ACTIVITY_PER_SUV in stated:
            return replace(curves, metadata=curves.metadata | {ACTIVITY_PER_SUV: stated[ACTIVITY_PER_SUV]})
    return curves


def _with_scan(source: Source, given: ScanSource | None, reading: dict[str, Any]) -> Source:
    """A table's curves with their scan, in whose units they then are."""
    if given is None:
        return source
    curves = source.curves
    scan: Scan = load_scan(given, **reading)
    if scan.timing is None and curves.timing is not None:
        scan = load_scan(given, frames=curves.timing, **reading)
    own, timing = curves.timing, scan.require_timing("A kinetic model")
    if own and not (len(own) == len(timing) and np.allclose([own.start, own.end], [timing.start, timing.end], atol=1)):
        raise PetsegError(
            f"The frames do not agree: the curves have {own}, and the scan {timing}. Give their own scan."
        )
    factor = 1.0
    if curves.units and scan.units and curves.units != scan.units:
        sizes = becquerels_per_ml(curves.units), becquerels_per_ml(scan.units)
        if sizes[0] is None or sizes[1] is None:
            raise PetsegError(
                f"The units do not agree: the curves are in {curves.units} and the scan in {scan.units}. "
                "Measure the curves in the scan as it is, or fit the folder of their result."
            )
        factor = sizes[0] / sizes[1]
    units, metadata = scan.units or curves.units, scan.metadata | curves.metadata

    def converted(these: Curves) -> Curves:
        return replace(these, values=these.values * factor, timing=timing, units=units, metadata=metadata)

    uncorrected = source.uncorrected and converted(source.uncorrected)
    return replace(source, curves=converted(curves), uncorrected=uncorrected, scan=scan)
