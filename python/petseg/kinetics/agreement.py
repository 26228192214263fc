"""From measured blood to the input of a scan, once their units, time zero and decay are seen to agree."""

import re
import warnings
from dataclasses import replace

import numpy as np

from petseg._base.arrays import Doubles
from petseg._base.units import SUV_UNITS, becquerels_per_ml, mean_activity_delay, tidy_units
from petseg._core import PetsegError
from petseg.kinetics.acquisition import Acquisition, Frames
from petseg.kinetics.blood import Blood
from petseg.kinetics.inputs import Curve, Input

__all__ = [
    "ARTERY",
    "PLAUSIBLE_RATIO",
    "RIGHT_VENTRICLE",
    "TIME_ZERO_CURE",
    "check_against_tissue",
    "inputs_from",
    "on_scan_terms",
]

ARTERY, RIGHT_VENTRICLE = "artery", "right ventricle"
TIME_ZERO_CURE = "Count the blood's times from the same moment as the frames, which is the scan's TimeZero."

_COVERED = 0.7
"""Blood must be measured for this share of the time to the scan's end. The rest is extrapolated."""
PLAUSIBLE_RATIO = 100
"""The tissues' median activity must be within this factor of the blood's, or the units are taken to disagree."""


def inputs_from(blood: Blood, acquisition: Acquisition, units: str | None, end: float) -> dict[str, Input]:
    """The arterial input, and the right ventricle's if it was measured, in the scan's `units` up to minute `end`."""
    if not blood.has_activity:
        raise PetsegError(f"There is neither whole blood nor plasma in {blood.source}. Give a file with one as well.")
    blood = on_scan_terms(blood, acquisition, units)
    times = acquisition.minutes(blood.times)
    durations = np.zeros_like(times) if blood.durations is None else np.nan_to_num(blood.durations) / 60

    # The curve that is sampled most often gives the shape, and the other follows it by their ratio.
    measured = {name: values for name, values in blood.curves.items() if name in ("plasma", "whole_blood")}
    densest = max(measured, key=lambda name: np.isfinite(measured[name]).sum())
    _check_coverage(times, measured[densest], durations, end, blood.source, acquisition)
    shape = _extended(Curve.through(times, measured[densest], durations), end)
    ratio = _plasma_ratio(blood, times, shape, densest)
    parent = _parent_fraction(blood, times)

    def feeding(curve: Curve, is_plasma: bool, name: str) -> Input:
        whole = curve.values / ratio(curve.knots) if is_plasma else curve.values
        plasma = whole * ratio(curve.knots) * parent(curve.knots)
        return Input(Curve(curve.knots, plasma), Curve(curve.knots, whole), name)

    inputs = {ARTERY: feeding(shape, densest == "plasma", ARTERY)}
    if blood.right_ventricle is not None:
        _check_coverage(times, blood.right_ventricle, durations, end, "the right ventricle's curve", acquisition)
        venous = _extended(Curve.through(times, blood.right_ventricle, durations), end)
        inputs[RIGHT_VENTRICLE] = feeding(venous, False, RIGHT_VENTRICLE)
    return inputs


def on_scan_terms(blood: Blood, acquisition: Acquisition, units: str | None) -> Blood:
    """`blood` in the scan's `units`, and corrected for decay to `acquisition.decay_reference`."""
    _check_time_zero(blood, acquisition)
    if blood.units is None and units is not None and blood.durations is None:
        # Some units are so alike in size, such as kBq/mL and a person's SUV, that no later check tells them apart.
        raise PetsegError(
            f"The units may not agree: the scan is in {units}, and none are stated for {blood.source}. State them in "
            "its JSON, in a title like whole_blood_radioactivity[kBq/mL], or as the units of a Blood."
        )
    size = becquerels_per_ml(blood.units)
    if size and acquisition.activity_per_suv and tidy_units(units) == SUV_UNITS:
        blood = replace(blood.scaled(size / acquisition.activity_per_suv), units=SUV_UNITS)
    return _decay_corrected(blood.in_units(units), acquisition)


