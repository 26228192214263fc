"""Choosing some of a scan's frames, and averaging them over a window of time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._core import PetsegError
from petseg.model.scan import Scan, Selective, Volume
from petseg.model.settings import SettingsError
from petseg.model.timing import Timing

_MINUTES = r"\s*(\d+\.?\d*|\.\d+)\s*"
_WINDOW = re.compile(rf"{_MINUTES}[-,:\u2013]{_MINUTES}(?:min(?:ute)?s?)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Window:
    """A span of time, in minutes after the injection."""

    start: float
    end: float

    @classmethod
    def parse(cls, given: "Window | str | Sequence[float]") -> "Window":
        """A window from text such as "40-60", or from a pair of minutes."""
        if isinstance(given, Window):
            return given
        text = given if isinstance(given, str) else "-".join(map(str, np.ravel(given)))
        match = _WINDOW.fullmatch(text)
        if not match or float(match[1]) >= float(match[2]):
            raise SettingsError(f"Cannot read {text!r} as a time window. Give minutes after the injection, like 40-60.")
        return cls(float(match[1]), float(match[2]))

    def __str__(self) -> str:
        return f"{self.start:g}-{self.end:g}"

    def frames(self, timing: Timing, name: str = "the scan") -> range:
        """The frames whose middle lies in the window. `timing` counts from the injection.

        A window that the scan does not cover, to within half a frame at either end, is refused.
        """
        start, end = 60 * self.start, 60 * self.end
        chosen = np.flatnonzero((timing.middle >= start) & (timing.middle <= end))
        starts_late = timing.start[0] - start > timing.duration[0] / 2
        ends_early = end - timing.end[-1] > timing.duration[-1] / 2
        if starts_late or ends_early:
            raise PetsegError(
                f"The window {self} min is not within {name}, which runs from {timing.start[0] / 60:.4g} to "
                f"{timing.end[-1] / 60:.4g} min after the injection. Choose a window inside that."
            )
        if not len(chosen):
            raise PetsegError(f"No frame of {name} has its middle in the window {self} min. Widen the window.")
        return range(chosen[0], chosen[-1] + 1)


def select(scan: Scan, frames: range) -> Scan:
    """The scan with only these successive frames, counted from 0. Nothing is read yet."""
    if frames == range(scan.n_frames):
        return scan
    span = slice(frames.start, frames.stop)
    # A pass that runs to its end lets later ones read only parts.
    stop = frames.stop if frames.stop < scan.n_frames else None
    return replace(
        scan,
        n_frames=len(frames),
        read=Selective(
            lambda: islice(scan.read(), frames.start, stop),
            lambda some, box: scan.read_parts(frames[some.start : some.stop], box),
        ),
        timing=scan.timing and Timing(scan.timing.start[span], scan.timing.duration[span]),
        slice_times=None if scan.slice_times is None else scan.slice_times[:, span],
        suv_factors=None if scan.suv_factors is None else scan.suv_factors[span],
    )


def without_first(scan: Scan, count: int) -> Scan:
    """The scan without its first `count` frames."""
    if count >= scan.n_frames:
        raise PetsegError(f"Cannot drop {count} frames: {scan.name} has {scan.n_frames}. Lower --drop-frames.")
    return select(scan, range(count, scan.n_frames))


def within(scan: Scan, window: Window) -> Scan:
    """The scan with only the frames of `window`."""
    return select(scan, window.frames(scan.since_injection("A time window"), scan.name))


def mean(scan: Scan) -> Scan:
    """A static scan: the mean of the frames, weighted by their durations.

    Each voxel is averaged over the frames that measured it, and is NaN if none did.
    """
    if scan.n_frames == 1:
        return scan
    timing = scan.require_timing("A mean over time")

    def read() -> Iterator[Volume]:
        total = np.zeros(scan.grid.shape, np.float32, order="F")
        shares = timing.duration / timing.duration.sum()
        measured: float | NDArray[np.floating] = 1.0
        for frame, share in zip(scan.frames(borrow=True), shares, strict=True):
            _core.accumulate(total.ravel("F"), frame.ravel("F"), share)
            if not (known := np.isfinite(frame)).all():
                measured = measured - np.float32(share) * ~known
        if isinstance(measured, np.ndarray):
            total /= np.where(measured > shares.min() / 2, measured, np.nan)
        yield total

    whole = Timing([timing.start[0]], [timing.end[-1] - timing.start[0]])
    return replace(scan, n_frames=1, read=read, timing=whole, slice_times=None)
