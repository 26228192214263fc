"""When a series' frames were acquired, when the tracer was injected, and to when decay was corrected."""

import warnings
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import half_life, mean_activity_delay
from petseg._core import PetsegError
from petseg.io.images.dicom.facts import tracer
from petseg.io.images.dicom.slices import DAY, Slice, moment, number, seconds
from petseg.io.images.dicom.stack import start_times
from petseg.model.timing import Timing, clock_time

_PRIVATE_REFERENCE = {"GE": "0009100D", "SIEMENS": "00711022"}


class Clock:
    """Times are seconds on the scanner's clock, NaN where unknown; arrays have shape (frames, slices)."""

    def __init__(self, frames: list[list[Slice]], attributes: dict[str, str]) -> None:
        images = [image for frame in frames for image in frame]
        shape = len(frames), -1
        self.attributes = attributes
        self.half_life = half_life(tracer(attributes))
        self.acquired = start_times(images).reshape(shape)
        self.duration = np.reshape([number(image.tags.ActualFrameDuration) for image in images], shape) / 1000
        self.offset = np.reshape([number(image.tags.FrameReferenceTime) for image in images], shape) / 1000
        self.duration[self.duration <= 0] = nan
        self.first = float(self.acquired.min())
        self.series = self._near(seconds(attributes.get("SeriesDate", ""), attributes.get("SeriesTime", "")))
        self.vendor = [*attributes.get("Manufacturer", "").upper().replace("_", " ").split(), ""][0]
        self.injection = self._injection()
        self.reference, self.reference_source = self._decay_reference()
        # The series time is the start of the scan, unless later processing has overwritten it.
        earlier = [self.series, self.reference if attributes.get("DecayCorrection") == "START" else nan]
        self.zero = next((time for time in earlier if 0 <= self.first - time < DAY / 2), self.first)
        self.zero = self.series if isnan(self.zero) else self.zero
        self.start, self.source = self._starts()

    def _near(self, time: float) -> float:
        """`time`, on the day of the scan where one of the two has no date."""
        if (time < 2 * DAY) != (self.first < 2 * DAY) and not isnan(time + self.first):
            return time + round((self.first - time) / DAY) * DAY
        return time

    def _injection(self) -> float:
        scanned = self.series if isnan(self.first) else self.first
        dated = moment(self.attributes.get("RadiopharmaceuticalStartDateTime", ""))
        if -3600 <= scanned - dated <= 20 * (self.half_life or DAY):
            return dated
        # With no date, or one that anonymising has moved, the day is certain only for a short-lived nuclide.
        time = seconds("", self.attributes.get("RadiopharmaceuticalStartTime", "")) if isnan(dated) else dated
        if (self.half_life or 0) > DAY / 4:
            return nan
        return scanned + 3600 - (scanned + 3600 - time) % DAY

    def _decay_reference(self) -> tuple[float, str]:
        kind = self.attributes.get("DecayCorrection")
        if kind == "ADMIN":
            return self.injection, "the injection"
        if not isnan(stated := moment(self.attributes.get("DecayCorrectionDateTime", ""))):
            return self._near(stated), "DecayCorrectionDateTime"
        if kind != "START":
            return nan, "not stated"
        private = moment(self.attributes.get(_PRIVATE_REFERENCE.get(self.vendor, ""), ""))
        if not isnan(private + self.first):
            # Anonymisers move the public dates and leave the private ones.
            return private + round((self.first - private) / DAY) * DAY, "the manufacturer's private tag"
        if isnan(self.first) or abs(self.series - self.first) < 1:
            return self.series, "SeriesTime"
        delay = 0 if self.vendor == "GE" else self._delay()
        implied = float(np.median(self.acquired + delay - self.offset))
        if self.series < self.first and not abs(implied - self.series) > self.duration.max() / 2 + 1:
            return self.series, "SeriesTime"
        if isnan(implied):
            return self.first, "the first AcquisitionTime"
        return round(implied, 1), "AcquisitionTime less FrameReferenceTime"

    def _starts(self) -> tuple[NDArray[np.float64], str]:
        """Each image's start in seconds from time zero, and what that was taken from."""
        by_clock = self.acquired - self.zero, "AcquisitionTime and ActualFrameDuration"
        if np.isnan(self.offset + self.duration).any() or np.ptp(self.offset) == 0:
            return by_clock
        # A reference time is the start, the middle or the time of mean activity: take the reading that fits best.
        readings = [self.offset - delay for delay in (0, self.duration / 2, self._delay())]
        lead = np.nan_to_num(self.first - self.zero)
        best = min(readings, key=lambda start: (abs(start.min() - lead) > 1, self._gaps(start)))
        by_offset = (best - best.min() + lead).round(3), "FrameReferenceTime and ActualFrameDuration"
        if not np.ptp(self.acquired) > 0:
            return by_offset
        if len(best) > 1 and (np.abs(by_clock[0] - by_offset[0]) > self.duration.max() / 2 + 2).any():
            chosen = min(by_clock, by_offset, key=lambda option: self._gaps(option[0]))
            warnings.warn(
                f"AcquisitionTime and FrameReferenceTime disagree on the frame starts; {chosen[1]} fit together "
                "better and are used. Check the times with petseg info, or give them with --frames.",
                stacklevel=2,
            )
            return chosen
        return by_clock

    def _delay(self) -> NDArray[np.float64]:
        return mean_activity_delay(self.duration, self.half_life)

    def _gaps(self, start: NDArray[np.float64]) -> float:
        """How badly frames with these starts fit together. A gap is unusual, and an overlap impossible."""
        gaps = np.diff(start[:, 0]) - self.duration[:-1, 0]
        return float(np.where(gaps < -1, -100 * gaps, np.abs(gaps)).sum())

    def timing(self) -> Timing | None:
        start, end = self.start.min(axis=1), (self.start + self.duration).max(axis=1)
        if np.isnan(start + end).any() or (len(start) > 1 and np.ptp(start) == 0):
            return None
        if len(start) == 1:
            return Timing(start.round(3), (end - start).round(3))
        spread = np.ptp(self.start, axis=1)
        if (spread > 1 + self.duration.min(axis=1) / 10).any():
            raise PetsegError(
                f"The slices of one frame have different times, up to {spread.max():.0f} s apart, as in a multi-pass "
                "whole-body scan; petseg keeps one time for each frame, not per-slice times."
            )
        return Timing(np.median(self.start, axis=1).round(3), np.median(self.duration, axis=1))

    def slice_times(self) -> NDArray[np.float64] | None:
        times = np.stack([self.start, self.duration])
        return times if np.ptp(times, axis=2).max() > 0 else None

    def metadata(self) -> dict[str, Any]:
        kind = self.attributes.get("DecayCorrection") or self.attributes.get("DecayCorrected")
        found: dict[str, Any] = {"ImageDecayCorrected": kind not in ("NONE", "NO")} if kind else {}
        if isnan(self.zero):
            return found
        moments = {"ScanStart": self.zero, "InjectionStart": self.injection}
        moments |= {"ImageDecayCorrectionTime": self.reference} if found.get("ImageDecayCorrected") else {}
        offsets = {key: round(time - self.zero, 3) for key, time in moments.items() if not isnan(time)}
        return found | {"TimeZero": clock_time(self.zero)} | offsets