def check_against_tissue(arterial: Input, frames: Frames, values: Doubles, source: str) -> None:
    """Refuse blood whose size or arrival cannot belong to tissue curves of shape (frames, regions)."""
    is_seen = np.asarray(np.isfinite(values).any(axis=1))
    frames, values = frames[is_seen], values[is_seen]
    means = frames.duration @ np.nan_to_num(values) / np.maximum(frames.duration @ np.isfinite(values), 1e-9)
    values = values[:, means > 0]
    if not values.size:
        return
    arrival, shares = _arrival(arterial.blood.knots, arterial.blood.values), values / np.nanmax(values, axis=0)
    before, after = shares[frames.edges[:, 1] < arrival - 0.75], shares[frames.edges[:, 0] < arrival + 2]
    if len(before) and np.median(np.nan_to_num(before[-1])) > 0.2:
        raise PetsegError(
            f"Time zero does not agree: the tissues hold tracer before it arrives in {source}, at "
            f"{60 * arrival:.0f} s. {TIME_ZERO_CURE}"
        )
    if len(after) and frames.edges[len(after) - 1, 1] > arrival + 1.5 and 0 <= after.max() < 0.01:
        raise PetsegError(
            f"Time zero does not agree: the tracer arrives in {source} at {60 * arrival:.0f} s, and the tissues are "
            f"still empty at {60 * frames.edges[len(after) - 1, 1]:.0f} s. {TIME_ZERO_CURE}"
        )
    early = arterial.blood.means(frames[:2])
    lacks_bolus = len(early) > 1 and early.min() > 0.75 * arterial.blood.means(frames).max()
    if lacks_bolus and not frames.misses_start and np.median(np.nan_to_num(shares[0] - 0.8 * shares[1])) > 0:
        raise PetsegError(
            f"Time zero does not agree: both the tissues and {source} are at their full level from the first frame "
            "on, so the injection came earlier. Give its time as InjectionStart in the scan's JSON, and blood from "
            "then on."
        )
    # Blood may have cleared before a late scan, so its mean counts from the injection.
    whole = replace(frames[-1:], edges=np.array([[0, frames.edges[-1, 1]]]))
    ratio = np.median(means[means > 0]) / arterial.blood.means(whole)[0]
    if not 1 / PLAUSIBLE_RATIO < ratio < PLAUSIBLE_RATIO:
        raise PetsegError(
            f"The units do not agree: the tissues have {ratio:.2g} times the activity of {source}. State the true "
            "units of both, in their JSON or in titles like whole-blood[kBq/cc]."
        )


def _check_time_zero(blood: Blood, acquisition: Acquisition) -> None:
    stated = [time for time in (blood.time_zero, acquisition.time_zero) if time]
    clocks = {tuple(map(int, re.findall(r"\d+", str(time))[:3])) for time in stated}
    if len(clocks) > 1:
        raise PetsegError(
            f"Time zero does not agree: it is {blood.time_zero} in {blood.source} and {acquisition.time_zero} in the "
            f"scan. {TIME_ZERO_CURE}"
        )


def _decay_corrected(blood: Blood, acquisition: Acquisition) -> Blood:
    """Corrected to the same time as the scan's values will be."""
    durations = np.zeros_like(blood.times) if blood.durations is None else np.nan_to_num(blood.durations)
    corrected, is_sampled = blood.decay_corrected, not durations.any()
    cure = f'Add "DecayCorrected" and "DecayCorrectionTime", in seconds, to the JSON beside {blood.source}.'
    if corrected is None and blood.decay_time is None:
        if is_sampled and not acquisition.decay_corrected:
            raise PetsegError(
                f"Decay may not agree: the scan is not corrected for it, and the blood does not say. {cure}"
            )
        corrected = acquisition.decay_corrected
    if corrected is False:
        lags = mean_activity_delay(np.maximum(durations, 1e-3), acquisition.half_life)
        moments = blood.times - durations / 2 + lags
        return blood.scaled(
            acquisition.decay_factors(moments, f"Decay does not agree: {blood.source} is not corrected")
        )

    reference = acquisition.decay_reference
    if blood.decay_time is None:
        # Samples are corrected to the injection or to time zero, so those must be close to the scan's reference.
        apart = max(abs(reference - (acquisition.injection or 0)), abs(reference))
        if is_sampled and apart > (0.03 * acquisition.half_life if acquisition.half_life else 120):
            raise PetsegError(
                f"Decay may not agree: the scan is corrected to {reference:g} s, the injection is at "
                f"{acquisition.injection or 0:g} s, and the blood does not say what it is corrected to. {cure}"
            )
        return blood
    if blood.decay_time == reference:
        return blood
    why = f"The scan is corrected to {reference:g} s, but {blood.source} to {blood.decay_time:g} s"
    return blood.scaled(acquisition.decay_factors(np.array([blood.decay_time]), why))


