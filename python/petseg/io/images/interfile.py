"""Interfile images: version 3.3, and the dialects of STIR, CASToR and Siemens."""

import re
import warnings
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.limits import check_size
from petseg._base.units import number
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored, gated, tracer_facts
from petseg.io.images.text_header import TextHeader, header_lines
from petseg.io.paths import companion
from petseg.io.text.tables import plain_key
from petseg.model.grid import Grid
from petseg.model.timing import Timing

_KINDS = {"unsignedinteger": "u", "signedinteger": "i", "float": "f", "shortfloat": "f", "longfloat": "f"}
_DURATION = ("image duration (sec)", "image duration")
_START = ("image relative start time (sec)", "image relative start time", "image start time (sec)")


def recognises(head: bytes) -> bool:
    return re.search(rb"(?im)^(\xef\xbb\xbf)?[ \t]*!?[ \t]*interfile[ \t]*(:=|\r|$)", head) is not None


def read(path: Path) -> Stored:
    pairs = (line.partition(";")[0].partition(":=") for line in header_lines(path))
    header = TextHeader(path, ((key, value) for key, _, value in pairs))
    _check_kind(header)
    shape, n_frames = _dimensions(header)
    dtype = _dtype(header)
    data = companion(path, ".img", ".i33", ".v", ".i", "", named=header.text("name of data file"))
    offset = header.integer("data offset in bytes", default=2048 * header.integer("data starting block", default=0))
    # A number under "quantification units" is a scale, and any other text a unit.
    quantity = header.text("quantification units")
    slope = header.number("NUD/rescale slope", "data rescale slope", default=number(quantity) or 1)
    intercept = header.number("NUD/rescale intercept", "data rescale offset", default=0)
    blocks = []
    for frame in range(1, n_frames + 1):
        offset = header.integer(f"data offset in bytes [{frame}]", default=offset)
        slopes = header.numbers(f"image scaling factor [{frame}]", "image scaling factor")
        if len(slopes) not in (0, 1, shape[2]):
            raise PetsegError(f"{path.name} has {len(slopes)} scaling factors for {shape[2]} planes. Correct it.")
        blocks.append(raw.Block(data, offset, dtype, slopes if set(slopes) - {1} else slope, intercept))
        offset += prod(shape) * dtype.itemsize
    raw.check_blocks(blocks, shape)
    return Stored(
        grid=Grid.centred(shape, _voxel_mm(header, shape[2])),
        n_frames=n_frames,
        read=partial(raw.read_blocks, blocks, shape),
        costly=raw.is_gzip(data),
        timing=partial(_timing, header, n_frames),
        units=None if number(quantity) is not None else quantity,
        metadata=_metadata(header),
        origins={"format": "Interfile", "grid": "voxel sizes alone", "values": f"{dtype.name} x the header's scaling"},
    )


def _check_kind(header: TextHeader) -> None:
    name = header.path.name
    kind = " ".join(header.text(key) for key in ("type of data", "PET data type", "data format")).lower()
    if "gated" in kind or "gspect" in kind or header.optional("number of time gates", "number of gates") > 1:
        raise gated(name)
    axes = " ".join(header.text(f"matrix axis label [{axis}]") for axis in range(1, 5)).lower()
    if re.search("sinogram|segment|view|bin|tangential", f"{kind} {axes}"):
        raise PetsegError(f"{name} describes a sinogram, not an image. Reconstruct it first.")
    if {header.text("data compression").lower(), header.text("data encode").lower()} - {"", "none"}:
        raise PetsegError(f"The voxels of {name} are compressed or encoded. Export them plain.")
    if header.text("data set [1]") and not header.text("name of data file"):
        raise PetsegError(f"{name} only lists other headers. Give the folder that holds them instead.")


def _dimensions(header: TextHeader) -> tuple[tuple[int, int, int], int]:
    for key in ("matrix size [1]", "matrix size [2]", "number of images this frame group", "number of bytes per pixel"):
        if len(set(header.numbers(key))) > 1:
            raise PetsegError(f"The images of {header.path.name} differ in {key}. Export one volume series.")
    planes = ("matrix size [3]", "number of slices", "number of images this frame group", "total number of images")
    shape = header.integer("matrix size [1]"), header.integer("matrix size [2]"), header.integer(*planes, default=1)
    check_size(shape, 1, header.path.name)
    implied = max(1, header.integer("total number of images", default=0) // shape[2])
    n_frames = header.integer("matrix size [4]", "number of time frames", "number of frame groups", default=implied)
    n_frames = max(n_frames, implied) if n_frames > 0 else n_frames
    check_size(shape, n_frames, header.path.name)
    return shape, n_frames


def _dtype(header: TextHeader) -> np.dtype[Any]:
    spelled = header.text("number format") or "unsigned integer"
    size = header.integer("number of bytes per pixel", default={"short float": 4, "long float": 8}.get(spelled))
    kind = _KINDS.get(plain_key(spelled))
    if kind is None or size not in ((4, 8) if kind == "f" else (1, 2, 4, 8)):
        raise PetsegError(f"{header.path.name} has voxels of {size} bytes as {spelled!r}. Export it as float.")
    # The standard's default is big-endian, but the HRRT states no order and writes little-endian.
    usual = "little" if "hrrt" in header.text("originating system").lower() else "big"
    order = plain_key(header.text("imagedata byte order") or usual).removesuffix("endian")
    if order not in ("little", "big"):
        raise PetsegError(f"{header.path.name} has the byte order {order!r}. Make it LITTLEENDIAN or BIGENDIAN.")
    return np.dtype(f"{'<' if order == 'little' else '>'}{kind}{size}")


def _voxel_mm(header: TextHeader, planes: int) -> tuple[float, float, float]:
    def size(axis: int, default: float | None = None) -> float:
        return header.number(*(f"{word} factor (mm/pixel) [{axis}]" for word in ("scaling", "scale")), default=default)

    x, y = size(1), size(2)
    pixels = header.number("centre-centre slice separation (pixels)", "slice thickness (pixels)", default=0)
    z = size(3, pixels * (x + y) / 2)
    if not z and planes > 1:
        warnings.warn(
            f"{header.path.name} gives no slice spacing, so Interfile's default of one pixel is used and volumes may "
            "be wrong. Add a line 'scaling factor (mm/pixel) [3] := ...'.",
            stacklevel=2,
        )
    return x, y, z or (x + y) / 2


def _timing(header: TextHeader, n_frames: int) -> Timing | None:
    def listed(keys: tuple[str, ...]) -> list[float]:
        indexed = [header.numbers(*(f"{key} [{frame}]" for key in keys)) for frame in range(1, n_frames + 1)]
        return [value for values in indexed for value in values] or header.numbers(*keys)

    start, duration = listed(_START), listed(_DURATION)
    if not any(duration) or (header.text("type of data").lower() == "static" and len(duration) > n_frames):
        return None
    if start:
        return Timing(start, duration)
    pauses = [*header.numbers("pause between frame groups (sec)"), *[0.0] * len(duration)][: len(duration)]
    return Timing(np.cumsum(np.add(pauses, duration)) - duration, duration)


def _metadata(header: TextHeader) -> dict[str, Any]:
    half_life = header.optional("isotope gamma halflife (sec)", "isotope halflife", "radionuclide halflife (sec) [1]")
    isotope = header.text("isotope name", "isotope", "radionuclide name [1]", "dose type")
    found = tracer_facts(isotope, half_life, header.optional("tracer activity at time of injection (Bq)"))
    if corrected := header.text("decay corrected").lower():
        found["ImageDecayCorrected"] = corrected.startswith("y")
    return found
