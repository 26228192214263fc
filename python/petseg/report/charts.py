"""Curves made ready for drawing."""

from typing import NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg.model.curves import Curves

_MOST_POINTS = 120
_PAGE_POINTS = 60_000


class Axis(NamedTuple):
    """Where each frame is drawn, and the title that says so."""

    values: Doubles
    title: str


def time_axis(curves: Curves, *, minutes: bool | None = None) -> Axis:
    """Mid-frame times, by default in minutes from five of them; frame numbers where there are no times."""
    if curves.timing is None:
        return Axis(np.arange(1.0, len(curves.values) + 1), "Frame")
    if curves.timing.end[-1] >= 300 if minutes is None else minutes:
        return Axis(curves.timing.middle / 60, "Time (min)")
    return Axis(curves.timing.middle, "Time (s)")


def activity_title(units: str | None) -> str:
    return f"Activity ({units})" if units else "Activity"


def thinned(values: Doubles, curves: int) -> Doubles:
    """Successive frames averaged, where there are more than a page of that many `curves` has room for."""
    most = int(np.clip(_PAGE_POINTS // max(curves, 1), _MOST_POINTS // 2, _MOST_POINTS))
    starts = np.arange(0, len(values), -(-len(values) // most))
    return (np.add.reduceat(values, starts).T / np.diff(starts, append=len(values))).T


def plain(values: Doubles) -> list[float | None]:
    """For JSON, to four digits."""
    return [float(f"{value:.4g}") if value - value == 0 else None for value in values.tolist()]


def sparklines(times: Doubles, curves: list[Doubles]) -> list[str]:
    """An SVG path for each curve, on one scale from zero in a box of 300 by 100. A gap lifts the pen."""
    known = np.nan_to_num(curves, posinf=0, neginf=0)
    low, high = min(known.min(), 0), max(known.max(), 0)
    across = np.rint(300 * (times - times[0]) / (np.ptp(times) or 1)).astype(int).tolist()
    paths = []
    for curve, down in zip(curves, np.rint(100 * (high - known) / (high - low or 1)).astype(int).tolist(), strict=True):
        drawn = np.isfinite(curve).tolist()
        points = zip(across, down, drawn, [False, *drawn], strict=False)
        paths.append("".join(f"{'L' if joined else 'M'}{x} {y}" for x, y, here, joined in points if here))
    return paths
