"""Standardised uptake values: activity per millilitre over injected activity per gram of body weight."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import (
    BECQUERELS,
    SUV_UNITS,
    activity_unit,
    becquerels_per_ml,
    half_life,
    mean_activity_delay,
    number,
    tidy_units,
)
from petseg._core import PetsegError
from petseg.model.scan import Scan, Selective, Subject, Volume, parts_of
from petseg.prepare.suv_bounds import check_suv

__all__ = ["SUV_UNITS", "SuvFacts", "SuvOptions", "in_suv", "require_one_subject", "scaled", "suv_facts", "to_suv"]

_ADD = "Add {} to the BIDS sidecar; petseg convert writes one for any scan"
_OTHER_SUVS = ("suvbsa", "suvibw", "suvlbm", "suvlbmjames128", "suvlbmjanma")
_FIRST_PASS_S = 60
_SPREAD_S = 600


@dataclass(frozen=True)
class SuvOptions:
    """Whether to work in SUV.

    Attributes:
        suv: Give all values as body-weight SUV in g/mL.
        weight: For SUV, the body weight in kg. Default: the scan's own.
        dose: For SUV, the activity at injection in MBq. Default: the scan's own.
    """

    suv: bool | None = False
    weight: float | None = None
    dose: float | None = None

    def apply(self, scan: Scan) -> Scan:
        """The scan in SUV if that is asked for, and otherwise as it is."""
        if self.suv:
            return to_suv(scan, weight_kg=self.weight, dose_mbq=self.dose)
        if (self.weight, self.dose) != (None, None):
            raise PetsegError("--weight and --dose are only used for SUV. Add --suv, or leave them out.")
        return scan


@dataclass(frozen=True)
class SuvFacts:
    """What a scan states for SUV. Each is None where it does not.

    Attributes:
        weight_kg, height_m, sex: As in `Subject`.
        dose_mbq: The activity at the time of injection.
        uptake_s: From the injection to the start of the first frame.
        missing: A sentence for each thing that SUV lacks, with the cure. Empty if SUV can be had.
    """

    weight_kg: float | None
    dose_mbq: float | None
    height_m: float | None
    sex: str | None
    uptake_s: float | None
    missing: tuple[str, ...]

    @property
    def lean_mass_kg(self) -> float | None:
        """By Janmahasatian's formula. SUL is SUV times this over the weight."""
        return _mass("suvlbmjanma", Subject(self.weight_kg, self.height_m, self.sex))


def suv_facts(scan: Scan) -> SuvFacts:
    """From the headers alone. For the result of `to_suv`, these are the values that it used."""
    subject, injection = scan.subject, number(scan.metadata.get("InjectionStart"))
    uptake = None if injection is None or scan.timing is None else float(scan.timing.start[0] - injection)
    return SuvFacts(subject.weight_kg, _dose_mbq(scan), subject.height_m, subject.sex, uptake, tuple(_missing(scan)))


def in_suv(scan: Scan, *, weight_kg: float | None = None, dose_mbq: float | None = None) -> Scan:
    """`to_suv`, but a scan that is SUV already is returned as it is, whatever weight and dose are listed for it."""
    return scan if scan.units == SUV_UNITS else to_suv(scan, weight_kg=weight_kg, dose_mbq=dose_mbq)


