"""The contract of a reader: what it finds in a file's headers, before any voxel is read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import nuclide
from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.scan import Subject
from petseg.model.timing import Timing

DAY = 86_400.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Stored:
    """An image on disk. Its reader has checked the limits, and that the file holds what the header promises.

    Attributes:
        grid: Shape and affine.
        n_frames: 1 for a static scan.
        read: Starts a pass over the frames in time order, each a Fortran-ordered array with all scaling applied:
            float32, or the stored integers where there is no scaling. It may be `Selective`.
        costly: Whether a pass takes much longer than reading the same bytes from one plain file.
        timing: Works out the header's timing. It is not called, and so cannot fail, when the user gives the times.
        units: As the header spells them.
        metadata: Facts about the acquisition under their BIDS keys.
        subject, slice_times, doubts: As in Scan.
        calibration: The scanner's calibration factor, which is already in the values; None where there is none.
        only_file: The one image in a folder, whose name and sidecars then count.
        origins: Where "format", "grid", "values" and the others came from, without file names.
    """

    grid: Grid
    n_frames: int
    read: Callable[[], Iterator[NDArray[Any]]]
    costly: bool = False
    timing: Callable[[], Timing | None] = lambda: None
    units: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    subject: Subject = field(default_factory=Subject)
    slice_times: NDArray[Any] | None = None
    doubts: dict[str, str] = field(default_factory=dict)
    calibration: float | None = None
    only_file: Path | None = None
    origins: dict[str, str] = field(default_factory=dict)


def tracer_facts(isotope: str, half_life_s: float | None, dose_bq: float | None) -> dict[str, Any]:
    """Those that a header states, under their BIDS keys. Scanners write 0 for what they do not know."""
    facts: dict[str, Any] = {"TracerRadionuclide": name} if (name := nuclide(isotope)) else {}
    if half_life_s and 0 < half_life_s < 1e12:
        facts["RadionuclideHalfLife"] = float(f"{half_life_s:.7g}")
    if dose_bq and 0 < dose_bq < 1e13:
        facts |= {"InjectedRadioactivity": dose_bq / 1e6, "InjectedRadioactivityUnits": "MBq"}
    return facts


def gated(what: str) -> PetsegError:
    return PetsegError(
        f"{what} is gated: its frames are phases of the heartbeat or of breathing, not times. "
        "Reconstruct it as a static or dynamic scan, or export one gate."
    )


def multi_pass(start: NDArray[np.float64], duration: NDArray[np.float64]) -> PetsegError | None:
    """The refusal for times of shape (frames, slices) that differ too much within a frame to stand for it."""
    spread = np.ptp(start, axis=1)
    if not (spread > 1 + duration.min(axis=1) / 10).any():
        return None
    return PetsegError(
        f"The slices of one frame have different times, up to {spread.max():.0f} s apart, as in a multi-pass "
        "whole-body scan; petseg keeps one time for each frame, not per-slice times."
    )


def time_of_day(text: object) -> float:
    """Seconds since midnight, of "hh:mm:ss" or DICOM's "hhmmss.ffffff"; NaN for anything else."""
    clock = re.match(r"(\d\d|\d(?=:)):?(\d\d)?:?(\d\d(?:\.\d+)?)?", str(text))
    if not clock:
        return nan
    return sum(float(part or 0) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True))


def within_half_a_day(seconds: Any) -> Any:
    """The difference of two times of day, the shorter way round the clock."""
    return (seconds + DAY / 2) % DAY - DAY / 2