def _check_coverage(
    times: Doubles, values: Doubles, durations: Doubles, end: float, source: str, acquisition: Acquisition
) -> None:
    known = np.isfinite(values)
    times, values, durations = times[known], values[known], durations[known]
    if len(values) < 3 or values.max() <= 0:
        raise PetsegError(f"There is no curve in {source}: it takes three samples or more, with activity.")
    first, last = times[0] - durations[0] / 2, times[-1] + durations[-1] / 2
    if first > 0.5 and values[0] > 0.2 * values.max():
        raise PetsegError(
            f"The beginning is missing from {source}: its first value, {60 * first:.0f} s after the injection, is "
            "past the rise of the bolus. The models need the blood from the injection on. Give blood that covers it, "
            "or complete the image's curve with a population curve in petseg input-function."
        )
    arrival = _arrival(times, values)
    if arrival < -1 or (arrival > 5 and acquisition.injection is not None):
        injection = acquisition.injection or 0
        raise PetsegError(
            f"Time zero does not agree: the injection is at {injection:g} s, but the tracer arrives in {source} at "
            f"{60 * arrival + injection:.0f} s. {TIME_ZERO_CURE} Check InjectionStart in the scan's JSON too."
        )
    if last < _COVERED * end:
        raise PetsegError(
            f"The times do not agree: {source} ends {last:.3g} min after the injection, and the scan at {end:.3g} min. "
            "Check the unit of its times, or give blood for the whole scan."
        )
    if last > 20 * end and (times < end).sum() < 0.5 * len(times) and times[values.argmax()] > 5:
        raise PetsegError(
            f"The times do not agree: {source} runs to {last:.3g} min, and the scan to {end:.3g} min. "
            "Check the unit of time of both."
        )
    if last < 0.9 * end:
        warnings.warn(
            f"The blood is extrapolated from {last:.3g} min to the scan's end at {end:.3g} min.", stacklevel=3
        )


def _arrival(times: Doubles, values: Doubles) -> float:
    """When a curve first passes a tenth of its peak."""
    return float(times[np.argmax(values > 0.1 * values.max())])


def _extended(curve: Curve, end: float) -> Curve:
    """Continued past `end`, with room for a delay, by the exponential that fits its last third and does not rise."""
    last, beyond = curve.knots[-1], end + 1
    if last >= beyond:
        return curve
    tail = np.linspace(2 / 3 * last, last, 20)
    slope = np.polyfit(tail, np.log(curve(tail)), 1)[0] if (curve(tail) > 0).all() else 0.0
    knots = np.linspace(last, beyond, 17)[1:]
    values = curve.values[-1] * np.exp(min(slope, 0) * (knots - last))
    return Curve(np.concatenate([curve.knots, knots]), np.concatenate([curve.values, values]))


def _plasma_ratio(blood: Blood, times: Doubles, shape: Curve, densest: str) -> Curve:
    """Plasma over whole blood: from both where both were measured, else as given, else 1."""
    ratios = np.ones_like(times) if blood.plasma_ratio is None else blood.plasma_ratio
    if blood.plasma is not None and blood.whole_blood is not None:
        plasma, whole = (shape(times), blood.whole_blood) if densest == "plasma" else (blood.plasma, shape(times))
        # Before the bolus arrives, their ratio is one of noise.
        arrived = times >= _arrival(shape.knots, shape.values)
        ratios = np.divide(plasma, whole, out=np.full_like(times, np.nan), where=arrived & (whole > 0))
    usable = ratios > 0
    if not usable.any() or not 0.01 < np.median(ratios[usable]) < 20:
        raise PetsegError(f"Plasma and whole blood in {blood.source} are out of all proportion. Check their units.")
    earliest = min(times[0], 0) - 1e3
    return Curve(np.insert(times[usable], 0, earliest), np.insert(ratios[usable], 0, ratios[usable][0]))


def _parent_fraction(blood: Blood, times: Doubles) -> Curve:
    """It is 1 until the injection, and straight between the samples."""
    fractions = np.ones_like(times) if blood.parent_fraction is None else blood.parent_fraction
    later = np.isfinite(fractions) & (times > 0)
    return Curve(
        np.concatenate([[min(times[0], 0) - 1e3, 0], times[later]]), np.concatenate([[1, 1], fractions[later]])
    )
