"""Blood curves, from samples or from the image."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.model.timing import Timing

__all__ = ["Blood"]

_CURVES = ("whole_blood", "plasma", "parent_fraction", "right_ventricle")


@dataclass(frozen=True, eq=False)
class Blood:
    """Arterial blood over time. Each curve has a value for each of `times`, NaN where it was not measured.

    Attributes:
        times: Rising seconds on the scan's clock, as in BIDS: from its TimeZero, which need not be the injection.
        whole_blood: None if only plasma was measured.
        plasma: All activity in plasma, before `parent_fraction`. None: it is taken to equal whole blood.
        parent_fraction: The share of plasma activity that is unchanged tracer, 0 to 1. None: all of it.
        right_ventricle: Whole blood on its way to the lungs.
        durations: The seconds, centred on `times`, that each value is the mean of. None for instant samples.
        units: Such as "Bq/mL". None: those of the curves to be fitted.
        time_zero: The time of day, "hh:mm:ss", that `times` count from. None: the scan's.
        decay_corrected: None: like the scan.
        decay_time: The time that decay is corrected to, on the clock of `times`. None: the scan's.
        source: Where it came from, for messages and sidecars: a file's name, or "the image".
    """

    times: Doubles
    whole_blood: Doubles | None = None
    plasma: Doubles | None = None
    parent_fraction: Doubles | None = None
    right_ventricle: Doubles | None = None
    durations: Doubles | None = field(default=None, repr=False)
    units: str | None = None
    time_zero: str | None = None
    decay_corrected: bool | None = None
    decay_time: float | None = None
    source: str = "the blood curve"

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", np.array(self.times, np.float64, ndmin=1))
        if self.times.ndim != 1 or not np.isfinite(self.times).all():
            raise PetsegError(f"Each sample of {self.source} needs a time. Give one list of seconds.")
        if (backwards := np.flatnonzero(np.diff(self.times) <= 0)).size:
            earlier, later = self.times[backwards[0] : backwards[0] + 2]
            raise PetsegError(f"In {self.source}, {later:g} s follows {earlier:g} s. Put the samples in order of time.")
        for name in (*_CURVES, "durations"):
            object.__setattr__(self, name, self._column(name))
        if self.whole_blood is None and self.plasma is None:
            raise PetsegError(f"There is neither whole blood nor plasma in {self.source}. Give at least one.")
        fraction = self.parent_fraction
        # Measured fractions scatter a little around 1 at the start.
        if fraction is not None and not (np.nanmin(fraction) >= 0 and np.nanmax(fraction) <= 1.1):
            raise PetsegError(
                f"The parent fraction in {self.source} runs from {np.nanmin(fraction):g} to {np.nanmax(fraction):g}. "
                "Give it from 0 to 1, not as a percentage."
            )

    @classmethod
    def from_frames(cls, timing: Timing, whole_blood: ArrayLike, **others: object) -> "Blood":
        """Blood from the image, where each value is the mean over a frame. `others` are further attributes."""
        given = {"source": "the image"} | others
        return cls(timing.middle, whole_blood, durations=timing.duration, **given)  # type: ignore[arg-type]

    @property
    def curves(self) -> dict[str, Doubles]:
        """Those that were measured, by the names of their attributes."""
        return {name: values for name in _CURVES if (values := getattr(self, name)) is not None}

    def _column(self, name: str) -> Doubles | None:
        if (given := getattr(self, name)) is None:
            return None
        values = np.array(given, np.float64, ndmin=1)
        if values.shape != self.times.shape:
            raise PetsegError(
                f"There are {len(self.times)} times in {self.source}, but {values.size} values of {name}."
            )
        measured = np.isfinite(values)
        return np.where(measured, values, np.nan) if measured.any() else None
