"""Input functions as continuous curves, and the frame means of what they give in tissue. Times are minutes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petseg import _core
from petseg._base.arrays import Doubles
from petseg.kinetics.acquisition import Frames

__all__ = ["Curve", "Input"]

_PIECES = 8
"""The straight pieces that stand for a smooth curve between two samples, or within a frame."""
_SHORTEST_PIECE = 0.5 / 60
"""Dense samples need no points between them."""
_BLOOD, _PLASMA = range(2)


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight between its knots, 0 before the first, and constant after the last."""

    knots: Doubles
    values: Doubles

    @classmethod
    def through(cls, times: Doubles, values: Doubles, durations: Doubles) -> "Curve":
        """A smooth curve through samples, which rises from 0 at the injection. NaN is left out.

        It is the monotone cubic (PCHIP) through the samples. A sample with a duration is the mean over a frame, and
        within that frame the curve is the parabola that keeps its area.
        """
        from scipy.interpolate import PchipInterpolator

        known = np.isfinite(values)
        times, values, durations = times[known], values[known], durations[known]
        starts, ends = times - durations / 2, times + durations / 2
        if times[0] > 0:
            times, starts, ends = (np.insert(column, 0, min(starts[0], 0)) for column in (times, starts, ends))
            values = np.insert(values, 0, 0)
        knots = _knots(starts, ends)
        if len(times) == 1:
            return cls(knots, np.full_like(knots, values[0]))
        smooth = PchipInterpolator(times, values)(np.clip(knots, times[0], times[-1]))
        if ends[-1] > starts[-1]:
            # The last frame keeps the slope that leads to it.
            slope = (values[-1] - values[-2]) / (times[-1] - times[-2])
            smooth += slope * np.maximum(knots - times[-1], 0)
        spans = zip(np.searchsorted(knots, starts - 1e-7), np.searchsorted(knots, ends + 1e-7), values, strict=True)
        frames = [(slice(first, stop), mean) for first, stop, mean in spans if stop - first > 2]
        for inside, mean in frames:
            # With edges above three times its mean, a frame's parabola would dip below zero.
            smooth[inside] = np.clip(smooth[inside], min(3 * mean, 0), max(3 * mean, 0))
        for inside, mean in frames:
            share = (knots[inside] - knots[inside][0]) / np.ptp(knots[inside])
            first, last = smooth[inside][[0, -1]]
            arch = share * (1 - share)
            smooth[inside] = (
                first + (last - first) * share + arch * (mean - (first + last) / 2) / np.trapezoid(arch, share)
            )
        return cls(knots, smooth)

    @classmethod
    def of_frames(cls, frames: Frames, values: Doubles) -> "Curve":
        return cls.through(frames.middle, values, frames.duration)

    def __call__(self, times: Doubles) -> Doubles:
        return np.interp(times, self.knots, self.values, left=0)

    def means(self, frames: Frames, delay: float = 0) -> Doubles:
        """Its mean over each frame."""
        return self._response(np.inf, frames, delay)

    def areas(self, frames: Frames, delay: float = 0) -> Doubles:
        """The mean of its integral over each frame."""
        return self._response(0, frames, delay)

    def _response(self, rate: float, frames: Frames, delay: float) -> Doubles:
        return _core.responses(self.knots, [self.values], [(0, rate)], np.full((1, 1), float(delay)), frames.edges)[
            0, 0
        ]


def _knots(starts: Doubles, ends: Doubles) -> Doubles:
    edges = np.unique(np.concatenate([starts, ends]).round(8))
    counts = np.clip(np.diff(edges) // _SHORTEST_PIECE, 1, _PIECES).astype(int)
    # A frame needs points inside it, however short it is.
    counts[np.isin(edges[:-1], starts[ends > starts].round(8))] = _PIECES
    places = np.concatenate([[0], np.cumsum(counts)])
    return np.interp(np.arange(places[-1] + 1), places, edges)


@dataclass(frozen=True, eq=False)
class Input:
    """What feeds a tissue.

    Attributes:
        plasma: Unchanged tracer in plasma, or the reference region.
        blood: Whole blood, which fills the tissue's vessels; or the reference region again. It has the same knots.
        name: What it is, in a table of fits.
        beside: The right ventricle's blood, where it spills into the tissue.
    """

    plasma: Curve
    blood: Curve
    name: str
    beside: Curve | None = None

    def basis(
        self, rates: Doubles, delays: Doubles, frames: Frames, portal: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Doubles:
        """The frame means of whole blood and of each exp(-rate t) ⊗ plasma, shape (rows, 1 + rates, delays, frames).

        Args:
            rates, delays: Each row has its own.
            frames: To average over.
            portal: The liver's ka and fa, one of each or one for each row. Blood and plasma then become the dual
                input fa C + (1 - fa) ka exp(-ka t) ⊗ C.
        """
        rows, count = rates.shape
        # An infinite rate gives the curve itself.
        columns, curves = [np.full(rows, np.inf), rates], [_BLOOD] + [_PLASMA] * count
        if portal:
            ka, fa = (np.broadcast_to(value, rows)[:, None] for value in portal)
            # Below, two exponentials convolve to their difference over that of their rates, which must not be 0.
            ka = np.where((np.abs(ka - rates) < 1e-6).any(axis=1, keepdims=True), ka + 3e-6, ka)
            columns, curves = [*columns, ka, ka], [*curves, _BLOOD, _PLASMA]
        terms = list(zip(curves * rows, np.column_stack(columns).ravel().tolist(), strict=True))
        values, each_delay = [self.blood.values, self.plasma.values], np.repeat(delays, len(curves), axis=0)
        means = _core.responses(self.blood.knots, values, terms, each_delay, frames.edges)
        means = means.reshape(rows, len(curves), *means.shape[1:])
        if not portal:
            return means
        arterial, portal_blood, portal_plasma = np.split(means, [-2, -1], axis=1)
        portal_tissue = (arterial[:, 1:] - portal_plasma) / (ka - rates)[..., None, None]
        through_gut = np.concatenate([portal_blood, portal_tissue], axis=1) * ka[..., None, None]
        return through_gut + fa[..., None, None] * (arterial - through_gut)
