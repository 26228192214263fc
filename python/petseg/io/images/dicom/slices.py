"""One record for each image of a series, whether it is a file or a frame of a multi-frame file."""

import re
from datetime import date
from functools import lru_cache
from math import isfinite, nan
from pathlib import Path
from typing import Any, NamedTuple

from petseg._base.limits import MAX_AXIS, MAX_FRAMES
from petseg._core import PetsegError
from petseg.io.images.dicom.files import File, parsing, read_header, tags_of, text
from petseg.io.images.stored import DAY, time_of_day

_ACQUIRED, _DURATION, _TEMPORAL_INDEX, _VALUE_MAPS = 0x00189074, 0x00189220, 0x00209128, 0x00409096
_TRACERS = 0x00540016


class Range(NamedTuple):
    """Stored values from `first` to `last` mean stored x slope + intercept, or `table[stored - first]`."""

    first: float
    last: float
    slope: float
    intercept: float
    table: tuple[float, ...]
    units: str


class Slice(NamedTuple):
    """`index` is the frame of a multi-frame file; `ranges` replace slope and intercept."""

    path: str
    tags: Any
    pixels: tuple[int, int] | None
    index: int | None = None  # type: ignore[assignment]
    ranges: tuple[Range, ...] = ()


@lru_cache(2**12)
def numbers(value: str, count: int) -> tuple[float, ...]:
    """The `count` numbers of a value; all NaN if it is absent or is not that."""
    try:
        found = tuple(map(float, value.replace(",", ".").split("\\")))
    except ValueError:
        found = ()
    return found if len(found) == count and all(isfinite(x) and abs(x) < 1e30 for x in found) else (nan,) * count


def number(value: object) -> float:
    return numbers(str(value), 1)[0]


@lru_cache(2**12)
def seconds(day: str, time: str) -> float:
    """A date and time as seconds since the year 1; since midnight without a date, and NaN without a time."""
    try:
        days = date.fromisoformat(day.replace(".", "")).toordinal()
    except ValueError:
        days = 0
    return days * DAY + time_of_day(time)


def moment(date_time: str) -> float:
    return seconds(date_time[:8], date_time[8:])


def utc_offset(text: str) -> float:
    """The offset like "+0100" that ends a date and time, in seconds; NaN without one."""
    found = re.search(r"([+-])(\d\d)(\d\d)$", text)
    return int(found[1] + "1") * (3600 * int(found[2]) + 60 * int(found[3])) if found else nan


def acquired(image: Slice) -> float:
    tags = image.tags
    if tags.AcquisitionTime:
        return seconds(tags.AcquisitionDate, tags.AcquisitionTime)
    return moment(tags.AcquisitionDateTime)


def of_files(files: list[File]) -> list[Slice]:
    """Each image once, though its file may have been copied twice."""
    found: list[Slice] = []
    for file in {file.tags if file.tags.SOPInstanceUID else file.path: file for file in files}.values():
        if file.tags.ImagePositionPatient and file.tags.NumberOfFrames in ("", "1"):
            found.append(Slice(*file))
        else:
            with parsing(file.path):
                found += frames_of(file, read_header(file.path))
    return found


def _grouped(groups: Any) -> dict[int, Any]:
    """The elements inside an item of functional groups, by tag."""
    found = {}
    for group in groups:
        if group.tag == _VALUE_MAPS:
            found[group.tag] = group
        elif group.VR == "SQ" and group.value and not group.tag.is_private:
            found |= {element.tag: element for element in group.value[0]}
    return found


def _shared(dataset: Any) -> dict[int, Any]:
    groups = dataset.get("SharedFunctionalGroupsSequence") or [[]]
    return {element.tag: element for element in dataset} | _grouped(groups[0])


def frames_of(file: File, dataset: Any) -> list[Slice]:
    """The frames of an enhanced file, each described as if it were a classic one."""
    each = dataset.get("PerFrameFunctionalGroupsSequence")
    name = Path(file.path).name
    if not each:
        raise PetsegError(
            f"{name} does not say where its slices lie: it is truncated, or is a screenshot or nuclear-medicine "
            "multi-frame DICOM. Export it again as a PET image series."
        )
    if len(each) != number(file.tags.NumberOfFrames or 1) or len(each) > MAX_AXIS * MAX_FRAMES:
        raise PetsegError(f"{name} has {file.tags.NumberOfFrames} images but describes {len(each)}. Export it again.")
    shared, found = _shared(dataset), []
    for index, groups in enumerate(each):
        elements = shared | _grouped(groups)
        tags = tags_of(elements)
        if started := text(elements.get(_ACQUIRED)):
            tags = tags._replace(AcquisitionDate=started[:8], AcquisitionTime=started[8:])
        tags = tags._replace(
            ActualFrameDuration=text(elements.get(_DURATION)) or tags.ActualFrameDuration,
            ImageIndex=text(elements.get(_TEMPORAL_INDEX)) or tags.ImageIndex,
        )
        found.append(Slice(file.path, tags, file.pixels, index, _ranges(elements.get(_VALUE_MAPS) or ())))
    return found


def _ranges(maps: Any) -> tuple[Range, ...]:
    """The real-world value maps to one unit: to Bq/mL where there is a choice."""
    found = []
    for item in maps:
        ends = [
            item.get(f"RealWorldValue{end}ValueMapped", item.get(f"DoubleFloatRealWorldValue{end}ValueMapped", limit))
            for end, limit in (("First", -1e30), ("Last", 1e30))
        ]
        table = () if "RealWorldValueSlope" in item else tuple(item.RealWorldValueLUTData)
        slope, intercept = float(item.get("RealWorldValueSlope", 1)), float(item.get("RealWorldValueIntercept", 0))
        units = str(item.MeasurementUnitsCodeSequence[0].CodeValue) if "MeasurementUnitsCodeSequence" in item else ""
        found.append(Range(float(ends[0]), float(ends[1]), slope, intercept, table, units))
    best = min((one.units for one in found), key=lambda u: ("bq/" not in u.lower(), "SUVbw" not in u), default="")
    return tuple(one for one in found if one.units == best)


def attributes(image: Slice) -> dict[str, str]:
    """All that one image's header says, as text by keyword, or by tag like "00711022" where it is private."""
    with parsing(image.path):
        dataset = read_header(image.path)
        elements = _shared(dataset)
        if image.index is not None:
            elements |= _grouped(dataset.PerFrameFunctionalGroupsSequence[image.index])
        found = {}
        # A series that was converted to one multi-frame file keeps its tracer among the functional groups.
        for tracer in elements[_TRACERS].value[:1] if _TRACERS in elements else ():
            elements |= {element.tag: element for element in tracer}
            for code in tracer.get("RadionuclideCodeSequence", ()):
                found["Radionuclide"] = str(code.get("CodeMeaning"))
        plain = (element for element in elements.values() if element.VR != "SQ")
        return found | {element.keyword or f"{element.tag:08X}": text(element) for element in plain}
