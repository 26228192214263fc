"""When each frame was acquired."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.limits import MAX_FRAMES
from petseg._core import PetsegError

_TIME_UNITS = {
    1e-3: "ms msec msecs millisec millisecs millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "m min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86_400.0: "day days",
}
SECONDS_PER = {word: seconds for seconds, words in _TIME_UNITS.items() for word in words.split()}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_TERM = re.compile(
    rf"(?:(?P<count>\d{{1,12}})\s*[x*\u00d7]|(?P<start>-?{_NUMBER})\s*-)?\s*(?P<time>-?{_NUMBER})\s*(?P<unit>[a-z]*)"
)


@dataclass(frozen=True, eq=False, init=False)
class Timing:
    """Each frame's start and duration in seconds. Frames are in order and do not overlap; gaps are fine."""

    start: NDArray[np.float64]
    duration: NDArray[np.float64]

    def __init__(self, start: ArrayLike, duration: ArrayLike) -> None:
        object.__setattr__(self, "start", _seconds(start, "starts"))
        object.__setattr__(self, "duration", _seconds(duration, "durations"))
        _check(self.start, self.duration)

    @classmethod
    def from_durations(cls, duration: ArrayLike) -> "Timing":
        """Frames that start at zero and follow each other without gaps."""
        seconds = _seconds(duration, "durations")
        return cls(np.cumsum(seconds) - seconds, seconds)

    @classmethod
    def parse(cls, text: str) -> "Timing":
        """Frames written like "30x10,15x60,4x5min". A term "600-900" is one frame that may follow a gap."""
        start: list[float] = []
        duration: list[float] = []
        for word in re.split("[,;+]", text.lower().strip(" ,;")):
            term = _TERM.fullmatch(word.strip())
            if not term or (unit := SECONDS_PER.get(term["unit"] or "s")) is None:
                raise PetsegError(
                    f"Cannot read {word.strip()!r} as frame times. Give them like 30x10,15x60,4x300 "
                    "(count x seconds), or give the path of an existing timing file."
                )
            count, length = int(term["count"] or 1), float(term["time"]) * unit
            if not 0 < count <= MAX_FRAMES - len(start):
                raise PetsegError(f"{word.strip()!r} gives no frames, or passes the limit of {MAX_FRAMES} frames.")
            first = start[-1] + duration[-1] if start else 0.0
            if term["start"]:
                first = float(term["start"]) * unit
                length -= first
            start += [first + index * length for index in range(count)]
            duration += [length] * count
        return cls(start, duration)

    @property
    def end(self) -> NDArray[np.float64]:
        return self.start + self.duration

    @property
    def middle(self) -> NDArray[np.float64]:
        return self.start + self.duration / 2

    def __len__(self) -> int:
        return len(self.start)

    def __str__(self) -> str:
        """The form that `parse` reads."""
        follows = np.abs(self.start - np.append(0, self.end[:-1])) < 1e-6
        words = [
            f"{round(duration, 6):.10g}" if joined else f"{start:.10g}-{end:.10g}"
            for start, duration, end, joined in zip(self.start, self.duration, self.end, follows, strict=True)
        ]
        return ",".join(word if "-" in word else f"{len(list(run))}x{word}" for word, run in groupby(words))


def clock_time(seconds: float) -> str:
    """The time of day as "hh:mm:ss", without the date."""
    return f"{int(seconds // 3600 % 24):02}:{int(seconds // 60 % 60):02}:{int(seconds % 60):02}"


def _seconds(values: ArrayLike, what: str) -> NDArray[np.float64]:
    try:
        seconds = np.array(values, np.float64, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        seconds = np.empty(0)
    if seconds.ndim != 1 or not seconds.size or not (np.abs(seconds) < 1e12).all():
        raise PetsegError(f"The frame {what} must be a list of seconds, not {str(values)[:80]}.")
    return seconds


def _check(start: NDArray[np.float64], duration: NDArray[np.float64]) -> None:
    if len(start) != len(duration):
        raise PetsegError(f"There are {len(start)} frame starts but {len(duration)} durations.")
    if (duration <= 0).any():
        frame = int(np.argmax(duration <= 0))
        raise PetsegError(f"Frame {frame + 1} lasts {duration[frame]:g} s; every frame must last some time.")
    step = np.diff(start)
    if (step <= 0).any():
        frame = int(np.argmax(step <= 0)) + 1
        raise PetsegError(
            f"Frame {frame + 1} starts at {start[frame]:g} s, not after frame {frame} at {start[frame - 1]:g} s: "
            "the frames overlap or are out of order."
        )
    # Scanners round clock times to whole seconds, so an overlap of up to one is no fault unless it is much of a frame.
    overlaps = duration[:-1] - step > np.minimum(1.001, duration[:-1] / 4)
    if not overlaps.any():
        return
    if (duration > start).all() and (duration[:-1] <= start[1:] + 1e-3).all():
        meant = Timing(start, duration - start)
        raise PetsegError(f"The frame durations are really end times; read so, the frames are {meant}.")
    frame = int(np.argmax(overlaps))
    raise PetsegError(
        f"Frames {frame + 1} and {frame + 2} overlap: one runs from {start[frame]:g} s to "
        f"{start[frame] + duration[frame]:g} s, and the next starts at {start[frame + 1]:g} s."
    )