def to_suv(scan: Scan, *, weight_kg: float | None = None, dose_mbq: float | None = None, check: bool = True) -> Scan:
    """The scan as body-weight SUV: Bq/mL x weight in g / dose in Bq, with the dose decayed to the values' time.

    Nothing is assumed: what the scan does not state is asked for. The frames are scaled as they are read.

    Args:
        scan: In a unit of activity per millilitre, or in another kind of SUV.
        weight_kg: In place of the scan's own.
        dose_mbq: The activity at the time of injection, in place of the scan's own.
        check: While the frames are first read, refuse a weight or dose that the image contradicts.
    """
    for option, value in (("--weight", weight_kg), ("--dose", dose_mbq)):
        if value is not None and not 0 < value < np.inf:
            raise PetsegError(f"{option} must be a positive number, not {value:g}.")
    per_ml = becquerels_per_ml(scan.units)
    if _kind(scan.units) == "suvbw":
        if weight_kg or dose_mbq:
            raise PetsegError(f"{scan.name} is SUV already, so --weight and --dose cannot apply. Leave them out.")
        return replace(scan, units=SUV_UNITS)
    if dose_mbq and _kind(scan.units) in _OTHER_SUVS:
        raise PetsegError(f"{scan.name} is in {scan.units}, which has the dose in it already. Leave --dose out.")
    scan = _with_given(scan, weight_kg, dose_mbq)
    if missing := dict.fromkeys(_missing(scan)):
        raise PetsegError(" ".join(missing))

    weight, dose = scan.subject.weight_kg or np.nan, _dose_mbq(scan) or np.nan
    metadata = scan.metadata
    if per_ml:
        factors = per_ml * 1000 * weight / (1e6 * dose * _remaining(scan))
        metadata = metadata | {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": metadata["InjectionStart"]}
        metadata.pop("DecayCorrectionFactor", None)
    else:
        factors = np.array(weight / (_mass(_kind(scan.units), scan.subject) or np.nan))
    if not ((factors > 1e-30) & (factors < 1e30)).all():
        raise PetsegError(f"A weight of {weight:g} kg and a dose of {dose:g} MBq cannot both be true. Check them.")
    per_slice = np.broadcast_to(factors, (scan.n_frames, scan.grid.shape[2])).astype(np.float32)
    suv = scaled(replace(scan, metadata=metadata), per_slice)
    return _checked(suv, weight, dose) if check and scan.bounds_suv and per_ml else suv


def require_one_subject(scan: Scan, subjects: int) -> None:
    """Refuse a scan of several animals that `to_suv` has scaled, since it used one weight and one dose."""
    if scan.suv_factors is not None and subjects > 1:
        raise PetsegError(
            f"The scan holds {subjects} animals, and one weight and dose cannot give the SUV of each. Leave --suv out, "
            "or segment one animal at a time with --mask, --weight and --dose."
        )


def scaled(scan: Scan, per_slice: NDArray[np.float32]) -> Scan:
    """The scan in SUV, by factors of shape (frames, z) that `to_suv` has worked out."""

    def times(frames: Iterator[Volume], factors: NDArray[np.float32]) -> Iterator[Volume]:
        return (np.multiply(frame, factor, order="F") for frame, factor in zip(frames, factors, strict=True))

    read = Selective(
        lambda: times(scan.read(), per_slice),
        lambda frames, box: times(scan.read_parts(frames, box), per_slice[frames.start : frames.stop, box[2]]),
    )
    return replace(scan, read=read, units=SUV_UNITS, suv_factors=per_slice)


def _checked(suv: Scan, weight_kg: float, dose_mbq: float) -> Scan:
    """The same scan, which judges one frame as it passes for the first time."""
    judged, distributed = _frame_to_judge(suv)
    passed = False

    def read() -> Iterator[Volume]:
        nonlocal passed
        for index, frame in enumerate(suv.read()):
            if index == judged and not passed:
                check_suv(frame, suv.grid, weight_kg, dose_mbq, distributed=distributed)
                passed = True
            yield frame

    return replace(suv, read=Selective(read, lambda frames, box: parts_of(suv.read if passed else read, frames, box)))


def _with_given(scan: Scan, weight_kg: float | None, dose_mbq: float | None) -> Scan:
    if weight_kg:
        subject = replace(scan.subject, weight_kg=weight_kg)
        scan = replace(scan, subject=subject, origins=scan.origins | {"weight": "--weight"})
    if dose_mbq:
        dose = {"InjectedRadioactivity": dose_mbq, "InjectedRadioactivityUnits": "MBq"}
        scan = replace(scan, metadata=scan.metadata | dose, origins=scan.origins | dict.fromkeys(dose, "--dose"))
    return scan


def _frame_to_judge(scan: Scan) -> tuple[int, bool]:
    """The first frame in which the tracer has spread, else the last; and whether that is past the first pass."""
    if scan.timing is None:
        return scan.n_frames - 1, True
    timing = scan.since_injection("SUV")
    # A short-lived nuclide leaves little but noise by then.
    spread = min(_SPREAD_S, max(2 * (half_life(scan.metadata) or np.inf), _FIRST_PASS_S))
    index = min(int(np.searchsorted(timing.middle, spread)), scan.n_frames - 1)
    return index, bool(timing.end[index] >= _FIRST_PASS_S)


def _missing(scan: Scan) -> Iterator[str]:
    """A sentence for each thing that SUV lacks."""

    def lacks(what: str, cure: str, key: str = "") -> str:
        return scan.doubts.get(key) or f"SUV needs {what}, which the scan does not state. {cure}."

    kind, subject, metadata = _kind(scan.units), scan.subject, scan.metadata
    if kind == "suvbw":
        return
    if kind not in _OTHER_SUVS and not becquerels_per_ml(scan.units):
        yield (
            f"SUV needs values in a unit such as Bq/mL, and the scan's are {scan.units or 'not stated'}. "
            "Use a calibrated reconstruction, or set Units in the BIDS sidecar."
        )
        return
    if not subject.weight_kg or subject.weight_kg < 0:
        yield lacks("the body weight", "Give it in kilograms with --weight", "BodyWeight")
    elif kind in _OTHER_SUVS and not _mass(kind, subject):
        yield lacks(f"a plausible height and the sex, to convert from {scan.units}", "Export the scan in Bq/mL")
    if kind in _OTHER_SUVS:
        return
    if _dose_mbq(scan) is None:
        yield lacks("the injected dose and its unit", "Give it in MBq with --dose", "InjectedRadioactivity")
    needed = {"InjectionStart": "the time and day of the injection"}
    corrected = str(metadata.get("ImageDecayCorrected")).lower()
    if corrected == "true":
        needed["ImageDecayCorrectionTime"] = "the time that decay was corrected to"
    elif corrected != "false":
        yield lacks("to know whether decay was corrected", _ADD.format("ImageDecayCorrected"), "ImageDecayCorrected")
    elif scan.timing is None:
        yield lacks("the frame times, to correct for decay", "Give them with --frames")
    absent = [key for key in needed if number(metadata.get(key)) is None]
    for key in absent:
        cure = "Give it with --decay-reference" if key == "ImageDecayCorrectionTime" else _ADD.format(key)
        yield lacks(needed[key], cure, key)
    if absent or not (corrected == "true" or (corrected == "false" and scan.timing)):
        return
    longest, seconds = np.abs(_elapsed(scan)).max(), half_life(metadata)
    if longest and seconds is None:
        yield lacks("the half-life", _ADD.format("TracerRadionuclide or RadionuclideHalfLife"))
    elif seconds and longest > 40 * seconds:
        yield f"The injection is {longest:.0f} s from the scan, over 40 half-lives. Correct its time."


def _dose_mbq(scan: Scan) -> float | None:
    amount = number(scan.metadata.get("InjectedRadioactivity")) or 0
    unit = activity_unit(str(scan.metadata.get("InjectedRadioactivityUnits")))
    return amount * BECQUERELS[unit] / 1e6 if amount > 0 and unit else None


def _elapsed(scan: Scan) -> NDArray[np.float64]:
    """The seconds from the injection to the time that the values refer to: one, or one for each frame and slice."""
    injection = float(scan.metadata["InjectionStart"])
    if str(scan.metadata["ImageDecayCorrected"]).lower() == "true":
        return np.array(float(scan.metadata["ImageDecayCorrectionTime"]) - injection)
    timing = scan.require_timing("SUV without decay correction")
    start, duration = np.stack([timing.start, timing.duration])[..., None]
    if scan.slice_times is not None:
        start, duration = scan.slice_times
    elapsed: NDArray[np.float64] = start + mean_activity_delay(duration, half_life(scan.metadata)) - injection
    return elapsed


def _remaining(scan: Scan) -> NDArray[np.float64]:
    """The share of the dose that is left at the time that the values refer to."""
    return np.asarray(0.5 ** (_elapsed(scan) / (half_life(scan.metadata) or np.inf)))


def _kind(units: str | None) -> str:
    """Such as "suvbw" for g/mL, and "suvlbm" for DICOM's g/ml{SUVlbm}."""
    if tidy_units(units) == SUV_UNITS:
        return "suvbw"
    return re.sub(r"(g|cm2)/ml|[\W_]", "", (units or "").lower())


def _mass(kind: str, subject: Subject) -> float | None:
    """What one of `_OTHER_SUVS` has in place of the weight in kg (DICOM PS3.16, CID 85); None if it is unknown."""
    kg, height = subject.weight_kg, subject.height_m
    if not kg or not height or min(kg, height) < 0 or height > 3:
        return None
    cm, bmi = 100 * height, kg / height**2
    if kind == "suvbsa":
        return float(71.84 * kg**0.425 * cm**0.725 / 1000)  # Du Bois's area, in units of 1000 cm2
    male, female = {
        "suvibw": (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "suvlbm": (1.1 * kg - 120 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "suvlbmjames128": (1.1 * kg - 128 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "suvlbmjanma": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
    }[kind]
    mass = {"M": male, "F": female, "O": (male + female) / 2}.get(subject.sex or "", 0)
    return mass if mass > 0 else None
