"""When a series' images were acquired and when the tracer was injected, on one clock."""

from math import isnan, log, nan

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import half_life, mean_activity_delay
from petseg._core import PetsegError
from petseg.io.images.dicom.facts import tracer
from petseg.io.images.dicom.slices import Slice, moment, number, seconds, utc_offset
from petseg.io.images.dicom.stack import start_times
from petseg.io.images.stored import DAY, multi_pass, within_half_a_day
from petseg.model.timing import Timing, clock_time

Times = NDArray[np.float64]

ROUNDING_S = 2.0
"""Scanners round their times to whole seconds, so two that differ by no more than this are the same."""

_SAME_EVENT_S = 60.0  # two records of one event, such as the opening of a series and its first count


class Clock:
    """Times are seconds on the scanner's local clock, NaN where unknown; arrays have shape (frames, slices).

    Attributes:
        acquired, duration, offset, decay_factor: Each image's AcquisitionTime, ActualFrameDuration,
            FrameReferenceTime and DecayFactor.
        first, series, injection: The first AcquisitionTime, the SeriesTime and the time of the injection.
        origins: The moments that FrameReferenceTime may count from.
        start: When each image began, by all the evidence; `source` says what that was.
        doubts: As in Scan.
    """

    def __init__(self, frames: list[list[Slice]], attributes: dict[str, str]) -> None:
        images = [image for frame in frames for image in frame]

        def each(keyword: str) -> Times:
            return np.reshape([number(getattr(image.tags, keyword)) for image in images], (len(frames), -1))

        self.attributes = attributes
        self.doubts: dict[str, str] = {}
        self.vendor = [*attributes.get("Manufacturer", "").upper().replace("_", " ").split(), ""][0]
        self.half_life = half_life(tracer(attributes))
        self.duration, self.offset = each("ActualFrameDuration") / 1000, each("FrameReferenceTime") / 1000
        self.decay_factor = each("DecayFactor")
        self.duration[self.duration <= 0] = self.decay_factor[self.decay_factor <= 0] = nan
        own_zone = utc_offset(images[0].tags.AcquisitionTime or images[0].tags.AcquisitionDateTime)
        file_zone = utc_offset(attributes.get("TimezoneOffsetFromUTC", ""))
        self.zone = own_zone if isnan(file_zone) else file_zone
        self.acquired = start_times(images).reshape(len(frames), -1) + np.nan_to_num(self.zone - own_zone)
        self.first = float(self.acquired.min())
        self.series = self.on_scan_day(seconds(attributes.get("SeriesDate", ""), attributes.get("SeriesTime", "")))
        self.first = self.series if isnan(self.first) else self.first
        self.injection = self._injection()
        self.origins = self._origins()
        self._conflict = ""
        self.start, self.source = self._starts()

    def local(self, keyword: str) -> float:
        """A date and time in the header, with its offset from UTC applied."""
        text = self.attributes.get(keyword, "")
        return moment(text) + float(np.nan_to_num(self.zone - utc_offset(text)))

    def on_scan_day(self, time: float) -> float:
        """That time of day, on the day that is nearest to the scan. Anonymisers move some dates and leave others."""
        return time if isnan(time + self.first) else time + round((self.first - time) / DAY) * DAY

    def mean_delay(self) -> Times:
        """How long after its start each image has its mean activity."""
        return mean_activity_delay(self.duration, self.half_life)

    def decay_times(self) -> Times:
        """Over how many seconds each image was corrected for decay, by its DecayFactor. Some write 1 for unknown."""
        if self.half_life is None or (self.decay_factor == 1).all():
            return np.full_like(self.decay_factor, nan)
        return np.log(self.decay_factor) * self.half_life / log(2)

    def _injection(self) -> float:
        stated = self.attributes.get("RadiopharmaceuticalStartDateTime", "")
        time = seconds("", self.attributes.get("RadiopharmaceuticalStartTime", ""))
        dated = self.local("RadiopharmaceuticalStartDateTime")
        if isnan(dated):
            dated = seconds(stated[:8], "00") + time
        elif not isnan(utc_offset(stated)) and isnan(self.zone):
            # The scanner's zone is not stated, but the plain time is on its clock and so shows the difference.
            if isnan(time) and utc_offset(stated) == 0:
                return self._in_doubt("The header has the injection in UTC, and not the scanner's time zone.")
            dated += np.nan_to_num(900 * np.round(within_half_a_day(time - dated) / 900))
        if -3600 <= self.first - dated <= 20 * (self.half_life or DAY):
            if abs(within_half_a_day(time - dated)) > _SAME_EVENT_S:
                return self._in_doubt(f"The header has the injection at {clock_time(dated)} and at {clock_time(time)}.")
            return dated
        # With no date, or one that anonymising has moved, the day is certain only for a short-lived nuclide.
        if (self.half_life or 0) > DAY / 4:
            return nan
        latest = self.first + 3600
        return latest - (latest - (dated if isnan(time) else time)) % DAY

    def _in_doubt(self, cause: str) -> float:
        self.doubts["InjectionStart"] = f"{cause} Convert the scan, and put the right InjectionStart in its sidecar."
        return nan

    def _delays(self) -> list[Times]:
        """A reference time is the time of mean activity, the middle or the start. The vendor's own comes first."""
        delays = [self.mean_delay(), self.duration / 2, np.zeros_like(self.duration)]
        return delays[::-1] if self.vendor == "GE" else delays

    def _is_stamped(self) -> bool:
        """Whether every image carries the start of the scan as its AcquisitionTime, as some of Philips' and GE's do."""
        return not np.ptp(self.acquired) > 0 and abs(self.first - self.series) <= _SAME_EVENT_S

    def _origins(self) -> list[float]:
        leads = [float((self.offset - delay).min()) for delay in self._delays()]
        origins = [self.first - lead for lead in leads if not isnan(lead)]
        return [*origins, self.series] if origins and self._is_stamped() else origins

    def _starts(self) -> tuple[Times, str]:
        by_clock = self.acquired, "AcquisitionTime and ActualFrameDuration"
        if np.isnan(self.offset + self.duration).any():
            return by_clock
        readings = [self.offset - delay for delay in self._delays()]
        lead = self.first - self.series
        best = min(readings, key=lambda start: (abs(start.min() - lead) > 1, round(self._misfit(start))))
        first = np.nan_to_num(self.first)
        starts_late = min(start.min() for start in readings) > _SAME_EVENT_S
        if starts_late and self._is_stamped() and self.vendor != "SIEMENS":  # whose AcquisitionTime is each bed's own
            first = self.series + best.min()  # the first beds or frames were left out
        by_offset = best - best.min() + first, "FrameReferenceTime and ActualFrameDuration"
        if not np.ptp(self.acquired) > 0:
            return by_offset
        apart = np.abs(by_clock[0] - by_offset[0]).max()
        if len(best) == 1 or np.ptp(self.offset) == 0 or apart <= self.duration.max() / 2 + ROUNDING_S:
            return by_clock
        return self._settled(by_clock, by_offset)

    def _settled(self, *rivals: tuple[Times, str]) -> tuple[Times, str]:
        """The starts that the decay factors bear out, or else the only ones that fit the durations."""
        corrected = self.decay_times() - self.mean_delay()
        slack = ROUNDING_S * len(self.duration)
        for misfit in (lambda start: np.ptp(start - corrected), self._misfit):
            if len(fitting := [rival for rival in rivals if misfit(rival[0]) <= slack]) == 1:
                return fitting[0]
        self._conflict = "AcquisitionTime and FrameReferenceTime disagree on when the frames start."
        return rivals[0]

    def _misfit(self, start: Times) -> float:
        """How badly frames with these starts fit together. A gap is unusual, and an overlap impossible."""
        gaps = np.diff(start[:, 0]) - self.duration[:-1, 0]
        return float(np.where(gaps < -1, -100 * gaps, np.abs(gaps)).sum())

    def timing(self, zero: float) -> Timing | None:
        """One time for each frame, counted from `zero`."""
        if self._conflict:
            raise PetsegError(self._conflict)
        starts = self.start - np.nan_to_num(zero)
        start, end = starts.min(axis=1), (starts + self.duration).max(axis=1)
        if np.isnan(start + end).any() or (len(start) > 1 and np.ptp(start) == 0):
            return None
        if len(start) == 1:
            return Timing(start.round(3), (end - start).round(3))
        if error := multi_pass(starts, self.duration):
            raise error
        return Timing(np.median(starts, axis=1).round(3), np.median(self.duration, axis=1))

    def slice_times(self, zero: float) -> Times | None:
        times = np.stack([(self.start - np.nan_to_num(zero)).round(3), self.duration])
        return times if np.ptp(times, axis=2).max() > 0 else None
