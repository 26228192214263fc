"""Telling blood from tissue by the shape of the first pass. Times count from the injection."""

import numpy as np

from petseg._base.arrays import Doubles
from petseg.kinetics.input_function.chambers import Chambers
from petseg.kinetics.input_function.first_pass import PASS, WASHOUT
from petseg.model.timing import Timing

__all__ = ["BOLUS_FRAME", "blunted", "misses_rise", "not_blood"]

BOLUS_FRAME = 10
"""Seconds. Longer frames blunt a bolus, and a scan that starts later may miss its rise."""


def not_blood(curve: Doubles, body: Doubles, timing: Timing, chambers: Chambers, *, named: bool) -> str | None:
    """Why the pool that was found is not the heart's blood, as a clause; None if it is.

    Args:
        curve: The pool's, corrected.
        body: The mean of the body around it in each frame.
        timing: Of the frames.
        chambers: The pool's outline.
        named: Whether the organs' shapes and places show it to be the heart too.
    """
    peak = int(curve[timing.start < 240].argmax())
    later = np.interp(timing.end[peak] + np.linspace(PASS / 2, PASS + WASHOUT, 16), timing.middle, curve).mean()
    rising = curve[:peak][timing.duration[:peak] <= 2 * BOLUS_FRAME]
    if chambers.thickness < 0.6 or chambers.contrast < 8:
        return "nothing as thick as a heart's chamber rises and falls"
    if later > 0.7 * curve[peak] or (len(rising) > 1 and rising.min() > 0.35 * curve[peak]):
        return "nowhere does the activity rise from nothing and fall again as blood's does"
    if curve[peak] < 4 * body[peak]:
        return "what rises and falls is too faint beside the rest of the body"
    if not named and timing.duration[peak] <= BOLUS_FRAME and _washes_out_slowly(curve, timing, peak, later):
        return "what rises and falls washes out as slowly as an organ does"
    return None


def misses_rise(curve: Doubles, timing: Timing) -> bool:
    """Whether the scan starts late, with the blood already well on the way to its peak."""
    return bool(timing.start[0] > BOLUS_FRAME and curve[0] > 0.35 * np.nanmax(curve))


def blunted(curve: Doubles, timing: Timing) -> str | None:
    """Why a blood curve does not show the bolus, as a sentence; None if it does."""
    peak = int(np.nanargmax(curve))
    if misses_rise(curve, timing):
        cause = f"the first starts {timing.start[0]:g} s after the injection. The curve lacks its beginning"
    elif timing.duration[peak] > BOLUS_FRAME:
        cause = (
            f"the curve peaks in one of {timing.duration[peak]:g} s, and a bolus needs {BOLUS_FRAME} s or less. "
            "The area under the curve holds, but the true peak is higher and its time is unknown"
        )
    elif peak == 0:
        cause = "the curve is highest in the first. Its rise, and perhaps its peak, came earlier"
    elif np.nanmin(curve[peak:]) > 0.7 * curve[peak]:
        cause = "the curve does not fall after its peak. Check that the region is blood"
    else:
        return None
    return f"The frames cannot show the bolus: {cause}."


def _washes_out_slowly(curve: Doubles, timing: Timing, peak: int, later: float) -> bool:
    """Blood that rises within seconds falls to a third within a minute. A kidney or a spleen does not.

    Less of a fall is asked of an infusion, which rises slowly.
    """
    seconds = np.arange(timing.start[0], timing.end[peak], 0.25)
    half_height = seconds[np.argmax(np.interp(seconds, timing.middle, curve) > curve[peak] / 2)]
    return bool(later > curve[peak] * np.interp(timing.middle[peak] - half_height, [12, 30], [1 / 3, 0.7]))
