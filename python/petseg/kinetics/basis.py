"""The basis function method: compartment models for many curves at once.

Once its delay and its rates are fixed, a model is linear in at most three amounts, none of them negative. The core
tries a grid of delays and rates, and refines the best point between the entries of a finer table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from petseg import _core
from petseg._base.arrays import Doubles, Floats
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.compartments import BOUNDS, Spectrum, rate_constants
from petseg.kinetics.inputs import Input
from petseg.kinetics.options import Options

__all__ = ["Basis"]

_RATE_RATIO = 1.15
"""Between neighbouring rates of the table. Interpolating between them is then right to 0.1%."""
_FASTEST = 8.0
"""The table's highest rate per minute. In a voxel, a faster tissue cannot be told from delayed blood."""
_SLOWEST = 0.1
"""The table's lowest rate above 0, times the scan's length."""
_SLOWEST_EXCHANGE = 2.0
"""The lowest fast rate of two tissues, times the scan's length. A slower one cannot be told from trapping."""
_FASTEST_BINDING = 1.0
"""The highest slow rate that is tried, per minute."""


class BasisSearch(NamedTuple):
    """The grid that the core tries first: every so many delays, and these columns of the table."""

    delay_step: int
    slow: list[int]
    fast: list[int]
    nonnegative: bool
    steps: int


@dataclass(frozen=True, eq=False)
class Basis:
    """Blood and the convolved exponentials, averaged over the frames.

    Attributes:
        functions: Shape (delays, columns, frames). Column 0 is blood.
        delays: In seconds.
        rates: Each column's, per minute.
        frames: Those of the curves to be fitted.
        blood_volume: Its value, if it is fixed.
    """

    functions: Doubles
    delays: Doubles
    rates: Doubles
    frames: Frames
    blood_volume: float | None

    @classmethod
    def of(cls, feed: Input, frames: Frames, options: Options, portal: tuple[float, float] | None = None) -> "Basis":
        earliest, latest = BOUNDS["delay"]
        is_free = options.needs_blood and options.delay is None
        delays = np.arange(earliest, latest + 1) if is_free else np.array([options.delay or 0.0])
        slowest = _SLOWEST / frames.edges[-1, 1]
        count = max(np.log(_FASTEST / slowest) // np.log(_RATE_RATIO), 2)
        rates = np.concatenate([[0], slowest * _RATE_RATIO ** np.arange(count + 2)])
        functions = feed.basis(rates[None], delays[None] / 60, frames, portal)[0].transpose(1, 0, 2)
        return cls(functions, delays, np.insert(rates, 0, 0), frames, options.blood_volume)

    def fit(self, model: str, curves: Floats) -> tuple[dict[str, Doubles], Doubles]:
        """The parameters of `curves`, shape (frames, curves), and each fit's weighted sum of squared residuals."""
        # The core works in float32, so values are brought near 1 whatever their units.
        size = np.abs(self.functions[:, 0]).max() or 1.0
        functions, scales = self.functions, np.sqrt(self.frames.weights) / size
        if self.blood_volume is not None:
            # One more frame, which only blood explains and which weighs heavily, holds its amount.
            functions = np.pad(functions, ((0, 0), (0, 0), (0, 1)))
            functions[:, 0, -1] = 1
            curves = np.pad(curves, ((0, 1), (0, 0)), constant_values=self.blood_volume)
            scales = np.append(scales, 30 * np.linalg.norm(self.functions[:, 0] * scales, axis=1).max())
        blood, slow, fast, *places, squares = _core.fit_basis(curves, functions, scales.tolist(), self._search(model))
        slow_rate, fast_rate = (np.interp(place, np.arange(len(self.rates)), self.rates) for place in places[1:])
        if self.blood_volume is not None:
            blood = np.full_like(blood, self.blood_volume)
        values = rate_constants(model, Spectrum(blood, slow, fast, slow_rate, fast_rate))
        if model != "srtm":
            values["delay"] = (self.delays[0] + places[0]) * (blood + slow + fast > 0)
        return values, squares * size**2

    def _search(self, model: str) -> BasisSearch:
        trapped, last = 1, len(self.rates) - 1
        exchanging = min(int(np.searchsorted(self.rates, _SLOWEST_EXCHANGE / self.frames.edges[-1, 1])), last)
        binding = min(int(np.searchsorted(self.rates, _FASTEST_BINDING)), last)

        def every(step: int, first: int, final: int) -> list[int]:
            return [*range(first, final, step), final]

        return {
            "1tcm": BasisSearch(3, [], every(3, trapped, last), nonnegative=True, steps=12),
            "2tcm-irreversible": BasisSearch(3, [trapped], every(3, exchanging, last), nonnegative=True, steps=12),
            "2tcm": BasisSearch(3, every(4, trapped, binding), every(3, exchanging, last), nonnegative=True, steps=24),
            "srtm": BasisSearch(1, [], every(1, min(trapped + 12, last), last), nonnegative=False, steps=12),
        }[model]
