"""Standardised uptake values: activity per millilitre over injected activity per gram of body weight."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import BECQUERELS, activity_unit, becquerels_per_ml, half_life, mean_activity_delay, number
from petseg._core import PetsegError
from petseg.model.scan import Scan, Subject, Volume

SUV_UNITS = "g/mL"


def to_suv(scan: Scan, *, weight_kg: float | None = None, dose_mbq: float | None = None) -> Scan:
    """The scan as body-weight SUV. Nothing is assumed: what the scan does not state is asked for.

    Args:
        scan: In a unit of activity per millilitre, or in another kind of SUV.
        weight_kg: In place of the scan's own.
        dose_mbq: The activity at the time of injection, in place of the scan's own.
    """
    for option, value in (("--weight", weight_kg), ("--dose", dose_mbq)):
        if value is not None and not 0 < value < np.inf:
            raise PetsegError(f"{option} must be a positive number, not {value:g}.")
    subject = replace(scan.subject, weight_kg=weight_kg or scan.subject.weight_kg)
    metadata = scan.metadata
    if per_ml := becquerels_per_ml(scan.units):
        grams = 1000 * _weight(subject)
        if weight_kg is None and grams > 10_000 and scan.grid.voxel_mm.max() < 1:
            warnings.warn(f"{grams / 1000:g} kg is a lot for such small voxels. Was it meant in grams?", stacklevel=2)
        factors = per_ml * grams / (_dose_bq(scan, dose_mbq) * _remaining(scan))
        metadata = metadata | {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": metadata["InjectionStart"]}
        metadata.pop("DecayCorrectionFactor", None)
        if dose_mbq:
            metadata |= {"InjectedRadioactivity": dose_mbq, "InjectedRadioactivityUnits": "MBq"}
    else:
        factors = np.array(_from_other_suv(scan.units, subject))
        if factors == 1 and (weight_kg or dose_mbq):
            raise PetsegError(f"{scan.name} is SUV already, so --weight and --dose cannot apply. Leave them out.")
    per_slice = np.broadcast_to(factors, (scan.n_frames, scan.grid.shape[2])).astype(np.float32)

    def read() -> Iterator[Volume]:
        return (np.multiply(frame, factor, order="F") for frame, factor in zip(scan.read(), per_slice, strict=True))

    return replace(scan, read=read, units=SUV_UNITS, metadata=metadata, subject=subject)


def _lacks(what: str, cure: str) -> PetsegError:
    return PetsegError(f"SUV needs {what}, which the scan does not state. {cure}.")


def _weight(subject: Subject) -> float:
    if not subject.weight_kg or subject.weight_kg < 0:
        raise _lacks("the body weight", "Give it in kilograms with --weight")
    return subject.weight_kg


def _dose_bq(scan: Scan, given_mbq: float | None) -> float:
    if given_mbq:
        return given_mbq * 1e6
    amount = number(scan.metadata.get("InjectedRadioactivity")) or 0
    unit = activity_unit(str(scan.metadata.get("InjectedRadioactivityUnits")))
    if amount <= 0 or unit is None:
        raise _lacks("the injected dose and its unit", "Give it in MBq with --dose")
    return amount * BECQUERELS[unit]


def _remaining(scan: Scan) -> NDArray[np.float64]:
    """The share of the dose that is left at the time the values refer to: one, or one for each frame and slice."""
    cure = "Add {} to the BIDS sidecar; petseg convert writes one for any scan".format
    corrected = str(scan.metadata.get("ImageDecayCorrected")).lower()
    if corrected not in ("true", "false"):
        raise _lacks("to know whether decay was corrected", cure("ImageDecayCorrected"))
    injection = number(scan.metadata.get("InjectionStart"))
    if injection is None:
        raise _lacks("the time and day of the injection", cure("InjectionStart"))
    seconds = half_life(scan.metadata)
    if corrected == "true":
        reference = number(scan.metadata.get("ImageDecayCorrectionTime"))
        if reference is None:
            raise _lacks("the time that decay was corrected to", cure("ImageDecayCorrectionTime"))
        elapsed = np.array(reference - injection)
    else:
        timing = scan.require_timing("SUV without decay correction")
        start, duration = np.stack([timing.start, timing.duration])[..., None]
        if scan.slice_times is not None:
            start, duration = scan.slice_times
        elapsed = start + mean_activity_delay(duration, seconds) - injection
    if not elapsed.any():
        return np.ones(())
    if seconds is None:
        raise _lacks("the half-life", cure("TracerRadionuclide or RadionuclideHalfLife"))
    if np.abs(elapsed).max() > 40 * seconds:
        raise PetsegError(
            f"The injection is {elapsed.max():.0f} s from the scan, over 40 half-lives. Correct its time."
        )
    return 0.5 ** (elapsed / seconds)


def _from_other_suv(units: str | None, subject: Subject) -> float:
    """What turns SUV by lean mass, ideal weight or surface area into SUV by weight (DICOM PS3.16, CID 85)."""
    kind = re.sub(r"^(g|cm2)/ml|[\W_]", "", (units or "unknown").lower())
    if kind in ("", "suv", "suvbw") and not (units or "").startswith("cm2"):
        return 1.0
    if kind not in ("suvbsa", "suvibw", "suvlbm", "suvlbmjames128", "suvlbmjanma"):
        raise PetsegError(
            f"SUV needs values in a unit such as Bq/mL, and the scan's are {units or 'not stated'}. "
            "Use a calibrated reconstruction, or set Units in the BIDS sidecar."
        )
    kg = _weight(subject)
    if not subject.height_m:
        raise _lacks(f"the height, to convert from {units}", "Export the scan in Bq/mL")
    cm, bmi = 100 * subject.height_m, kg / subject.height_m**2
    if kind == "suvbsa":
        return 1000 * kg / (71.84 * kg**0.425 * cm**0.725)
    male, female = {
        "suvibw": (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "suvlbm": (1.1 * kg - 120 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "suvlbmjames128": (1.1 * kg - 128 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "suvlbmjanma": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
    }[kind]
    mass = {"M": male, "F": female, "O": (male + female) / 2}.get(subject.sex or "", 0)
    if mass <= 0:
        raise _lacks(f"the sex and a plausible height, to convert from {units}", "Export the scan in Bq/mL")
    return kg / mass
