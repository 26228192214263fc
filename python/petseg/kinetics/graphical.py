"""Graphical analysis: straight lines through the late frames.

    Patlak           C / Cp = Ki ∫Cp / Cp + V
    Logan            ∫C / C = VT ∫Cp / C + b
    MA1              C = -(VT / b) ∫Cp + (1 / b) ∫C
    reference Logan  ∫C / C = DVR (∫Cr + Cr / k2') / C + b

Cp, Cr and their integrals are frame means, like C. Every integral starts at the injection.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from petseg import _core
from petseg._base.arrays import Doubles, Floats
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.fits import Estimate, Line
from petseg.kinetics.inputs import Input
from petseg.kinetics.options import Options

__all__ = ["FEWEST_FRAMES", "Plot"]

FEWEST_FRAMES = 2


@dataclass(frozen=True, eq=False)
class Plot:
    """What the curves with one input and the same frames share.

    Attributes:
        options: With `t_star` set.
        frames: The curves'.
        input: The mean of plasma or the reference region in each frame.
        area: The mean of its integral, with the reference's term in k2'.
        blood: What the vessels add to each frame.
        first: The first frame of the line.
    """

    options: Options
    frames: Frames
    input: Doubles
    area: Doubles
    blood: Doubles
    first: int

    @classmethod
    def of(cls, feed: Input, frames: Frames, options: Options) -> "Plot":
        delay = (options.delay or 0) / 60
        level, area = feed.plasma.means(frames, delay), feed.plasma.areas(frames, delay)
        if options.reference_k2:
            area += level / options.reference_k2
        blood = (options.blood_volume or 0) * feed.blood.means(frames, delay)
        return cls(options, frames, level, area, blood, int(np.searchsorted(frames.middle, options.t_star or 0)))

    def tissue(self, curves: Doubles | Floats) -> Doubles:
        """Curves, with frames along their last axis, without the blood that they are known to hold."""
        return (curves - self.blood) / (1 - (self.options.blood_volume or 0))

    def fit(self, curve: Doubles) -> tuple[Estimate, Line] | None:
        """One curve's parameters by ordinary least squares, and its plot. None if no line can be drawn."""
        model, tissue = self.options.model, self.tissue(curve)
        before, own = self._integration_weights()
        integral = np.cumsum(own * tissue + before * np.roll(tissue, 1))
        divisor, numerator = (self.input, tissue) if model == "patlak" else (tissue, integral)
        shown = divisor > 0
        x, y = (np.divide(top, divisor, out=np.full_like(top, np.nan), where=shown) for top in (self.area, numerator))
        used = (np.arange(len(curve)) >= self.first) & (shown | (model == "ma1"))
        if (used & shown).sum() < FEWEST_FRAMES:
            return None
        if model == "ma1":
            (a, b), covariance = _regress(np.column_stack([self.area, integral])[used], tissue[used])
            if abs(b) < 1e-12:
                return None
            slope, intercept = -a / b, 1 / b
            derivatives = np.array([[-1 / b, a / b**2], [0, -1 / b**2]])
            covariance = derivatives @ covariance @ derivatives.T
        else:
            (slope, intercept), covariance = _regress(np.column_stack([x, np.ones_like(x)])[used], y[used])
        slope_error, intercept_error = np.sqrt(np.abs(covariance.diagonal()))
        values = {name: float(value) for name, value in self._named(slope, intercept).items()}
        errors = dict.fromkeys(values, float(slope_error)) | {"intercept": float(intercept_error)}
        errors = {name: error for name, error in errors.items() if np.isfinite(error)}
        line = Line(x, y, used, float(slope), float(intercept))
        return Estimate(values | self.options.fixed, errors), line

    def fit_many(self, curves: Floats) -> dict[str, Floats]:
        """`fit` without errors for curves of shape (frames, curves). Where no line fits, values are NaN."""
        if self.options.model == "patlak":
            weights, offsets = self.patlak_weights()
            lines = np.empty((2, curves.shape[1]), np.float32)
            _core.project(np.ascontiguousarray(curves), np.zeros(len(curves), np.float32), weights, lines)
            return self._named(*(lines + offsets[:, None]))
        if self.options.blood_volume:
            curves = self.tissue(curves.T).T.astype(np.float32)
        is_ma1 = self.options.model == "ma1"
        before, own = self._integration_weights()
        a, b = _core.fit_graphical(curves, self.area.tolist(), (before.tolist(), own.tolist()), self.first, is_ma1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return self._named(-a / b, 1 / b) if is_ma1 else self._named(a, b)

    def patlak_weights(self) -> tuple[Floats, Floats]:
        """Patlak's slope and intercept are `weights @ curve + offsets`. They are NaN if too few frames are usable."""
        used = (np.arange(len(self.input)) >= self.first) & (self.input > 0)
        weights = np.zeros((2, len(used)))
        if used.sum() < FEWEST_FRAMES:
            return weights.astype(np.float32), np.full(2, np.nan, np.float32)
        design = np.column_stack([self.area[used] / self.input[used], np.ones(used.sum())])
        weights[:, used] = np.linalg.pinv(design) / self.input[used]
        offsets = weights @ self.tissue(np.zeros(len(used)))
        return (weights / (1 - (self.options.blood_volume or 0))).astype(np.float32), offsets.astype(np.float32)

    def _integration_weights(self) -> tuple[Doubles, Doubles]:
        """How much the frame before and the frame itself add to a curve's integral, from middle to middle.

        Frames count with their value times their duration. Gaps are crossed in a straight line, the first from 0.
        """
        start, end = self.frames.edges.T
        half, middle = self.frames.duration / 2, self.frames.middle
        gap = start - np.append(min(start[0], 0), end[:-1])
        earlier_half, earlier_middle = np.append(0, half[:-1]), np.append(min(start[0], 0), middle[:-1])
        own_share = (start - gap / 2 - earlier_middle) / (middle - earlier_middle)
        before = earlier_half + gap * (1 - own_share)
        before[0] = 0
        return before, half + gap * own_share

    def _named(self, slope: Any, intercept: Any) -> dict[str, Any]:
        if self.options.model == "reference-logan":
            return {"DVR": slope, "BPnd": slope - 1, "intercept": intercept}
        return {"Ki" if self.options.model == "patlak" else "VT": slope, "intercept": intercept}


def _regress(design: Doubles, response: Doubles) -> tuple[Doubles, Doubles]:
    """The coefficients of ordinary least squares, and their covariance, which is NaN without a spare frame."""
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ response
    residuals = response - design @ coefficients
    spare = len(response) - design.shape[1]
    return coefficients, inverse @ inverse.T * (residuals @ residuals / spare if spare else np.nan)
