"""Completing a blood curve that the image gives only in part, with late samples or a population curve."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.kinetics.acquisition import Acquisition
from petseg.kinetics.agreement import on_scan_terms
from petseg.kinetics.blood import Blood, joined
from petseg.kinetics.input_function.pools import PoolCurves
from petseg.kinetics.inputs import Curve
from petseg.model.scan import Scan
from petseg.model.timing import Timing

__all__ = ["rescued"]

MIXED = 90
"""Seconds after the injection from which blood is the same everywhere, and changes slowly."""


def rescued(
    scan: Scan, reading: PoolCurves | None, samples: Blood | None, population: Blood | None
) -> tuple[Blood, str]:
    """The whole curve, corrected for decay, and a sentence on how it was made.

    Samples within the sound frames calibrate the spill: blood = corrected - a * spill, with `a` fitted to them. In the
    other frames the curve follows the scaled `population`, or else a power law of time through the samples.
    """
    timing, acquisition = scan.require_timing("The input function"), Acquisition.of(scan.metadata)
    since, decay = scan.since_injection("The input function"), acquisition.frames(timing.start, timing.duration)
    image = np.full(len(timing), np.nan) if reading is None else reading.values * decay.decay_factors
    spill = np.zeros(len(timing)) if reading is None else reading.spill * decay.decay_factors
    sound = np.zeros(len(timing), bool) if reading is None else reading.sound
    if samples is not None:
        samples = on_scan_terms(samples, acquisition, scan.units)
        seconds, sampled = _late_samples(samples, acquisition, since)
        image = _calibrated(image, spill, since, sound, seconds, sampled, samples.source)

    earlier = []
    if population is not None:
        shape = _shape(population, since)
        means = shape.means(decay)
        if samples is not None:
            scale, anchor = sampled.sum() / shape(seconds / 60).sum(), samples.source
        else:
            scale, anchor = _scale_to_image(image, means, since, sound), "the image"
        bridge, how = scale * means, f"{population.source}, scaled to {anchor}"
        before = shape.knots[60 * shape.knots < since.start[0] - 0.5]
        if len(before) > 1:
            earlier = [Blood(60 * before + (acquisition.injection or 0), scale * shape(before), units=scan.units)]
    else:
        assert samples is not None
        bridge, how = _power_law(image, since, sound, seconds, sampled), samples.source

    frames = Blood.from_frames(timing, np.where(sound, image, bridge), units=scan.units)
    blood = joined([frames, *earlier, *_fractions(samples, population, acquisition)])
    blood = replace(blood, decay_corrected=True, decay_time=acquisition.decay_reference, source="the image")
    return blood, f"The blood curve was completed with {how}."


def _late_samples(samples: Blood, acquisition: Acquisition, timing: Timing) -> tuple[Doubles, Doubles]:
    """The seconds since the injection and the whole blood of the samples that the frames can be compared with."""
    if samples.whole_blood is None:
        raise PetsegError(
            f"The image shows whole blood, and {samples.source} has none. Give it in a column of its own."
        )
    seconds = 60 * acquisition.minutes(samples.times)
    late = (seconds >= max(MIXED, timing.start[0] / 2)) & (seconds <= 1.5 * timing.end[-1]) & (samples.whole_blood > 0)
    if not late.any():
        raise PetsegError(
            f"{samples.source} has no sample from {MIXED} s after the injection to the scan's end at "
            f"{timing.end[-1]:g} s. Check the unit of its times."
        )
    return seconds[late], samples.whole_blood[late]


def _calibrated(
    image: Doubles,
    spill: Doubles,
    timing: Timing,
    sound: NDArray[np.bool_],
    seconds: Doubles,
    sampled: Doubles,
    source: str,
) -> Doubles:
    """The image's curve less that multiple of the spill which brings it nearest to the samples in sound frames."""
    known = np.isfinite(image)
    seen = seconds <= timing.end[known].max(initial=-np.inf)
    if not seen.any():
        return image
    shown, spilt = (np.interp(seconds[seen], timing.middle[known], curve[known]) for curve in (image, spill))
    excess = shown - sampled[seen]
    if abs(excess.sum()) > abs(spilt).sum() + 0.5 * abs(shown).sum() or sampled[seen].sum() < 0.003 * abs(spilt).sum():
        raise PetsegError(
            f"The samples in {source} average {sampled[seen].mean():.3g} where the image shows {shown.mean():.3g}, "
            "which spill cannot explain. Check their units, their times and their correction for decay."
        )
    within = seconds[seen] <= timing.end[sound].max(initial=-np.inf)
    return image - spill * (spilt @ (excess * within)) / max(spilt @ (spilt * within), 1e-30)


