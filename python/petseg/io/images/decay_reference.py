"""The user's word on the time that a scan is corrected to for decay, in place of what its files say."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan

import numpy as np

from petseg._base.units import half_life, number
from petseg._core import PetsegError
from petseg.io.images.stored import time_of_day, within_half_a_day
from petseg.model.scan import Scan, Volume

_KEYS = ("ImageDecayCorrected", "ImageDecayCorrectionTime")


def with_decay_reference(scan: Scan, choice: str) -> Scan:
    """The scan with that reference. Frames that are each corrected to their own start are brought to the first's."""
    origin = f"--decay-reference {choice}"
    if scan.origins.get("ImageDecayCorrected") == origin:  # it was opened with this option before
        return scan
    metadata = {key: value for key, value in scan.metadata.items() if key not in (*_KEYS, "DecayCorrectionFactor")}
    metadata["ImageDecayCorrected"] = choice != "none"
    if choice != "none" and (seconds := _seconds(scan, choice)) is not None:
        metadata["ImageDecayCorrectionTime"] = seconds
    scan = replace(
        scan,
        metadata=metadata,
        doubts={key: doubt for key, doubt in scan.doubts.items() if key not in _KEYS},
        origins=scan.origins | dict.fromkeys(_KEYS, origin),
    )
    return _to_first_frame(scan) if choice == "each-frame" else scan


def _seconds(scan: Scan, choice: str) -> float | None:
    """From the scan's time zero; None where the scan does not say when that moment was."""
    if choice == "injection":
        return number(scan.metadata.get("InjectionStart"))
    if choice.endswith("frame"):
        return float(scan.timing.start[0]) if scan.timing else None
    seconds = within_half_a_day(time_of_day(choice) - time_of_day(scan.metadata.get("TimeZero")))
    if isnan(seconds):
        raise PetsegError(
            f"--decay-reference {choice} needs the time of day of the scan, which it does not state. Add TimeZero to "
            "its sidecar, or use first-frame or injection."
        )
    return seconds


def _to_first_frame(scan: Scan) -> Scan:
    timing = scan.require_timing("--decay-reference each-frame")
    starts = timing.start[:, None] if scan.slice_times is None else scan.slice_times[0]
    lags, seconds = starts - timing.start[0], half_life(scan.metadata)
    if seconds is None or lags.max() > 40 * seconds:
        raise PetsegError(
            "--decay-reference each-frame needs a half-life that fits the frame times. Give TracerRadionuclide in "
            "the sidecar."
        )
    factors = (2 ** (lags / seconds)).astype(np.float32)

    def read() -> Iterator[Volume]:
        return (np.multiply(frame, factor, order="F") for frame, factor in zip(scan.read(), factors, strict=True))

    return replace(scan, read=read, quick_parts=False)
