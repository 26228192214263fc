"""Interfile images: version 3.3, and the dialects of STIR, CASToR and Siemens."""

import re
from datetime import datetime
from functools import partial
from itertools import count, takewhile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.limits import check_size
from petseg._base.units import number
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.joining import join
from petseg.io.images.patient_position import AXES, directions, gantry_grid
from petseg.io.images.stored import Stored, gated, tracer_facts
from petseg.io.images.text_header import TextHeader, header_lines
from petseg.io.paths import beside, companion
from petseg.io.reading import Reading
from petseg.io.text.tables import plain_key
from petseg.model.grid import LPS_TO_RAS, Grid
from petseg.model.scan import Subject
from petseg.model.timing import Timing

_KINDS = {"unsignedinteger": "u", "signedinteger": "i", "float": "f", "shortfloat": "f", "longfloat": "f"}
_GATES = ("gates", "time gates", "time windows", "respiratory gates", "cardiac gates")
_STIR_POSITIONS = {"headin": "HF", "feetin": "FF", "supine": "S", "prone": "P"}
_DURATION = ("image duration (sec)", "image duration")
_START = ("image relative start time (sec)", "image relative start time", "image start time (sec)")


def recognises(head: bytes) -> bool:
    return re.search(rb"(?im)^(\xef\xbb\xbf)?[ \t]*!?[ \t]*interfile[ \t]*(:=|\r|$)", head) is not None


def _header(path: Path) -> TextHeader:
    # CASToR writes its pauses without ":=".
    lines = (re.sub(r"^(pause [a-z ]+\(sec\)) +(?=[-+.0-9])", r"CASToR \1 := ", line) for line in header_lines(path))
    pairs = (line.partition(";")[0].partition(":=") for line in lines)
    return TextHeader(path, ((key, value) for key, _, value in pairs))


def _listed(header: TextHeader) -> list[str]:
    """The headers that a main header of Siemens or CASToR lists, as "%data set [1] := {0, NAME, ...}"."""
    if header.text("name of data file"):
        return []
    entries = takewhile(bool, (header.text(f"data set [{index}]") for index in count(1)))
    return [[*entry.strip("{}").split(","), ""][1].strip() for entry in entries]


def is_second_header(path: Path) -> bool:
    """Whether other headers in its folder describe the same voxels: it only lists them, or is STIR's for Analyze."""
    return bool((path.suffix.lower() == ".ahv" and beside(path, ".hv")) or _listed(_header(path)))


def read(path: Path, reading: Reading) -> Stored:
    header = _header((path.suffix.lower() == ".ahv" and beside(path, ".hv")) or path)
    names = _listed(header)
    if not names:
        return _image(header, reading)
    _check_kind(header)
    if header.optional("number of horizontal bed offsets") > 1 and len(names) > header.optional(
        "number of time frames"
    ):
        raise PetsegError(f"{path.name} stores its bed positions apart. Export it with them stitched together.")
    check_size((1, 1, 1), len(names), path.name)
    return join([_image(_header(companion(path, ".hdr", named=name)), reading) for name in names], names, reading)