def _power_law(image: Doubles, timing: Timing, sound: NDArray[np.bool_], seconds: Doubles, sampled: Doubles) -> Doubles:
    """Straight on logarithmic axes from the last sound frames through the samples, and onwards."""
    if sound.all():
        return image
    # The anchor must lie past the bolus, even if spill has begun by then.
    past = np.flatnonzero(np.isfinite(image) & (timing.start >= timing.end[np.where(sound, image, 0).argmax()] + 15))
    last = past[timing.end[past] <= max(timing.end[sound].max(initial=0), timing.end[past[:1]].max(initial=0) + 30)]
    last = last[timing.middle[last] >= 0.5 * timing.middle[last].max(initial=0)]
    if not len(last) or not (level := np.average(image[last], weights=timing.duration[last])) > 0:
        raise PetsegError("The image is unusable too soon after the bolus for samples alone. Give --population too.")
    anchor = timing.middle[last].mean()
    if seconds[-1] < 0.5 * timing.end[-1] or seconds[-1] <= anchor:
        raise PetsegError(
            f"The last blood sample is at {seconds[-1]:g} s, too early to complete a scan of {timing.end[-1]:g} s. "
            "Give a later one, or --population too."
        )
    # Blood falls after the bolus, so an anchor below the next sample has had too much spill taken off.
    level = max(level, sampled[seconds > anchor][0])
    times, values = np.log([anchor, *seconds[seconds > anchor]]), np.log([level, *sampled[seconds > anchor]])
    wanted = np.log(np.maximum(timing.middle, 1))
    final_slope = min((values[-1] - values[-2]) / (times[-1] - times[-2]), 0)
    return np.exp(np.interp(wanted, times, values) + final_slope * np.maximum(wanted - times[-1], 0))


def _shape(population: Blood, timing: Timing) -> Curve:
    """The population curve over minutes since the injection, in any units."""
    values = population.plasma if population.whole_blood is None else population.whole_blood
    known = np.zeros(0, bool) if values is None else np.isfinite(values)
    if values is None or known.sum() < 5 or population.decay_corrected is False:
        raise PetsegError(
            f"{population.source} is no population curve. Give five values of blood or more, corrected for decay."
        )
    times = population.times[known]
    if times[0] > 30 or times[-1] < 0.9 * timing.middle[-1]:
        raise PetsegError(
            f"{population.source} runs from {times[0]:g} to {times[-1]:g} s. A population curve counts from the "
            f"injection, and must cover the time from then to the scan's end at {timing.end[-1]:g} s."
        )
    durations = np.zeros_like(values) if population.durations is None else np.nan_to_num(population.durations)
    return Curve.through(population.times / 60, values, durations / 60)


def _scale_to_image(image: Doubles, means: Doubles, timing: Timing, sound: NDArray[np.bool_]) -> float:
    """The ratio of the areas in the sound frames after mixing; where those are few, in all sound frames."""
    mixed = sound & (timing.start >= MIXED)
    used = mixed if timing.duration[mixed].sum() >= 120 else sound
    area = timing.duration[used] @ means[used]
    if not area > 0:
        raise PetsegError("The image has no sound frame to scale the population curve to. Give --samples too.")
    return float(timing.duration[used] @ image[used] / area)


def _fractions(samples: Blood | None, population: Blood | None, acquisition: Acquisition) -> list[Blood]:
    """The plasma ratio and the parent fraction that the samples give, or else the population, on the scan's clock."""
    found: dict[str, Blood] = {}
    for blood, shift in ((population, acquisition.injection or 0), (samples, 0)):
        if blood is None:
            continue
        ratio = blood.plasma_ratio
        if blood.plasma is not None and blood.whole_blood is not None:
            ratio = blood.plasma / np.where(blood.whole_blood > 0, blood.whole_blood, np.nan)
        for name, values in (("plasma_ratio", ratio), ("parent_fraction", blood.parent_fraction)):
            if values is not None and np.isfinite(values).any():
                known = np.isfinite(values)
                found[name] = Blood(blood.times[known] + shift, **{name: values[known]})  # type: ignore[arg-type]
    return list(found.values())
