"""To which moment a series is corrected for decay, by one rule for all vendors.

The candidates are the moments that the header names. The witnesses are what the scanner computed from the true one:
a stated reference, each image's DecayFactor, and the ratio of Philips' two scale factors. Where there is none,
the origin of FrameReferenceTime stands in. The candidate that all witnesses bear out is taken; if there is none,
the reference stays unknown and SUV is refused.
"""

from math import isnan, log, log2, nan
from typing import Any, NamedTuple

import numpy as np

from petseg.io.images.dicom import facts
from petseg.io.images.dicom.clock import ROUNDING_S, Clock
from petseg.io.images.dicom.slices import number
from petseg.io.images.stored import DAY
from petseg.model.timing import clock_time

_PRIVATE_REFERENCE = {"GE": "0009100D", "SIEMENS": "00711022"}
_PHILIPS_SUV_SCALE, _PHILIPS_ACTIVITY_SCALE = "70531000", "70531009"
_TOLERANCE = 0.01  # moments agree if the activity decays by less than this share between them
_CURE = "Say which is right with --decay-reference injection, first-frame, each-frame, none or hh:mm:ss."


class Decay(NamedTuple):
    """Whether and to when the values are corrected, and what says so or, for a doubt, what conflicts."""

    corrected: bool | None
    reference: float = nan
    source: str = "not stated"
    doubt: str = ""


def settle(clock: Clock) -> Decay:
    attributes = clock.attributes
    kind = attributes.get("DecayCorrection") or attributes.get("DecayCorrected")
    listed = "DECY" in attributes.get("CorrectedImage", "")
    if kind in ("NONE", "NO"):
        if listed and np.isfinite(clock.decay_times()).any():
            return Decay(None, doubt=f"DecayCorrection is NONE, but CorrectedImage and DecayFactor deny it. {_CURE}")
        return Decay(False)
    if not (kind or listed):
        return Decay(None)
    stated, computed = _stated(clock), _by_decay_factor(clock) | _by_philips_scales(clock)
    if kind == "ADMIN":
        # The private tags hold the start of the scan even then.
        candidates, witnesses = {"the injection": clock.injection}, computed
    elif kind == "START" or stated or computed:
        candidates, witnesses = stated | _named_moments(clock), {name: [at] for name, at in stated.items()} | computed
        witnesses = witnesses or _by_frame_times(clock)
    else:
        return Decay(True)
    return _borne_out({name: at for name, at in candidates.items() if not isnan(at)}, witnesses, clock)


def _borne_out(candidates: dict[str, float], witnesses: dict[str, list[float]], clock: Clock) -> Decay:
    """The candidate that is nearest to the witnesses, each of which allows several moments. Earlier ones win a tie."""
    if not candidates:
        return Decay(True)

    def misfit(time: float) -> float:
        return max((min(abs(time - allowed) for allowed in moments) for moments in witnesses.values()), default=0)

    least = min(map(misfit, candidates.values()))
    if least > _tolerance_s(clock):
        said = {"DecayCorrection": [next(iter(candidates.values()))]} if len(witnesses) == 1 else {}
        claims = ", ".join(f"{clock_time(moments[0])} by {name}" for name, moments in (said | witnesses).items())
        return Decay(True, doubt=f"The header disagrees on the time that decay is corrected to: {claims}. {_CURE}")
    name, time = next((name, time) for name, time in candidates.items() if misfit(time) <= least + ROUNDING_S)
    others = [witness for witness in witnesses if witness != name]
    return Decay(True, time, f"{name}, borne out by {' and '.join(others)}" if others else name)


def _tolerance_s(clock: Clock) -> float:
    return max(_TOLERANCE * (clock.half_life or 0) / log(2), 2 * ROUNDING_S)


def _named_moments(clock: Clock) -> dict[str, float]:
    return {
        "SeriesTime": clock.series,
        "the first AcquisitionTime": clock.first,
        "AcquisitionTime less FrameReferenceTime": round(next(iter(clock.origins), nan), 1),
        "the injection": clock.injection,
    }


