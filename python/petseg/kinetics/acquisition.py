"""A scan's clock and decay correction, and its frames as the models see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles
from petseg._base.units import half_life, mean_activity_delay, number
from petseg._core import PetsegError

__all__ = ["ACTIVITY_PER_SUV", "Acquisition", "Frames"]

ACTIVITY_PER_SUV = "ActivityPerSUV"
"""The key for the Bq/mL that an SUV of 1 stands for, where petseg made the values SUV."""


@dataclass(frozen=True, eq=False)
class Frames:
    """The frames of one curve.

    Attributes:
        edges: Each frame's start and end in minutes after the injection, shape (frames, 2).
        weights: In least squares: the duration times the share of the activity that has not decayed.
        decay_factors: What corrects the values for decay; 1 where the scanner has done so.
    """

    edges: Doubles
    weights: Doubles
    decay_factors: Doubles

    def __len__(self) -> int:
        return len(self.edges)

    def __getitem__(self, chosen: NDArray[np.bool_] | slice) -> "Frames":
        return Frames(self.edges[chosen], self.weights[chosen], self.decay_factors[chosen])

    @property
    def middle(self) -> Doubles:
        return self.edges.mean(axis=1)

    @property
    def duration(self) -> Doubles:
        return self.edges[:, 1] - self.edges[:, 0]

    @property
    def misses_start(self) -> bool:
        """Whether too much of the uptake came before the first frame for it to be made up."""
        return bool(self.edges[0, 0] > max(0.5, 0.035 * self.edges[-1, 1]))


@dataclass(frozen=True)
class Acquisition:
    """What a scan's BIDS keys say of time, decay and SUV. Times are seconds on its clock; None is not stated."""

    injection: float | None = None
    time_zero: str | None = None
    decay_corrected: bool = True
    decay_time: float | None = None
    half_life: float | None = None
    activity_per_suv: float | None = None

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Acquisition":
        """Images count as corrected for decay, as scanners make them, unless the metadata deny it."""
        return cls(
            injection=number(metadata.get("InjectionStart")),
            time_zero=metadata.get("TimeZero"),
            decay_corrected=str(metadata.get("ImageDecayCorrected")).lower() != "false",
            decay_time=number(metadata.get("ImageDecayCorrectionTime")),
            half_life=half_life(metadata),
            activity_per_suv=number(metadata.get(ACTIVITY_PER_SUV)),
        )

    @property
    def decay_reference(self) -> float:
        """The time that the fitted values are corrected to."""
        return self.decay_time if self.decay_corrected and self.decay_time is not None else self.injection or 0.0

    def minutes(self, seconds: Doubles) -> Doubles:
        """Times on the scan's clock as minutes after the injection."""
        return (seconds - (self.injection or 0)) / 60

    def frames(self, start: Doubles, duration: Doubles) -> Frames:
        """From starts and durations in seconds on the scan's clock."""
        moments = start + mean_activity_delay(duration, self.half_life)
        remaining = 0.5 ** ((moments - moments[0]) / self.half_life) if self.half_life else 1.0
        weights = duration * remaining
        factors = (
            np.ones(len(start)) if self.decay_corrected else self.decay_factors(moments, "The scan is not corrected")
        )
        return Frames(self.minutes(np.column_stack([start, start + duration])), weights / weights.max(), factors)

    def decay_factors(self, moments: Doubles, why: str) -> Doubles:
        """What corrects activity at `moments` to `decay_reference`. `why` begins the error if that cannot be done."""
        if self.half_life is None:
            raise PetsegError(
                f"{why} for decay, and the half-life is unknown. Add TracerRadionuclide or RadionuclideHalfLife to "
                "the JSON of the scan or of the curves."
            )
        half_lives = (moments - self.decay_reference) / self.half_life
        if np.abs(half_lives).max() > 40:
            raise PetsegError(f"{why} for decay over more than 40 half-lives. Check the times and the nuclide.")
        return 2**half_lives
