"""Units of radioactivity, and the half-lives of PET nuclides."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

BECQUERELS = {"Bq": 1.0, "kBq": 1e3, "MBq": 1e6, "GBq": 1e9, "nCi": 37.0, "uCi": 37e3, "mCi": 37e6, "Ci": 37e9}

HALF_LIVES_S = {
    "C11": 1221.8, "N13": 597.9, "O15": 122.24, "F18": 6586.2, "Na22": 8.211e7, "Sc44": 14_292.0, "Cu62": 580.4,
    "Cu64": 45_723.0, "Ga68": 4062.6, "Ge68": 2.341e7, "Br76": 58_320.0, "Rb82": 75.45, "Y86": 53_064.0,
    "Zr89": 282_276.0, "Y90": 230_580.0, "I124": 360_806.0,
}  # fmt: skip

_ELEMENTS = {
    "carbon": "C", "nitrogen": "N", "oxygen": "O", "fluorine": "F", "sodium": "Na", "scandium": "Sc", "copper": "Cu",
    "gallium": "Ga", "germanium": "Ge", "bromine": "Br", "rubidium": "Rb", "yttrium": "Y", "zirconium": "Zr",
    "iodine": "I",
}  # fmt: skip


def activity_unit(text: str) -> str | None:
    """The key of BECQUERELS that `text` spells, in any case."""
    spelled = re.sub("[\u00b5\u03bc]", "u", text.strip()).lower()
    return next((unit for unit in BECQUERELS if unit.lower() == spelled), None)


def tidy_units(text: str | None) -> str | None:
    """One spelling for each concentration, so that "kBq/cc" is "kBq/mL". Other units stay as they are."""
    text = (text or "").strip()
    if text.lower() in ("", "n/a", "none", "unknown"):
        return None
    parts = re.fullmatch(r"(\w+?) ?/? ?(?:ml|cc|cm\^?3)", text, re.IGNORECASE)
    unit = parts and activity_unit(parts[1])
    return f"{unit}/mL" if unit else text


def becquerels_per_ml(units: str | None) -> float | None:
    """How many Bq/mL one of `units` is; None where they are not a concentration of activity."""
    activity, _, volume = (tidy_units(units) or "").partition("/")
    return BECQUERELS.get(activity) if volume == "mL" else None


def nuclide(text: str) -> str | None:
    """The BIDS name, such as "F18", of "F-18", "18F" or "^18^Fluorine"."""
    mass, element = re.search(r"\d+", text), re.search("[a-z]+", text.lower())
    name = mass and element and _ELEMENTS.get(element[0], element[0].capitalize()) + mass[0]
    return name if name in HALF_LIVES_S else None


def number(value: object) -> float | None:
    """A header's value as a number, which people also write in quotes; None for "n/a" and the like."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return result if abs(result) < float("inf") else None


def half_life(metadata: Mapping[str, Any]) -> float | None:
    """In seconds: the one stated under its BIDS key, else that of the nuclide named."""
    stated = number(metadata.get("RadionuclideHalfLife")) or 0
    return stated if stated > 0 else HALF_LIVES_S.get(nuclide(str(metadata.get("TracerRadionuclide"))) or "")


def mean_activity_delay(duration: NDArray[np.float64], half_life_s: float | None) -> NDArray[np.float64]:
    """How long after a frame's start a decaying source has its mean activity: a little before the middle."""
    if half_life_s is None:
        return duration / 2
    rate = np.log(2) / half_life_s
    return np.log(rate * duration / -np.expm1(-rate * duration)) / rate