def _image(header: TextHeader, reading: Reading) -> Stored:
    path = header.path
    _check_kind(header)
    shape, n_frames = _dimensions(header)
    dtype = _dtype(header)
    data = companion(path, ".img", ".i33", ".v", ".i", "", named=header.text("name of data file"))
    offset = header.integer("data offset in bytes", default=2048 * header.integer("data starting block", default=0))
    # A number under "quantification units" is a scale, and any other text a unit.
    quantity = header.text("quantification units", "units")
    slope = header.number("NUD/rescale slope", "data rescale slope", "image slope", default=number(quantity) or 1)
    intercept = header.number("NUD/rescale intercept", "data rescale offset", "image intercept", default=0)
    blocks = []
    for frame in range(1, n_frames + 1):
        offset = header.integer(f"data offset in bytes [{frame}]", default=offset)
        slopes = header.numbers(f"image scaling factor [{frame}]", "image scaling factor")
        if len(slopes) not in (0, 1, shape[2]):
            raise PetsegError(f"{path.name} has {len(slopes)} scaling factors for {shape[2]} planes. Correct it.")
        blocks.append(raw.Block(data, offset, dtype, slopes if set(slopes) - {1} else slope, intercept))
        offset += prod(shape) * dtype.itemsize
    raw.check_blocks(blocks, shape)
    grid, source = _grid(header, shape, _voxel_mm(header, shape[2], reading.slice_mm))
    weight = header.optional("patient weight (kg)")
    return Stored(
        grid=grid,
        n_frames=n_frames,
        read=raw.reader(blocks, shape),
        costly=raw.is_gzip(data),
        timing=partial(_timing, header, n_frames),
        units=None if number(quantity) is not None else quantity,
        metadata=_metadata(header),
        subject=Subject(weight if weight > 0 else None),
        origins={"format": "Interfile", "grid": source, "values": f"{dtype.name} x the header's scaling"},
    )


def _check_kind(header: TextHeader) -> None:
    name = header.path.name
    kind = " ".join(header.text(key) for key in ("type of data", "PET data type", "data format")).lower()
    if "gated" in kind or "gspect" in kind or any(header.optional(f"number of {gates}") > 1 for gates in _GATES):
        raise gated(name)
    axes = " ".join(header.text(f"matrix axis label [{axis}]") for axis in range(1, 5)).lower()
    if re.search("sinogram|segment|view|bin|tangential", f"{kind} {axes}"):
        raise PetsegError(f"{name} describes a sinogram, not an image. Reconstruct it first.")
    if {header.text("data compression").lower(), header.text("data encode").lower()} - {"", "none"}:
        raise PetsegError(f"The voxels of {name} are compressed or encoded. Export them plain.")
    if header.optional("number of image data types") > 1:
        raise PetsegError(f"{name} holds kinetic parameters, not frames. Give the dynamic image.")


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


def _voxel_mm(header: TextHeader, planes: int, given_mm: float | None) -> tuple[float, float, float]:
    def size(axis: int, default: float | None = None) -> float:
        return header.number(*(f"{word} factor (mm/pixel) [{axis}]" for word in ("scaling", "scale")), default=default)

    x, y = size(1), size(2)
    pixels = header.number("centre-centre slice separation (pixels)", "slice thickness (pixels)", default=0)
    # CASToR, and STIR in its header for Analyze, give millimetres where the key says pixels.
    in_mm = header.path.suffix.lower() == ".ahv" or header.text("CASToR version")
    z = size(3, pixels if in_mm else pixels * (x + y) / 2) or given_mm
    if not z and planes > 1:
        raise PetsegError(f"{header.path.name} gives no distance between its slices. Give it with --slice-mm.")
    return x, y, z or (x + y) / 2


def _grid(header: TextHeader, shape: tuple[int, int, int], voxel_mm: tuple[float, float, float]) -> tuple[Grid, str]:
    """Interfile 3.3 does not say which way the axes run. STIR and Siemens each have their way of saying it."""
    words = (plain_key(header.text(f"patient {key}")) for key in ("orientation", "rotation"))
    stir = "".join(_STIR_POSITIONS.get(word, "?") for word in words)
    if stir in AXES and header.text("first pixel offset (mm) [1]") and not header.text("CASToR version"):
        corner = [header.number(f"first pixel offset (mm) [{axis}]", default=0) for axis in (1, 2, 3)]
        return gantry_grid(shape, voxel_mm, stir, corner), f"patient orientation and rotation, {stir}"
    position = _siemens_position(header)
    grid = gantry_grid(shape, voxel_mm, position)
    if position == "HFS" and header.text("image info [1]"):
        return _placed_by_planes(grid, header), "patient orientation HFS, and each plane's position"
    return grid, f"patient orientation {position}" if position else "voxel sizes alone"


