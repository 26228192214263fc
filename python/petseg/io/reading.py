"""The options that settle what a scan's files leave open."""

import re
from dataclasses import dataclass, fields
from math import inf
from typing import Any, Literal, get_args

from petseg._core import PetsegError

Form = Literal["sform", "qform"]
Pairing = Literal["voxel", "position"]
EmptySlices = Literal["missing", "zero"]
SuvCheck = Literal["image", "none"]

_CHOICES = {"form": Form, "pair_labels": Pairing, "empty_slices": EmptySlices, "suv_check": SuvCheck}
_DECAY_REFERENCE = r"injection|first-frame|each-frame|none|([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a scan is read. Each option is None where the files decide, and a refusal names the one that is needed.

    Attributes:
        series: Which series to read, by number or UID, where a DICOM folder holds several. A list like 3,4,5 joins
            them as frames.
        calibration: The factor to use in place of the one in an ECAT or Inveon header; 1 applies none.
        slice_mm: The distance between slices, for an Interfile header that gives none.
        form: Which position to use, where the sform and the qform of a NIfTI file differ.
        decay_reference: The time that the values are corrected to for decay: injection, first-frame, a time of day
            like 10:42:00, each-frame for each frame's own start, or none for values that are not corrected.
        pair_labels: How to lay labels on the scan where their headers leave that open: voxel by voxel, or by position.
        empty_slices: Whether slices that hold only zeros in some frames are missing values or true zeros.
            Default: missing where they cut through the body, as in a multi-pass scan.
        suv_check: none accepts a weight and dose that the image seems to contradict, as that of a point source may.
    """

    series: str | None = None
    calibration: float | None = None
    slice_mm: float | None = None
    form: Form | None = None
    decay_reference: str | None = None
    pair_labels: Pairing | None = None
    empty_slices: EmptySlices | None = None
    suv_check: SuvCheck | None = None

    def __post_init__(self) -> None:
        if self.series is not None:
            object.__setattr__(self, "series", str(self.series))
        for name in ("calibration", "slice_mm"):
            if (value := getattr(self, name)) is not None and (isinstance(value, str) or not 0 < value < inf):
                raise _invalid(name, value, "a positive number")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise _invalid(name, value, " or ".join(get_args(choices)))
        if self.decay_reference is not None and not re.fullmatch(_DECAY_REFERENCE, str(self.decay_reference)):
            raise _invalid(
                "decay_reference", self.decay_reference, "injection, first-frame, each-frame, none or hh:mm:ss"
            )

    def given(self) -> dict[str, Any]:
        """The options that are set, as keywords for `load_scan`."""
        return {field.name: value for field in fields(Reading) if (value := getattr(self, field.name)) is not None}


KINDS: dict[str, Any] = {field.name: str for field in fields(Reading)}
"""Each option's name, and the types that a protocol may give it."""
KINDS |= {"series": str | int, "calibration": int | float, "slice_mm": int | float}


def _invalid(name: str, value: object, wanted: str) -> PetsegError:
    return PetsegError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")
