"""The compartment models: their parameters, bounds and curves.

Each is a sum of whole blood and at most two exponentials convolved with plasma, averaged over each frame:

    C = vB Cb(t - delay) + (1 - vB) (a1 exp(-r1 t) + a2 exp(-r2 t)) ⊗ Cp(t - delay)

The one-tissue and the irreversible model are the two-tissue model with k3 = 0 and k4 = 0. The simplified reference
tissue model (SRTM) has the same form, with the reference region for both blood and plasma.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from petseg._base.arrays import Doubles
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.inputs import Input

__all__ = ["BOUNDS", "PARAMETERS", "Spectrum", "Values", "aic", "derived", "predict", "rate_constants"]

Values = Mapping[str, Doubles]
"""Each parameter's value in several curves."""

PARAMETERS = {
    "1tcm": ("K1", "k2", "vB", "delay"),
    "2tcm-irreversible": ("K1", "k2", "k3", "vB", "delay"),
    "2tcm": ("K1", "k2", "k3", "k4", "vB", "delay"),
    "srtm": ("R1", "k2", "BPnd"),
}

BOUNDS = {
    "K1": (0.0, 10.0), "k2": (0.0, 20.0), "k3": (0.0, 5.0), "k4": (0.0, 2.0), "vB": (0.0, 0.95), "delay": (-30.0, 60.0),
    "ka": (0.2, 10.0), "fa": (0.0, 1.0), "vRV": (0.0, 0.6), "R1": (0.0, 20.0), "BPnd": (-0.95, 50.0),
}  # fmt: skip
"""Wide enough for kidney, liver and lung. Rates are per minute, and the delay is in seconds."""

_PRECISION = 1e-3
"""No curve is known better than this share of its size, so a closer fit does not justify a larger model."""


class Spectrum(NamedTuple):
    """The amounts of blood and of the two exponentials in several curves, and the exponentials' rates."""

    blood: Doubles
    slow: Doubles
    fast: Doubles
    slow_rate: Doubles
    fast_rate: Doubles


def spectrum(values: Values) -> Spectrum:
    k2 = values["k2"]
    none = np.zeros_like(k2)
    if "R1" in values:
        apparent = k2 / (1 + values["BPnd"])
        return Spectrum(values["R1"], none, k2 - values["R1"] * apparent, none, apparent)
    k3, k4 = values.get("k3", none), values.get("k4", none)
    total = k2 + k3 + k4
    apart = np.sqrt(np.maximum(total**2 - 4 * k2 * k4, 1e-18))
    slow_rate = (total - apart) / 2
    uptake = np.maximum(1 - values["vB"] - values.get("vRV", 0), 0.01) * values["K1"]
    slow = uptake * (k3 + k4 - slow_rate) / apart
    return Spectrum(values["vB"], slow, uptake - slow, slow_rate, slow_rate + apart)


def rate_constants(model: str, found: Spectrum) -> dict[str, Doubles]:
    """The inverse of `spectrum`, within the bounds. A curve without uptake has rates of 0."""
    if model == "srtm":
        k2 = found.fast + found.blood * found.fast_rate
        values = {"R1": found.blood, "k2": k2, "BPnd": _over(k2, found.fast_rate) - 1}
    else:
        uptake = found.slow + found.fast
        k2 = _over(found.slow * found.slow_rate + found.fast * found.fast_rate, uptake)
        k4 = _over(found.slow_rate * found.fast_rate, k2)
        k3 = (found.slow_rate + found.fast_rate - k2 - k4) * (found.slow > 0)
        blood = np.minimum(found.blood, BOUNDS["vB"][1])
        values = {"K1": uptake / (1 - blood), "k2": k2, "k3": k3, "k4": k4 * (found.slow > 0), "vB": blood}
    return {name: np.clip(value, *BOUNDS[name]) for name, value in values.items() if name in PARAMETERS[model]}


def derived(values: Values) -> dict[str, Doubles]:
    """The macroparameters that apply: Ki = K1 k3 / (k2 + k3), VT = K1 / k2 (1 + k3 / k4), and DVR = BPnd + 1."""
    if "R1" in values:
        return {"DVR": values["BPnd"] + 1}
    uptake, k2 = values["K1"], values["k2"]
    with np.errstate(divide="ignore", invalid="ignore"):
        volume = np.where(uptake > 0, uptake / k2, 0)
        if "k3" not in values:
            return {"VT": volume}
        k3 = values["k3"]
        influx = {"Ki": np.where(k2 > 0, uptake * k3 / (k2 + k3), uptake)}
        if "k4" not in values:
            return influx
        return influx | {"VT": volume * (1 + np.where(k3 > 0, k3 / values["k4"], 0))}


def predict(values: Values, feed: Input, frames: Frames) -> Doubles:
    """The model's frame means, shape (curves, frames).

    With `ka` and `fa` among the values, the input is dual. With `vRV`, that share is the right ventricle's blood.
    """
    parts = spectrum(values)
    delays = values.get("delay", np.zeros_like(parts.blood))[:, None] / 60
    portal = (values["ka"], values["fa"]) if "ka" in values else None
    functions = feed.basis(np.column_stack([parts.slow_rate, parts.fast_rate]), delays, frames, portal)[:, :, 0]
    curves = np.einsum("ac,caf->cf", [parts.blood, parts.slow, parts.fast], functions)
    return curves + np.outer(values["vRV"], feed.beside.means(frames)) if feed.beside and "vRV" in values else curves


def aic(residual_squares: ArrayLike, total_squares: ArrayLike, frames: int, parameters: int) -> Doubles:
    """Akaike's criterion for small samples: n ln(SS / n) + 2m + 2m (m + 1) / (n - m - 1), m = parameters + 1."""
    m = parameters + 1
    squares = np.add(residual_squares, _PRECISION**2 * np.asarray(total_squares), dtype=np.float64) + 1e-30
    return frames * np.log(squares / frames) + 2 * m + 2 * m * (m + 1) / max(frames - m - 1, 0.5)


def _over(numerator: Doubles, denominator: Doubles) -> Doubles:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