def _siemens_position(header: TextHeader) -> str | None:
    """The position that the patient orientation names and the image orientation, in DICOM's cosines, agrees with."""
    named, cosines = header.text("patient orientation").upper(), header.text("image orientation")
    fitting = [named] if named in AXES else []
    if cosines.startswith("{") and len(stated := header.numbers("image orientation")) == 6:
        in_plane = LPS_TO_RAS[:3, :3] @ np.reshape(stated, (2, 3)).T
        fitting = [one for one in fitting or AXES if np.allclose(directions(one)[:, :2], in_plane, atol=1e-3)]
    return next(iter(fitting), None)


def _placed_by_planes(grid: Grid, header: TextHeader) -> Grid:
    """Each "%image info" of Siemens begins with a plane's number, z, x and y in DICOM's world. The highest is first."""
    ends = [[*header.text(f"image info [{plane}]").split(","), "", "", ""][1:4] for plane in (1, grid.shape[2])]
    z, x, y = np.array([[number(word) for word in end] for end in ends], np.float64).T
    if np.isnan([z, x, y]).any():
        return grid
    affine = grid.affine.copy()
    affine[:, 3] = LPS_TO_RAS @ (x[0], y[0], z.max(), 1)
    return Grid(grid.shape, affine)


def _timing(header: TextHeader, n_frames: int) -> Timing | None:
    def listed(keys: tuple[str, ...]) -> list[float]:
        indexed = [header.numbers(*(f"{key} [{frame}]" for key in keys)) for frame in range(1, n_frames + 1)]
        return [value for values in indexed for value in values] or header.numbers(*keys)

    start, duration = listed(_START), listed(_DURATION)
    if not any(duration) or (header.text("type of data").lower() == "static" and len(duration) > n_frames):
        return None
    if start:
        return Timing(start, duration)
    # By the standard a pause comes before its frame; CASToR writes it with the frame that it follows.
    following = header.numbers("CASToR pause between frame groups (sec)")
    pauses = following or header.numbers("pause between frame groups (sec)")
    if any(pauses) and len(pauses) not in (len(duration), len(duration) - 1):
        raise PetsegError(f"There are {len(pauses)} pauses for {len(duration)} frames.")
    if following or header.text("CASToR version") or len(pauses) < len(duration):
        pauses = [0.0, *pauses]
    before = [*pauses, *[0.0] * len(duration)][: len(duration)]
    return Timing(np.cumsum(np.add(before, duration)) - duration, duration)


def _metadata(header: TextHeader) -> dict[str, Any]:
    half_life = header.optional("isotope gamma halflife (sec)", "isotope halflife", "radionuclide halflife (sec) [1]")
    isotope = header.text("isotope name", "isotope", "radionuclide name [1]", "dose type")
    dose = "tracer activity at time of injection ({})".format
    found = tracer_facts(isotope, half_life, header.optional(dose("Bq")) or 1e6 * header.optional(dose("MBq")))
    if corrected := header.text("decay corrected").lower():
        found["ImageDecayCorrected"] = corrected.startswith("y")
    if (kind := header.text("decay correction").lower()) in ("reftime", "none"):
        found["ImageDecayCorrected"] = kind == "reftime"
    scanned = _siemens_moment(header, "study")
    if scanned is None:
        return found
    found |= {"TimeZero": f"{scanned:%H:%M:%S}", "ScanStart": 0}
    events = {"InjectionStart": "tracer injection"}
    events |= {"ImageDecayCorrectionTime": "decay correction reference"} if kind == "reftime" else {}
    for key, event in events.items():
        # Scanners write the year 1970 for a time that was not entered.
        if (moment := _siemens_moment(header, event)) and moment.year > 1970:
            found[key] = (moment - scanned).total_seconds()
    return found


def _siemens_moment(header: TextHeader, event: str) -> datetime | None:
    day, time = header.text(f"{event} date (yyyy:mm:dd)"), header.text(f"{event} time (hh:mm:ss GMT+00:00)")
    try:
        return datetime.strptime(f"{day} {time}", "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
