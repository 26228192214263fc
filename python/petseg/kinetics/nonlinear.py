"""Compartment models for one curve, by bounded least squares from the best basis functions."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg.kinetics import compartments
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.compartments import BOUNDS
from petseg.kinetics.fits import Estimate
from petseg.kinetics.inputs import Input

__all__ = ["Solution", "solve"]

_TYPICAL = {"delay": 10.0, "k3": 0.02, "k4": 0.02}
"""The size of a change that matters, where it is not 0.1."""


class Solution(NamedTuple):
    estimate: Estimate
    predicted: Doubles
    aic: float


def solve(
    start: Mapping[str, float], fixed: Mapping[str, float], feed: Input, frames: Frames, curve: Doubles
) -> Solution:
    """Minimise the weighted sum of squared residuals over the parameters of `start` that are not `fixed`."""
    from scipy.optimize import least_squares

    names = [name for name in start if name not in fixed]
    lowest, highest = np.array([BOUNDS[name] for name in names]).T
    typical = np.array([_TYPICAL.get(name, 0.1) for name in names])
    steps = 1e-5 * typical
    scales = np.sqrt(frames.weights / (frames.weights @ curve**2))

    def values_of(rows: Doubles) -> dict[str, Doubles]:
        constant = {name: np.full(len(rows), value) for name, value in fixed.items()}
        return constant | dict(zip(names, rows.T, strict=True))

    def nudged(point: Sequence[float]) -> Doubles:
        """The point, and below it the point with each parameter raised a little."""
        return np.vstack([point, point + np.diag(steps)])

    # One call of the core gives both the curve and its derivatives, for which SciPy asks in turn.
    @lru_cache(maxsize=2)
    def curves_around(*point: float) -> Doubles:
        return compartments.predict(values_of(nudged(point)), feed, frames)

    def jacobian(point: Doubles) -> Doubles:
        curves = curves_around(*point) * scales
        return (curves[1:] - curves[0]).T / steps

    def residuals(point: Doubles) -> Doubles:
        return (curves_around(*point)[0] - curve) * scales

    first = np.clip([start[name] for name in names], lowest, highest)
    found = least_squares(
        residuals, first, jacobian, (lowest, highest), x_scale=typical, ftol=1e-5, gtol=1e-10, max_nfev=60
    )
    # The method stays strictly inside the bounds, and only comes close to one that it runs into.
    at_lowest, at_highest = found.x - lowest < 1e-3 * typical, highest - found.x < 1e-3 * np.maximum(typical, highest)
    point = np.where(at_lowest, lowest, np.where(at_highest, highest, found.x))
    is_free = ~(at_lowest | at_highest)

    around = values_of(nudged(point.tolist()))
    around |= compartments.derived(around)
    residual = residuals(point)
    spread = _spread(jacobian(point)[:, is_free], residual)
    bound = tuple(name for name, free in zip(names, is_free, strict=True) if not free)
    values, errors = {}, {}
    for name, column in around.items():
        if np.isfinite(column[0]):
            values[name] = float(column[0])
            gradient = ((column[1:] - column[0]) / steps)[is_free]
            if name not in (*fixed, *bound) and gradient.any() and np.isfinite(gradient).all():
                errors[name] = float(np.linalg.norm(gradient @ spread))
    criterion = compartments.aic(residual @ residual, 1, len(curve), len(names))
    return Solution(Estimate(values, errors, bound), curves_around(*point)[0], float(criterion))


def _spread(jacobian: Doubles, residuals: Doubles) -> Doubles:
    """A matrix S whose S Sᵀ is the parameters' covariance.

    It is the sandwich estimate HC3, which takes each frame's variance from its own residual and so does not rely on
    the weights being right. A parameter that the curve does not settle gets a huge error.
    """
    lengths = np.maximum(np.linalg.norm(jacobian, axis=0), 1e-12)
    left, singular, right = np.linalg.svd(jacobian / lengths, full_matrices=False)
    leverage = np.minimum((left**2).sum(axis=1), 0.9)
    inverse = (right.T / np.maximum(singular, 1e-7)) @ left.T
    return inverse / lengths[:, None] * (np.abs(residuals) / (1 - leverage))
