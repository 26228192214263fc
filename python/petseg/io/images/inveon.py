"""Siemens Inveon and Concorde microPET: voxels in .img, and a text .hdr with one block for each frame."""

import re
from datetime import datetime
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.limits import check_size
from petseg._base.units import BECQUERELS
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.patient_position import gantry_grid
from petseg.io.images.stored import Stored, gated, tracer_facts
from petseg.io.images.text_header import TextHeader, header_lines
from petseg.io.paths import companion, find
from petseg.io.reading import Reading
from petseg.model.scan import Subject
from petseg.model.timing import Timing

_TYPES = {1: "i1", 2: "<i2", 3: "<i4", 4: "<f4", 5: ">f4", 6: ">i2", 7: ">i4"}
_BQ_PER_ML = {1: BECQUERELS["nCi"], 2: 1.0}
_DOSE_BQ = {1: BECQUERELS["mCi"], 2: BECQUERELS["MBq"]}
_WEIGHT_KG = {1: 1e-3, 2: 0.028349523, 3: 1.0, 4: 0.45359237}
_POSITIONS = dict(enumerate(("FFP", "HFP", "FFS", "HFS", "FFDR", "HFDR", "FFDL", "HFDL"), 1))
_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
_IMAGE, _GATED = 5, 4


def recognises(head: bytes) -> bool:
    keys = re.findall(rb"(?:^|[\r\n])[ \t]*(file_type|acquisition_mode|total_frames|x_dimension)[ \t]", head.lower())
    return len(set(keys)) > 1


def read(path: Path, reading: Reading) -> Stored:
    header, *frames = _sections(path)
    if header.integer("file_type", default=_IMAGE) != _IMAGE:
        raise PetsegError(f"{path.name} describes a sinogram or other raw data, not an image. Reconstruct it first.")
    shape = header.integer("x_dimension"), header.integer("y_dimension"), header.integer("z_dimension")
    n_frames = header.integer("total_frames", default=len(frames))
    check_size(shape, n_frames, path.name)
    if len(frames) != n_frames:
        raise PetsegError(f"{path.name} has total_frames {n_frames} but describes {len(frames)}. Copy it again.")
    if n_frames > 1 and (header.optional("acquisition_mode") == _GATED or len({f.text("gate") for f in frames}) > 1):
        raise gated(path.name)
    if len({frame.text("bed") for frame in frames}) > 1:
        raise PetsegError(f"{path.name} stores its bed positions apart. Export it with them stitched together.")
    if (code := header.integer("data_type")) not in _TYPES:
        raise PetsegError(f"{path.name} has the unknown data_type {code}. Export it as float or integer.")
    dtype = np.dtype(_TYPES[code])
    # The header names the file as it was on the scanner, and files get renamed: the one beside it comes first.
    data = find(path.parent, path.stem, f"{path.stem}.img") or companion(path, ".img", named=header.text("file_name"))
    calibration = header.number("calibration_factor", default=1) or 1.0
    to_bq = _BQ_PER_ML.get(int(header.optional("calibration_units")))
    factor = calibration / (header.number("isotope_branching_fraction", default=1) or 1) * (to_bq or 1)
    offsets = _offsets(frames, prod(shape) * dtype.itemsize)
    start, duration = ([frame.number(f"frame_{key}", default=0) for frame in frames] for key in ("start", "duration"))
    order = np.argsort(start, kind="stable")
    blocks = [raw.Block(data, offsets[i], dtype, frames[i].number("scale_factor", default=1) * factor) for i in order]
    raw.check_blocks(blocks, shape)
    position = _POSITIONS.get(int(header.optional("subject_orientation")))
    weight = header.optional("subject_weight") * _WEIGHT_KG.get(int(header.optional("subject_weight_units")), 0)
    return Stored(
        grid=gantry_grid(shape, _voxel_mm(header), position),
        n_frames=n_frames,
        read=raw.reader(blocks, shape),
        timing=lambda: Timing(np.take(start, order), np.take(duration, order)) if any(duration) else None,
        units="Bq/mL" if to_bq else None,
        metadata=_metadata(header),
        subject=Subject(weight or None),
        calibration=calibration,
        origins={
            "format": "Inveon/microPET",
            "grid": f"subject_orientation {position}" if position else "voxel sizes alone",
            "values": f"stored x frame scale x calibration factor {calibration:g} / branching fraction"
            + (" x 37 Bq/nCi" if to_bq not in (None, 1) else ""),
        },
    )


def _sections(path: Path) -> list[TextHeader]:
    """The general block, then each frame's."""
    sections: list[list[tuple[str, str]]] = [[]]
    for line in header_lines(path):
        key, value, *_ = *line.split(None, 1), "", ""
        if key.lower() == "frame":
            sections.append([])
        if key and not key.startswith("#"):
            sections[-1].append((key, value))
    return [TextHeader(path, pairs) for pairs in sections]


def _offsets(frames: list[TextHeader], frame_bytes: int) -> list[int]:
    """Each pointer is a high and a low 32-bit word. Without usable pointers the frames follow each other."""
    pointers = [frame.numbers("data_file_pointer") for frame in frames]
    stated = [int(words[0]) * 2**32 + int(words[1]) % 2**32 for words in pointers if len(words) == 2]
    ordered = sorted(stated)
    if len(stated) == len(frames) and all(b - a >= frame_bytes for a, b in zip(ordered, ordered[1:], strict=False)):  # noqa: RUF007
        return stated
    return [index * frame_bytes for index in range(len(frames))]


def _voxel_mm(header: TextHeader) -> list[float]:
    """Newer headers have millimetres for each axis, older ones centimetres."""
    plane_cm = header.optional("axial_plane_size") or header.optional("axial_crystal_pitch") / 2
    older = header.optional("pixel_size"), header.optional("pixel_size"), plane_cm
    sizes = [header.optional(f"pixel_size_{axis}") or 10 * cm for axis, cm in zip("xyz", older, strict=True)]
    if min(sizes) <= 0:
        raise PetsegError(f"{header.path.name} gives no voxel size. Add pixel_size_x, _y and _z in millimetres.")
    return sizes


def _moment(text: str) -> datetime | None:
    """A time like "Wed Jun 3 19:04:56 2015", whatever the reader's locale."""
    try:
        _, month, day, time, year = text.lower().split()
        return datetime(int(year), _MONTHS.index(month) // 3 + 1, int(day), *map(int, time.split(":")))  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        return None


def _metadata(header: TextHeader) -> dict[str, Any]:
    dose = header.optional("dose") * _DOSE_BQ.get(int(header.optional("dose_units")), 0)
    found = tracer_facts(header.text("isotope"), header.optional("isotope_half_life"), dose)
    if tracer := header.text("injected_compound"):
        found["TracerName"] = tracer
    scanned, injected = _moment(header.text("scan_time")), _moment(header.text("injection_time"))
    if scanned:
        found |= {"TimeZero": f"{scanned:%H:%M:%S}", "ScanStart": 0}
        if injected and injected.year > 1970:
            found["InjectionStart"] = (injected - scanned).total_seconds()
    if header.text("decay_correction_applied"):
        corrected = bool(header.optional("decay_correction_applied"))
        found |= {"ImageDecayCorrected": corrected} | ({"ImageDecayCorrectionTime": 0} if corrected else {})
    return found
