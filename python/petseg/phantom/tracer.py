"""The irreversible two-tissue compartment model, on curves that are sampled once a second."""

from collections.abc import Sequence

import numpy as np

from petseg._base.arrays import Doubles
from petseg.model.timing import Timing


def seconds_of(timing: Timing) -> Doubles:
    """Each whole second from the injection until after the last frame."""
    return np.arange(max(timing.end.max(), 0) + 2)


def convolved(curve: Doubles, response: Doubles) -> Doubles:
    """The discrete convolution, as long as `curve`. Padding keeps the FFT from wrapping around."""
    padded = 1 << (2 * len(curve)).bit_length()
    return np.fft.irfft(np.fft.rfft(curve, padded) * np.fft.rfft(response, padded))[: len(curve)]


def tissue_curve(blood: Doubles, rates: Sequence[float] | Doubles, blood_volume: float) -> Doubles:
    """The curve (1 - vB) uptake + vB blood, for `rates` K1, k2 and k3 per minute.

    The uptake is the blood convolved with K1 (k3 + k2 exp(-(k2 + k3) t)) / (k2 + k3).
    """
    k1, k2, k3 = rates
    minutes = np.arange(len(blood)) / 60
    response = k1 * (k3 + k2 * np.exp(-(k2 + k3) * minutes)) / (k2 + k3)
    uptake = convolved(blood, response) / 60
    return (1 - blood_volume) * uptake + blood_volume * blood


def frame_means(curve: Doubles, timing: Timing) -> Doubles:
    """The curve's mean over each frame."""
    seconds, area = seconds_of(timing), np.cumsum(np.maximum(curve, 0))
    return (np.interp(timing.end, seconds, area) - np.interp(timing.start, seconds, area)) / timing.duration
