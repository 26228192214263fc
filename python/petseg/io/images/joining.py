"""One scan from parts that were stored apart: on one grid, on one clock and with one decay correction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import check_size
from petseg._base.units import half_life, number, tidy_units
from petseg._core import PetsegError
from petseg.io.images.stored import Stored, multi_pass, time_of_day, within_half_a_day
from petseg.io.reading import Reading
from petseg.model.grid import Grid
from petseg.model.timing import Timing

_ON_THE_CLOCK = ("TimeZero", "ScanStart", "InjectionStart", "InjectionEnd", "ImageDecayCorrectionTime")
_ROUNDING_S = 1.001


def follow_each_other(parts: Sequence[Stored]) -> bool:
    """Whether the parts lie on one grid, in one unit, and cover different times."""
    grid = _widest(parts)
    if any(_first_slice(part.grid, grid) is None or part.units != parts[0].units for part in parts):
        return False
    spans = _spans(parts, _shifts(parts))
    starts, ends = spans[spans[:, 0].argsort()].T
    return bool((starts[1:] >= ends[:-1] - _ROUNDING_S).all())


def join(parts: Sequence[Stored], names: Sequence[str], reading: Reading) -> Stored:
    """The parts as one scan: in the order of their times if each has its own, and otherwise as they are given."""
    grid, n_frames = _widest(parts), sum(part.n_frames for part in parts)
    check_size(grid.shape, n_frames, "The scan")
    for part, name in zip(parts, names, strict=True):
        if _first_slice(part.grid, grid) is None or tidy_units(part.units) != tidy_units(parts[0].units):
            raise PetsegError(
                f"{name} differs from the others in size, position or units, so they are not frames of one scan. "
                "Resample them to one grid, or move what does not belong."
            )
    starts = _spans(parts, _shifts(parts))[:, 0]
    timed = np.isfinite(starts).all() and len(set(starts)) == len(parts)
    parts = [parts[index] for index in starts.argsort()] if timed else parts
    first, shifts = parts[0], _shifts(parts)
    factors = np.ones(len(parts)) if reading.decay_reference else _decay_factors(parts, shifts)
    slice_times = _slice_times(parts, shifts, grid) if timed else None
    values = first.origins["values"] + (", with decay corrected to the first frame's reference" * any(factors != 1))
    return replace(
        first,
        grid=grid,
        n_frames=n_frames,
        read=partial(_read, parts, factors, grid),
        costly=any(part.costly for part in parts),
        timing=lambda: _timing(parts, shifts, slice_times) if timed else None,
        metadata=_shared(parts, shifts),
        slice_times=slice_times,
        calibration=first.calibration if len({part.calibration for part in parts}) == 1 else None,
        doubts={key: doubt for part in parts for key, doubt in part.doubts.items()},
        origins=first.origins
        | {"format": f"{first.origins['format']} in {len(parts)} parts", "values": values, "timing": "each part's own"},
    )


def _widest(parts: Sequence[Stored]) -> Grid:
    return max((part.grid for part in parts), key=lambda grid: grid.shape[2])


def _first_slice(part: Grid, whole: Grid) -> int | None:
    """Where a part begins that covers all or some of the slices, as the early frames of a multi-pass scan do."""
    if part.matches(whole):
        return 0
    mapping = np.linalg.solve(whole.affine, part.affine)
    slab = np.eye(4)
    slab[2, 3] = first = round(mapping[2, 3])
    strays = (np.abs(mapping - slab) @ (*part.shape, 1)).max() > 0.1
    inside = part.shape[:2] == whole.shape[:2] and 0 <= first <= whole.shape[2] - part.shape[2]
    return first if part.placed and inside and not strays else None


def _stated(parts: Sequence[Stored], key: str) -> NDArray[np.float64]:
    return np.array([number(part.metadata.get(key)) for part in parts], np.float64)


def _shifts(parts: Sequence[Stored]) -> NDArray[np.float64]:
    """Each part's time zero, in seconds after the first part's; NaN where that is unknown."""
    zeros = np.array([time_of_day(part.metadata.get("TimeZero")) for part in parts])
    shifts = np.zeros(len(parts)) if np.isnan(zeros).all() else within_half_a_day(zeros - zeros[0])
    # The injection, where all agree on it, also gives the day and fractions of a second.
    injections = _stated(parts, "InjectionStart")
    exact = injections[0] - injections
    return exact if (np.abs(within_half_a_day(exact - shifts)) <= _ROUNDING_S).all() else shifts


def _spans(parts: Sequence[Stored], shifts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each part's start and end on the first part's clock."""
    timings = [part.timing() for part in parts]
    return np.array([(own.start[0], own.end[-1]) if own else (nan, nan) for own in timings]) + shifts[:, None]


