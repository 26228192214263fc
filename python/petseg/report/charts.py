"""Curves made ready for drawing."""

from typing import NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg._base.units import SUV_UNITS
from petseg.model.curves import Curves

_MOST_POINTS = 120
_PAGE_POINTS = 60_000


class Axis(NamedTuple):
    """Where each frame is drawn, and the title that says so."""

    values: Doubles
    title: str


def time_axis(curves: Curves) -> Axis:
    """Mid-frame times, in minutes if the scan ends at 5 min or later and else in seconds. Failing those, frames."""
    if curves.timing is None:
        return Axis(np.arange(1.0, len(curves.values) + 1), "Frame")
    if curves.timing.end[-1] >= 300:
        return Axis(curves.timing.middle / 60, "Time (min)")
    return Axis(curves.timing.middle, "Time (s)")


def activity_title(units: str | None) -> str:
    return f"SUV ({units})" if units == SUV_UNITS else f"Activity ({units})" if units else "Activity"


def thinned(values: Doubles, curves: int) -> Doubles:
    """Successive frames averaged, where there are more than a page of that many `curves` has room for."""
    most = int(np.clip(_PAGE_POINTS // max(curves, 1), _MOST_POINTS // 2, _MOST_POINTS))
    starts = np.arange(0, len(values), -(-len(values) // most))
    return (np.add.reduceat(values, starts).T / np.diff(starts, append=len(values))).T


def plain(values: Doubles) -> list[float | None]:
    """For JSON, to four digits."""
    return [float(f"{value:.4g}") if value - value == 0 else None for value in values.tolist()]