def _stated(clock: Clock) -> dict[str, float]:
    found = {
        "DecayCorrectionDateTime": clock.local("DecayCorrectionDateTime"),
        "the manufacturer's private tag": clock.on_scan_day(clock.local(_PRIVATE_REFERENCE.get(clock.vendor, ""))),
    }
    public = found["DecayCorrectionDateTime"]
    # It may lie days before the scan, at the injection; any other date is an anonymiser's.
    if not abs(public - clock.injection) < DAY / 2:
        found["DecayCorrectionDateTime"] = clock.on_scan_day(public)
    return {name: time for name, time in found.items() if not isnan(time)}


def _by_decay_factor(clock: Clock) -> dict[str, list[float]]:
    """DecayFactor = 2 ^ ((time of mean activity - reference) / half-life), solved for the reference."""
    corrected = clock.decay_times()
    # A factor of exactly 1 for the first image means that the decay within an image is not part of it.
    delay = 0 if (clock.decay_factor == 1).any() else clock.mean_delay()
    implied = clock.start + delay - corrected
    if np.isnan(implied).any():
        return {}
    if np.ptp(clock.decay_factor) == 0:  # a program that rewrote the series may have copied the first image's
        return {"DecayFactor": [float(implied.min())]}
    # Slices where two beds overlap may have the time of one and the factor of the other, so a few may stray.
    early, middle, late = map(float, np.quantile(implied, (0.25, 0.5, 0.75), method="nearest"))
    if late - early > 2 * _tolerance_s(clock):
        return {"the DecayFactor of some images": [early], "that of others": [late]}
    return {"DecayFactor": [middle]}


def _by_philips_scales(clock: Clock) -> dict[str, list[float]]:
    """SUV scale / activity scale = weight / (dose x 2 ^ -((reference - injection) / half-life)), solved likewise."""
    attributes = clock.attributes
    to_suv, to_activity = (number(attributes.get(tag)) for tag in (_PHILIPS_SUV_SCALE, _PHILIPS_ACTIVITY_SCALE))
    kg, mbq = facts.subject(attributes).weight_kg, facts.tracer(attributes).get("InjectedRadioactivity")
    usable = clock.vendor == "PHILIPS" and attributes.get("Units") == "CNTS" and to_suv > 0 and to_activity > 0
    if not (usable and kg and mbq and clock.half_life) or isnan(clock.injection):
        return {}
    half_lives = log2(to_suv / to_activity * 1000 * mbq / kg)
    return {"Philips' scale factors, weight and dose": [clock.injection + half_lives * clock.half_life]}


def _by_frame_times(clock: Clock) -> dict[str, list[float]]:
    """FrameReferenceTime counts from the true series time. Without it, only agreement shows that one is genuine."""
    if clock.origins:
        return {"FrameReferenceTime": clock.origins}
    earlier = {"SeriesTime": [clock.series]} if clock.series <= clock.first else {}
    return earlier | {"the first AcquisitionTime": [clock.first]}


def time_zero(clock: Clock, decay: Decay) -> float:
    """The start of the scan: SeriesTime if other times count from it, as an anonymiser's never does."""
    confirmed = any(abs(clock.series - origin) <= ROUNDING_S for origin in clock.origins)
    is_start = not abs(decay.reference - clock.injection) <= ROUNDING_S
    earlier = [clock.series if confirmed else nan, decay.reference if is_start else nan]
    return next((time for time in earlier if 0 <= clock.first - time < DAY / 2), clock.first)


def metadata(clock: Clock, decay: Decay, zero: float) -> dict[str, Any]:
    """The times under their BIDS keys."""
    found: dict[str, Any] = {} if decay.corrected is None else {"ImageDecayCorrected": decay.corrected}
    if isnan(zero):
        return found
    moments = {"ScanStart": zero, "InjectionStart": clock.injection, "ImageDecayCorrectionTime": decay.reference}
    offsets = {key: round(float(time - zero), 3) for key, time in moments.items() if not isnan(time)}
    return found | {"TimeZero": clock_time(zero)} | offsets


def doubts(decay: Decay) -> dict[str, str]:
    key = "ImageDecayCorrectionTime" if decay.corrected else "ImageDecayCorrected"
    return {key: decay.doubt} if decay.doubt else {}