def _frame_times(part: Stored, shift: float) -> NDArray[np.float64]:
    """Start and duration, shape (2, frames)."""
    timing = part.timing()
    assert timing is not None
    return np.stack([(timing.start + shift).round(3), timing.duration])


def _timing(parts: Sequence[Stored], shifts: NDArray[np.float64], slice_times: NDArray[np.float64] | None) -> Timing:
    if slice_times is not None and (error := multi_pass(*slice_times)):
        raise error
    return Timing(*np.hstack(list(map(_frame_times, parts, shifts))))


def _slice_times(parts: Sequence[Stored], shifts: NDArray[np.float64], grid: Grid) -> NDArray[np.float64] | None:
    if all(part.slice_times is None for part in parts):
        return None
    tables = []
    for part, shift in zip(parts, shifts, strict=True):
        table = _frame_times(part, shift)[..., None].repeat(grid.shape[2], axis=2)
        if part.slice_times is not None:
            table[..., _slab(part, grid)] = part.slice_times + np.reshape((shift, 0), (2, 1, 1))
        tables.append(table)
    return np.concatenate(tables, axis=1)


def _slab(part: Stored, grid: Grid) -> slice:
    first = _first_slice(part.grid, grid) or 0
    return slice(first, first + part.grid.shape[2])


def _decay_factors(parts: Sequence[Stored], shifts: NDArray[np.float64]) -> NDArray[np.float64]:
    """What multiplies each part so that all are corrected to the first one's reference: 2 ^ (lag / half-life)."""
    ones = np.ones(len(parts))
    states = {str(part.metadata.get("ImageDecayCorrected")).lower() for part in parts}
    is_suv = re.match("g/ml|cm2/ml|suv", str(tidy_units(parts[0].units)), re.IGNORECASE)
    references = _stated(parts, "ImageDecayCorrectionTime") + shifts
    unstated = np.isnan(references).all() and not shifts.any() and not any(part.doubts for part in parts)
    if is_suv or states == {"false"} or (len(states) == 1 and (unstated or np.ptp(references) <= _ROUNDING_S)):
        return ones
    lags = references - references[0]
    seconds = half_life(parts[0].metadata)
    if states == {"true"} and seconds and (np.abs(lags) < 40 * seconds).all():
        return 2 ** (lags / seconds)
    raise PetsegError(
        "The frames may each be corrected for decay to a time of their own, and do not say enough to put that right. "
        "Use --decay-reference each-frame if they are; or first-frame, injection, none or hh:mm:ss if they share one."
    )


def _shared(parts: Sequence[Stored], shifts: NDArray[np.float64]) -> dict[str, Any]:
    """The facts that all parts agree on, with times on the first one's clock."""
    facts = {
        key: value
        for key, value in parts[0].metadata.items()
        if key in _ON_THE_CLOCK or all(part.metadata.get(key) == value for part in parts)
    }
    for key in ("InjectionStart", "InjectionEnd"):
        if not np.ptp(_stated(parts, key) + shifts) <= _ROUNDING_S:
            facts.pop(key, None)
    return facts


def _read(parts: Sequence[Stored], factors: NDArray[np.float64], grid: Grid) -> Iterator[NDArray[Any]]:
    for part, factor in zip(parts, factors, strict=True):
        for stored in part.read():
            frame = stored if factor == 1 else stored * np.float32(factor)
            if frame.shape != grid.shape:
                frame, measured = np.full(grid.shape, np.nan, np.float32, order="F"), frame
                frame[..., _slab(part, grid)] = measured
            yield frame
