"""The files of kinetic models: `_model-M_kinpar.tsv` with its JSON, and `_model-M_meas-P_mimap.nii.gz`."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg import pvc
from petseg._core import PetsegError
from petseg.io.images.nifti import write_frames
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import write_tsv
from petseg.kinetics.blood import Blood
from petseg.kinetics.fits import Fit, Fits, Line
from petseg.kinetics.options import COMPARTMENTAL, Options
from petseg.model.curves import Curves
from petseg.store import blood, corrections, derivatives, maps
from petseg.store.contents import Contents
from petseg.store.user_columns import read_columns

TABLES = ("model-*_kinpar.tsv", "model-*_kinpar.json")
MAPS = ("model-*_meas-*_mimap.nii.gz", "model-*_meas-*_mimap.json")

_ARRAYS = ("minutes", "measured", "predicted")


def entity(model: str) -> str:
    """BIDS allows no hyphen in it, so "2tcm-irreversible" gives "model-2tcmirreversible"."""
    return f"model-{derivatives.entity(model)}"


def write_fits(base: Path, contents: Contents) -> None:
    for fits in contents.fits.values():
        write_one(base, fits)


def write_alone(base: Path, fits: Fits, page: str) -> None:
    """Fits that have no result's report to stand in, with their own."""
    write_one(base, fits)
    derivatives.file(base, f"{entity(fits.model)}_report.html").write_text(page, "utf-8", newline="\n")


def write_one(base: Path, fits: Fits) -> None:
    """Write one model's table, and its maps if it has any."""
    stem, rows, units = entity(fits.model), fits.table(), fits.parameters
    write_tsv(derivatives.file(base, f"{stem}_kinpar.tsv"), list(rows[0]), (row.values() for row in rows))
    described = derivatives.provenance(fits.options.given(), fits.units) | {
        "ModelName": fits.model,
        "Input": fits.source,
        "FramesUsed": list(fits.frames),
        "Warnings": list(fits.warnings),
        maps.KEY: maps.input_checksum(fits),
    }
    columns = {f"{name}{suffix}": {"Units": unit} for name, unit in units.items() for suffix in ("", "_se")}
    data = {"PartialVolumeCorrected": fits.corrected, "Blood": _plain(fits.blood), "Regions": _plain(fits.regions)}
    data["SupplyChecksum"] = fits.supply_checksum
    write_json(derivatives.file(base, f"{stem}_kinpar.json"), described | columns | data)
    if fits.maps is None or isinstance(fits.maps, maps.StoredMaps):
        return
    for name in fits.maps:
        ending = f"{stem}_meas-{name}_mimap"
        write_frames(derivatives.file(base, f"{ending}.nii.gz"), [fits.maps[name]], fits.maps.grid, None)
        levels = {"Levels": dict(enumerate(COMPARTMENTAL, 1))} if name == "model" else {}
        write_json(derivatives.file(base, f"{ending}.json"), described | {"Units": units.get(name, "n/a")} | levels)


def read_fits(_: Path, files: list[Path], contents: Contents) -> dict[str, Any]:
    """The fits beside a result, from their JSON files."""
    found = {fits.model: fits for fits in (_read_one(file) for file in files if file.suffix == ".json")}
    made = {entity(model) for model in found}
    return {"fits": found, "outdated": {key: value for key, value in contents.outdated.items() if key not in made}}


def _read_one(path: Path) -> Fits:
    content = read_json(path)
    try:
        options, bloods = from_recipe({"Settings": content["Settings"], "Blood": content["Blood"]})
        regions, units = tuple(map(_region, content["Regions"])), content["Units"]
        facts = content["PartialVolumeCorrected"], tuple(content["FramesUsed"]), tuple(content["Warnings"])
        fits = Fits(options, regions, content["Input"], None if units == "n/a" else units, *facts, bloods or {})
        return replace(fits, supply_checksum=content.get("SupplyChecksum", ""))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise PetsegError(f"{path.name} lacks what petseg wrote there. Remove it, and run petseg fit again.") from None


def _region(plain: Mapping[str, Any]) -> Fit:
    values: dict[str, Any] = dict(plain) | {
        name: np.array(plain[name], float) for name in _ARRAYS if plain[name] is not None
    }
    if plain["line"]:
        x, y, used, slope, intercept = plain["line"]
        values["line"] = Line(np.array(x, float), np.array(y, float), np.array(used, bool), slope, intercept)
    values["at_bound"] = tuple(plain["at_bound"])
    return Fit(**values)


def recipe(fits: Fits) -> dict[str, Any]:
    """What the fits are made again from after an edit, as JSON holds it."""
    return {"Settings": fits.options.given(), "Blood": _plain(fits.blood), "Maps": bool(fits.maps)}


def from_recipe(plain: Mapping[str, Any]) -> tuple[Options, dict[str, Blood] | None]:
    return Options(**plain["Settings"]), {subject: Blood(**own) for subject, own in plain["Blood"].items()} or None


def _plain(value: Any) -> Any:
    """As JSON holds it, with null for NaN."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return [item if abs(item) < np.inf else None for item in value.tolist()]
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def input_functions_beside(base: Path) -> dict[str, Path]:
    """What `petseg input-function` wrote for the same scan in the same folder, by subject."""
    scan = re.escape(base.name.rpartition("_seg-")[0])
    pattern = re.compile(rf"{scan}(?:_desc-subject(\d+))?_seg-{derivatives.BLOOD}_{blood.TABLE}")
    return {match[1] or "": file for file in base.parent.iterdir() if (match := pattern.fullmatch(file.name))}


def beside_table(path: Path, curves: Curves) -> dict[str, Any]:
    """A table's curves with what petseg's files beside it say of them: organs, subjects and reliability."""
    sidecar = path.with_suffix(".json")
    if not path.name.endswith("_tacs.tsv") or not derivatives.is_signed(path):
        return {"curves": curves}
    base = path.with_name(re.sub(r"(_(pvc|desc)-[^_]+)*_tacs\.tsv$", "", path.name))
    found: dict[str, Any] = {"blood_files": input_functions_beside(base)}
    if not found["blood_files"] and (own := derivatives.file(base, blood.TABLE)).is_file():
        found["blood_files"] = {"": own}
    if (labels := derivatives.file(base, "dseg.tsv")).is_file() and "_desc-" not in path.name.removeprefix(base.name):
        cells = read_columns(labels)
        organs, found["subjects"] = cells.get("organ", {}), cells.get("subject", {})
        members = {organ: tuple(label for label in organs if organs[label] == organ) for organ in organs.values()}
        curves = replace(curves, organs=members)
    if correction := read_json(sidecar).get(corrections.KEY):
        qualities = (pvc.Quality(**row) for row in correction["Regions"])
        plain = derivatives.file(base, "tacs.tsv")
        found["unreliable"] = {quality.label: quality.reason for quality in qualities if quality.reason}
        found["uncorrected"] = derivatives.read_curve_table(plain) if plain.is_file() else curves
        found["resolution"] = pvc.Options(correction["FWHM"])
    return found | {"curves": curves}
