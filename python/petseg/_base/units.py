"""Units of radioactivity and weight, and the half-lives of PET nuclides."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

BECQUERELS = {"Bq": 1.0, "kBq": 1e3, "MBq": 1e6, "GBq": 1e9, "mBq": 1e-3}
BECQUERELS |= {"nCi": 37.0, "uCi": 37e3, "mCi": 37e6, "Ci": 37e9}
SUV_UNITS = "g/mL"

_SYMBOLS = {"becquerels?": "bq", "curies?": "ci", "kilo": "k", "mega": "m", "giga": "g", "nano": "n"}
_SYMBOLS |= {"micro|\u00b5|\u03bc": "u", "milli(?=ci)": "m"}
_PER_ML = re.compile(
    r"(?P<activity>[\w ]+?) ?(?:/|per|[.*\u00b7_])? ?"
    r"(?:(?:ml|cc)(?:\^?[-\u2212\u207b][1\u00b9])?|millilit(?:er|re)s?|ccm|cm\^?[-\u2212\u207b]?[3\u00b3])",
    re.IGNORECASE,
)
_SUV = re.compile("(?=.)(g(ml1?|cc|cm3))?(suv(bw|bodyweight)?)?(g(ml1?|cc|cm3))?")
_KILOGRAMS = {"kg": 1.0, "kilogram": 1.0, "kilo": 1.0, "g": 1e-3, "gr": 1e-3, "gram": 1e-3, "gramme": 1e-3}
_KILOGRAMS |= {"lb": 0.45359237, "pound": 0.45359237}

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
    """The key of BECQUERELS that `text` spells. Case matters only where it tells milli from mega."""
    spelled = re.sub(r"[\s_-]", "", text)
    if spelled in BECQUERELS:
        return spelled
    spelled = spelled.lower()
    for word, symbol in _SYMBOLS.items():
        spelled = re.sub(word, symbol, spelled)
    # In "MBQ" and "mbq" the case says nothing, and the first match is the usual megabecquerel.
    return next((unit for unit in BECQUERELS if unit.lower() == spelled), None)


def tidy_units(text: str | None) -> str | None:
    """One spelling for each concentration and for body-weight SUV: "kBq/cc" is "kBq/mL". Others stay as they are."""
    text = (text or "").strip()
    if text.lower() in ("", "n/a", "none", "unknown"):
        return None
    if _SUV.fullmatch(re.sub(r"[\W_]", "", text.lower())):
        return SUV_UNITS
    parts = _PER_ML.fullmatch(text.strip("[]() ")[:100])
    unit = parts and activity_unit(parts["activity"])
    return f"{unit}/mL" if unit else text


def kilograms_per(unit: str) -> float | None:
    """How many kilograms a unit of weight is; None if it is none."""
    return _KILOGRAMS.get(unit.strip(" .").lower().removesuffix("s"))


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
    known = HALF_LIVES_S.get(nuclide(str(metadata.get("TracerRadionuclide"))) or "")
    # People also write the nuclide's half-life in minutes, hours or days.
    in_other_unit = known and any(abs(stated * seconds / known - 1) < 0.02 for seconds in (60, 3600, 86_400))
    return stated if stated > 0 and not in_other_unit else known


def mean_activity_delay(duration: NDArray[np.float64], half_life_s: float | None) -> NDArray[np.float64]:
    """How long after a frame's start a decaying source has its mean activity: a little before the middle."""
    if half_life_s is None:
        return duration / 2
    rate = np.log(2) / half_life_s
    return np.log(rate * duration / -np.expm1(-rate * duration)) / rate
