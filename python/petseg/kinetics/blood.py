"""Blood curves, from samples or from the image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from petseg._base.arrays import Doubles
from petseg._base.units import becquerels_per_ml, tidy_units
from petseg._core import PetsegError
from petseg.model.timing import Timing

__all__ = ["ACTIVITIES", "Blood", "by_time", "joined"]

ACTIVITIES = ("whole_blood", "plasma", "right_ventricle")
_CURVES = (*ACTIVITIES, "parent_fraction", "plasma_ratio")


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
        units: Such as "Bq/mL". Samples need them, unless the curves to be fitted state none either.
        time_zero: The time of day, "hh:mm:ss", that `times` count from. None: the scan's.
        decay_corrected: None: like the scan.
        decay_time: The time that decay is corrected to, on the clock of `times`. None: the scan's.
        source: Where it came from, for messages and sidecars: a file's name, or "the image".
        plasma_ratio: Plasma over whole blood, for where `plasma` is not given.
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
    plasma_ratio: Doubles | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", np.array(self.times, np.float64, ndmin=1))
        if self.times.ndim != 1 or not np.isfinite(self.times).all():
            raise PetsegError(f"Each sample of {self.source} needs a time. Give one list of seconds.")
        if (backwards := np.flatnonzero(np.diff(self.times) <= 0)).size:
            earlier, later = self.times[backwards[0] : backwards[0] + 2]
            raise PetsegError(f"In {self.source}, {later:g} s follows {earlier:g} s. Put the samples in order of time.")
        for name in (*_CURVES, "durations"):
            object.__setattr__(self, name, self._column(name))
        if not self.curves:
            raise PetsegError(f"There is no value in {self.source}. Give whole blood or plasma for some times.")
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

    @property
    def has_activity(self) -> bool:
        """Whether it is an input function, and not only fractions that correct one."""
        return self.whole_blood is not None or self.plasma is not None

    def scaled(self, factor: float | Doubles) -> "Blood":
        """With every activity multiplied by one factor, or by one for each time."""
        activities = {name: values * factor for name, values in self.curves.items() if name in ACTIVITIES}
        return replace(self, **activities)  # type: ignore[arg-type]

    def in_units(self, units: str | None, of: str = "the scan") -> "Blood":
        """In the `units` that `of` has. Where either has none stated, the values stay as they are."""
        own, units = tidy_units(self.units), tidy_units(units)
        if own is None or units is None or own.lower() == units.lower() or not self.has_activity:
            return self
        own_size, size = becquerels_per_ml(own), becquerels_per_ml(units)
        if own_size is None or size is None:
            raise PetsegError(
                f"The units do not agree: {self.source} is in {own} and {of} in {units}, and one cannot be "
                "converted to the other. Give both in the same units, such as Bq/mL."
            )
        return replace(self.scaled(own_size / size), units=units)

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


def joined(parts: Sequence[Blood]) -> Blood:
    """Several recordings as one, such as an autosampler's and the manual samples. Samples at one time are averaged."""
    if len(parts) == 1:
        return parts[0]
    active = [part for part in parts if part.has_activity] or parts
    first = active[0]
    for other in active[1:]:
        for fact, words in (("time_zero", "time zero"), ("decay_corrected", "decay"), ("decay_time", "decay")):
            if len({getattr(first, fact), getattr(other, fact)} - {None}) > 1:
                raise PetsegError(f"The {words} of {first.source} and {other.source} does not agree. Correct one.")
        if (first.units is None) != (other.units is None):
            raise PetsegError(f"Only one of {first.source} and {other.source} states its units. State them in both.")
    parts = [part.in_units(first.units, first.source) for part in parts]
    times = np.concatenate([part.times for part in parts])
    columns = {
        name: np.concatenate(
            [np.full(len(part.times), np.nan) if (own := getattr(part, name)) is None else own for part in parts]
        )
        for name in (*_CURVES, "durations")
    }
    times, columns = by_time(times, columns)
    return replace(first, times=times, source=" and ".join(part.source for part in parts), **columns)  # type: ignore[arg-type]


def by_time(times: Doubles, columns: dict[str, Doubles]) -> tuple[Doubles, dict[str, Doubles]]:
    """The distinct times in order, and each column's mean at each. It is NaN where a column has no value."""
    distinct, place = np.unique(times, return_inverse=True)
    with np.errstate(invalid="ignore"):
        means = {
            name: np.bincount(place, np.nan_to_num(values)) / np.bincount(place, np.isfinite(values))
            for name, values in columns.items()
        }
    return distinct, means
