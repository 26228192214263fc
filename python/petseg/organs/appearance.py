"""What each class looks like in this scan: a few Gaussians over the codes' features."""

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles, Floats
from petseg.organs.parameters import Parameters
from petseg.organs.prior import CLASSES, INDEX

__all__ = ["Appearance", "peaks", "plausibility"]

_MODES = {
    "soft": 3,
    "gut": 3,
    "head": 3,
    "skin": 2,
    "chest": 2,
    "mediastinum": 2,
    "stomach": 2,
    "heart": 2,
    "kidneys": 2,
    "bladder": 2,
}
_OWNERS = np.repeat(np.arange(len(CLASSES)), [_MODES.get(name, 1) for name in CLASSES])
_MEMBERS = np.eye(len(CLASSES))[_OWNERS]


def peaks(logs: Floats, codes: NDArray[np.uint8], count: int) -> Doubles:
    """Each code's log activity in the phase where it stands out most."""
    sums = np.array([np.bincount(codes, phase, count) for phase in logs.T])
    return sums.max(axis=0) / np.maximum(np.bincount(codes, minlength=count), 1)


def plausibility(peak: Doubles, parameters: Parameters) -> Floats:
    """A factor for each code and class, from what holds for any tracer.

    In some phase, the well perfused organs exceed the body's median. Air never comes near it, and no organ is empty.
    """
    relative = np.exp(peak) - parameters.offset
    factors = np.ones((len(peak), len(CLASSES)))
    for name in ("heart", "liver", "spleen", "kidneys"):
        factors[:, INDEX[name]] = np.interp(relative, (0.7, 1.5), (parameters.implausible, 1))
    factors[:, INDEX["air"]] = np.interp(relative, (0.3, 0.8), (1, parameters.implausible))
    for name in ("brain", "lungs", "gut", "spine", "mediastinum", "stomach", "bladder"):
        factors[:, INDEX[name]] = np.interp(relative, (0.02, 0.15), (parameters.implausible, 1))
    return factors.astype(np.float32)


class Appearance:
    """A Gaussian mixture for each class, fitted to the class's expected count of each code.

    Attributes:
        likelihoods: Shape (codes, classes).
    """

    def __init__(self, centres: Doubles, peak: Doubles, cores: Doubles, parameters: Parameters) -> None:
        """Each class's modes start from the quantiles of brightness among `cores`, its count of each code."""
        self._centres, self._plausible = centres, plausibility(peak, parameters)
        self._plausible[:, INDEX["lungs"]] *= parameters.lung_odds
        self._least = parameters.least_spread**2 * np.eye(centres.shape[1])
        self._outlier = 1e-3 / np.prod(np.ptp(centres, axis=0) + 0.1)
        order, cores = np.argsort(peak), cores * self._plausible + 1e-9
        ranks = np.empty_like(cores)
        ranks[order] = (np.cumsum(cores[order], axis=0) - cores[order] / 2) / cores.sum(axis=0)
        modes = np.arange(len(_OWNERS)) - np.searchsorted(_OWNERS, _OWNERS)
        chosen = (ranks * _MEMBERS.sum(axis=0)).astype(int)[:, _OWNERS] == modes
        self._fit(cores[:, _OWNERS] * chosen)

    def update(self, counts: Floats) -> None:
        """The M step."""
        totals = self._modes @ _MEMBERS + self._outlier
        self._fit(self._modes * (counts / totals)[:, _OWNERS])

    def _fit(self, weights: Doubles) -> None:
        weights = weights + 0.1 / len(weights)
        sizes = weights.sum(axis=0)
        offsets = self._centres - (weights.T @ self._centres / sizes[:, None])[:, None]
        covariances = (offsets * (weights / sizes).T[..., None]).transpose(0, 2, 1) @ offsets + self._least
        distances = ((offsets @ np.linalg.inv(covariances)) * offsets).sum(axis=2).T
        heights = sizes / (sizes @ _MEMBERS)[_OWNERS] / np.sqrt(np.linalg.det(2 * np.pi * covariances))
        self._modes = heights * np.exp(-np.minimum(distances, 200) / 2)
        likelihoods = (self._modes @ _MEMBERS + self._outlier) * self._plausible
        self.likelihoods = np.ascontiguousarray(likelihoods / likelihoods.max(axis=1, keepdims=True), np.float32)
