"""BIDS sidecars: the JSON files that describe a scan."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from petseg._core import PetsegError
from petseg.io.paths import inherited
from petseg.io.text.tables import plain_key, read_bytes
from petseg.model.timing import Timing

# Only these are carried along, since any other key might identify the patient.
ACQUISITION_KEYS = (
    "Manufacturer", "ManufacturersModelName", "BodyPart", "TracerName", "TracerRadionuclide", "RadionuclideHalfLife",
    "InjectedRadioactivity", "InjectedRadioactivityUnits", "InjectedMass", "InjectedMassUnits",
    "SpecificRadioactivity", "SpecificRadioactivityUnits", "ModeOfAdministration", "TimeZero", "ScanStart",
    "InjectionStart", "InjectionEnd", "AcquisitionMode", "ImageDecayCorrected", "ImageDecayCorrectionTime",
    "DecayCorrectionFactor", "ReconMethodName", "ReconMethodParameterLabels", "ReconMethodParameterUnits",
    "ReconMethodParameterValues", "ReconFilterType", "ReconFilterSize", "AttenuationCorrection",
)  # fmt: skip
_OTHER_KEYS = (
    "FrameTimesStart", "FrameDuration", "Units", "RadionuclideTotalDose", "BodyWeight", "BodyWeightUnits",
    "PatientWeight", "PatientWeightUnits", "PatientSize", "PatientSex",
)  # fmt: skip
_SPELLINGS = {plain_key(key): key for key in ACQUISITION_KEYS + _OTHER_KEYS} | {"decayfactor": "DecayCorrectionFactor"}
_SPELLINGS |= {plain_key(key).removesuffix("s"): key for key in _SPELLINGS.values() if key.endswith("Units")}


def read_json(path: Path) -> dict[str, Any]:
    text = read_bytes(path)
    try:
        content = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise PetsegError(f"{path.name} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(content, dict):
        raise PetsegError(f"{path.name} must hold one JSON object, in braces. Correct it.")
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8", newline="\n")


def read_sidecar(path: Path) -> dict[str, Any]:
    """The keys that are of use in one JSON file, in their BIDS spelling."""
    fields: dict[str, Any] = {}
    for spelled, value in read_json(path).items():
        key = _SPELLINGS.get(plain_key(spelled))
        if key and value is not None and (key not in fields or spelled == key):
            fields[key] = value
    return fields


def read_sidecars(scan: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """What the scan's sidecars say, the nearest prevailing, and the file that gave each key."""
    fields: dict[str, Any] = {}
    files: dict[str, Path] = {}
    rivals: dict[str, tuple[Path, Path]] = {}
    inside = list(scan.glob("*.json"))
    for file in inherited(scan, ".json") + (inside if len(inside) == 1 else []):
        for key, value in read_sidecar(file).items():
            if key not in files or _overrides(file, files[key]):
                rivals.pop(key, None)
            elif fields[key] != value:
                rivals[key] = files[key], file
            fields[key], files[key] = value, file
    if rivals:
        key, (first, second) = rivals.popitem()
        raise PetsegError(
            f"{first.name} and {second.name} both describe {scan.name}, and differ in {key}. BIDS gives neither "
            "precedence: state it in only one of them."
        )
    return fields, files


def read_legend(table: Path) -> dict[str, Any]:
    """All that the JSON files of a BIDS table say of it and of its columns."""
    return {key: value for file in inherited(table, ".json") for key, value in read_json(file).items()}


def _overrides(later: Path, earlier: Path) -> bool:
    """Whether a sidecar is in a lower folder than another, or has all its entities."""
    return not later.parent.samefile(earlier.parent) or {*later.name.split("_")} >= {*earlier.name.split("_")}


def sidecar_timing(fields: Mapping[str, Any]) -> Timing | None:
    start, duration = fields.get("FrameTimesStart"), fields.get("FrameDuration")
    if start is None and duration is None:
        return None
    if duration is None:
        raise PetsegError("There is FrameTimesStart but no FrameDuration.")
    if start is None and isinstance(duration, list) and len(duration) > 1:
        raise PetsegError("There is FrameDuration but no FrameTimesStart.")
    return None if start is None else Timing(start, duration)
