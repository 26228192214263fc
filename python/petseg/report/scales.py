"""The scale and ticks of a chart's axis."""

import numpy as np

from petseg._base.arrays import Doubles

__all__ = ["Scale"]


class Scale:
    """From 0, or from the lowest value if that is negative, to a little above the highest."""

    def __init__(self, values: Doubles, *, is_root: bool) -> None:
        self.is_root = is_root
        self.lowest = 0.0 if is_root else min(float(values.min()), 0.0)
        self.highest = max(1.06 * float(values.max()), self.lowest + 1e-12)

    def share(self, values: Doubles) -> Doubles:
        shares = np.clip((values - self.lowest) / (self.highest - self.lowest), -10, 10)
        return np.sqrt(np.maximum(shares, 0)) if self.is_root else shares

    def ticks(self) -> list[tuple[float, float]]:
        """Round values, each after its share of the axis."""
        span = self.highest - self.lowest
        steps = 10 ** np.floor(np.log10(span / 5)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax(span / steps <= 5)]
        values = step * np.arange(np.ceil(self.lowest / step), self.highest // step + 1)
        if self.is_root:
            values = np.insert(values, 1, step / 5)
        return list(zip(self.share(values).tolist(), (values + 0.0).tolist(), strict=True))
