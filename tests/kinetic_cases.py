"""Blood and tissue curves for the tests of the kinetic models, from an ODE solver."""

from functools import cache

import numpy as np
from scipy.integrate import odeint

from petseg.kinetics import Blood
from petseg.model.curves import Curves
from petseg.model.timing import Timing

TIMING = Timing.parse("12x5,6x10,4x30,6x60,5x120,8x300")
SECONDS = np.arange(0, 3600.1, 0.25)

TISSUES = {
    "1tcm": [
        {"K1": 0.3, "k2": 0.1, "vB": 0.05, "delay": 4.3},
        {"K1": 2.2, "k2": 2.4, "vB": 0.15, "delay": -6.5},
        {"K1": 0.03, "k2": 0.04, "vB": 0.01, "delay": 31},
    ],
    "2tcm-irreversible": [
        {"K1": 0.12, "k2": 0.2, "k3": 0.07, "vB": 0.05, "delay": 7.4},
        {"K1": 0.7, "k2": 1.3, "k3": 0.02, "vB": 0.3, "delay": -3.2},
        {"K1": 0.03, "k2": 0.2, "k3": 0.02, "vB": 0.01, "delay": 22},
    ],
    "2tcm": [
        {"K1": 0.2, "k2": 0.3, "k3": 0.12, "k4": 0.15, "vB": 0.04, "delay": 2.6},
        {"K1": 1.4, "k2": 0.7, "k3": 0.15, "k4": 0.03, "vB": 0.2, "delay": -8},
        {"K1": 0.12, "k2": 0.15, "k3": 0.06, "k4": 0.03, "vB": 0.05, "delay": 12},
    ],
}


def feng(seconds):
    """Feng's FDG input, arriving after 20 s."""
    t = np.maximum(seconds - 20, 0) / 60
    return (851.1 * t - 42.7) * np.exp(-4.134 * t) + 21.9 * np.exp(-0.119 * t) + 20.8 * np.exp(-0.0104 * t)


_SAMPLED = np.concatenate([np.arange(300.0), np.arange(300, 3601, 30)])
BLOOD = Blood(_SAMPLED, feng(_SAMPLED))


def frame_means(curve, timing=TIMING):
    """Of a function of seconds."""
    grids = np.linspace(timing.start, timing.end, 401)
    return np.trapezoid(curve(grids), grids, axis=0) / timing.duration


@cache
def _solution(K1, k2, k3=0, k4=0, vB=0, delay=0, ka=0, fa=1, plasma=feng, blood=feng):
    def change(state, second):
        free, bound, portal = state
        arterial = plasma(second - delay)
        uptake = K1 * (fa * arterial + (1 - fa) * portal)
        return np.array([uptake - (k2 + k3) * free + k4 * bound, k3 * free - k4 * bound, ka * (arterial - portal)]) / 60

    free, bound, portal = odeint(change, [0, 0, 0], SECONDS, hmax=10, rtol=1e-7).T
    return (1 - vB) * (free + bound) + vB * (fa * blood(SECONDS - delay) + (1 - fa) * portal)


def solved(timing=TIMING, **parameters):
    """The frame means of a two-tissue model's solution."""
    return frame_means(lambda seconds: np.interp(seconds, SECONDS, _solution(**parameters)), timing)


def volume(truth):
    """The name and value of a tissue's macroparameter."""
    if "k3" in truth and "k4" not in truth:
        return "Ki", truth["K1"] * truth["k3"] / (truth["k2"] + truth["k3"])
    return "VT", truth["K1"] / truth["k2"] * (1 + truth.get("k3", 0) / truth.get("k4", 1))


def curves_of(*columns, names=None):
    labels = tuple(range(1, len(columns) + 1))
    names = names or tuple(f"region_{label}" for label in labels)
    return Curves(np.column_stack(columns), labels, names, np.ones(len(labels)), TIMING)
