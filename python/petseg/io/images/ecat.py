"""ECAT7 image volumes. nibabel supplies the header layouts; its own reader follows a damaged directory without end."""

from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import MAX_FRAMES, check_size
from petseg._base.units import becquerels_per_ml
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored, gated, tracer_facts
from petseg.io.reading import Reading
from petseg.model.grid import Grid
from petseg.model.scan import Subject
from petseg.model.timing import Timing, clock_time

_BLOCK = 512
_TYPES = {1: "u1", 2: "<i2", 3: "<i4", 5: "f4", 6: "i2", 7: "i4"}
_IMAGE_FILES = (2, 6, 7, 10)
_DECAY_CORRECTED = 512
_SHARE_OF_DOSE = 1e-4, 3  # the least and the most that a frame can plausibly hold


def recognises(head: bytes) -> bool:
    return head.startswith(b"MATRIX7")


def read(path: Path, reading: Reading) -> Stored:
    from nibabel.ecat import hdr_dtype, subhdr_dtype

    order: Literal["<", ">"] = (
        "<" if raw.head(path, 48)[46:] in (bytes([version, 0]) for version in range(70, 80)) else ">"
    )
    with raw.opened(path) as file:
        header = _record(file, 1, hdr_dtype.newbyteorder(order), path)
        if header["file_type"] not in _IMAGE_FILES:
            raise PetsegError(f"{path.name} is an ECAT sinogram or other raw data, not an image. Reconstruct it first.")
        entries = _directory(file, order, path)
        by_block = {block: _record(file, block, subhdr_dtype.newbyteorder(order), path) for block in sorted(entries)}
    if len({matrix >> 24 & 0x3F for matrix in entries.values()}) > 1:
        raise gated(path.name)
    if len({matrix & 0x1FF for matrix in entries.values()}) < len(entries) <= 512:
        raise PetsegError(f"{path.name} stores bed positions or planes apart. Export it as one volume for each frame.")
    # The directory counts, not the header's number of frames, and the times give the order where they are set.
    numbers = sorted(entries, key=lambda block: (int(by_block[block]["frame_start_time"]), entries[block] & 0x1FF))
    frames = [by_block[block] for block in numbers]
    shape, voxel_mm = _geometry(frames, path)
    blocks = [
        raw.Block(path, block * _BLOCK, _dtype(frame, order, path), float(frame["scale_factor"]))
        for block, frame in zip(numbers, frames, strict=True)
    ]
    raw.check_blocks(blocks, shape)
    grid = _grid(shape, voxel_mm, frames[0], int(header["patient_orientation"]))
    start, duration = (
        np.array([frame[f"frame_{key}"] for frame in frames]) / 1000 for key in ("start_time", "duration")
    )
    units, metadata = _text(header["data_units"]), _metadata(header, frames[0])
    weight = float(header["patient_weight"])
    calibration = reading.calibration or _calibration(header, blocks[-1], grid, units, metadata)
    blocks = [replace(block, slope=float(np.multiply(block.slope, calibration))) for block in blocks]
    raw.check_blocks(blocks, shape)
    return Stored(
        grid=grid,
        n_frames=len(frames),
        read=raw.reader(blocks, shape),
        costly=raw.is_gzip(path),
        timing=lambda: Timing(start, duration) if duration.any() else None,
        units=units,
        metadata=metadata,
        subject=Subject(weight if 0 < weight < 1000 else None),
        calibration=calibration,
        origins={
            "format": "ECAT7",
            "grid": "voxel sizes and patient orientation code",
            "values": f"stored x frame scale x calibration factor {calibration:g}",
        },
    )


def _record(file: BinaryIO, block: int, dtype: np.dtype[Any], path: Path) -> Any:
    file.seek((block - 1) * _BLOCK)
    return raw.fill(file, np.empty(dtype.itemsize, np.uint8), path).view(dtype)[0]


def _directory(file: BinaryIO, order: str, path: Path) -> dict[int, int]:
    """Each image's matrix number, by the block of its subheader."""
    entries: dict[int, int] = {}
    seen: set[int] = set()
    block = 2
    while block >= 2 and block not in seen and len(seen) <= MAX_FRAMES:
        seen.add(block)
        (_, block, _, used), *rows = _record(file, block, np.dtype([("rows", f"{order}i4", (32, 4))]), path)[0].tolist()
        entries |= {
            first: matrix for matrix, first, _, status in rows[:used] if matrix > 0 and first > 2 and status > 0
        }
    check_size((1, 1, 1), len(entries), path.name)
    return entries


def _geometry(frames: list[Any], path: Path) -> tuple[tuple[int, int, int], NDArray[np.float64]]:
    shapes = {(int(frame["x_dimension"]), int(frame["y_dimension"]), int(frame["z_dimension"])) for frame in frames}
    if len(shapes) > 1:
        raise PetsegError(f"The frames of {path.name} differ in size. It is damaged: export it again.")
    shape = shapes.pop()
    check_size(shape, len(frames), path.name)
    return shape, np.array([10 * float(f"{frames[0][f'{axis}_pixel_size']:.7g}") for axis in "xyz"])


def _dtype(frame: Any, order: str, path: Path) -> np.dtype[Any]:
    name = _TYPES.get(int(frame["data_type"]))
    if name is None:
        raise PetsegError(f"{path.name} has ECAT data type {frame['data_type']}. Export it as 16-bit integers.")
    return np.dtype(name if name[0] == "<" else order + name)


def _grid(shape: tuple[int, int, int], voxel_mm: NDArray[np.float64], frame: Any, position: int) -> Grid:
    """The grid as nibabel has it. Head first flips x, y and z; feet first flips y and z. The sides stay unknown."""
    signs = (1, 1, 1) if position > 7 else (-1 if position % 2 else 1, -1, -1)
    affine = Grid.centred(shape, voxel_mm * signs).affine
    affine[:3, 3] += np.nan_to_num([frame[f"{axis}_offset"] for axis in "xyz"])  # nibabel takes these cm for mm
    return Grid(shape, affine, oriented=False, placed=True)


def _calibration(header: Any, last: raw.Block, grid: Grid, units: str, metadata: dict[str, Any]) -> float:
    """The header's factor, or 1 where the values hold it already. Programs disagree on that, so the dose decides."""
    factor = float(header["ecat_calibration_factor"]) or 1.0
    marked = header["calibration_unitS"] == 1
    dose_mbq, per_ml = metadata.get("InjectedRadioactivity"), becquerels_per_ml(units)
    if factor == 1 or not np.isfinite(factor):
        return factor
    problem = "is not marked as calibrated"
    if dose_mbq and per_ml:
        (frame,) = raw.read_blocks([last], grid.shape)
        share = float(np.nansum(frame, dtype=np.float64)) * per_ml * grid.voxel_mm3 / 1e9 / dose_mbq
        least, most = _SHARE_OF_DOSE
        plausible = [option for option in (factor, 1.0) if least < share * option <= most]
        if marked and share * factor <= most:
            return factor
        if len(plausible) == 1:
            return plausible[0]
        problem = "with it holds more activity than was injected" if marked else problem
    elif marked:
        return factor
    raise PetsegError(
        f"{last.path.name} has the calibration factor {factor:g} but {problem}, so it is not clear whether the factor "
        f"applies. Use --calibration {factor:.7g} to apply it, or --calibration 1 to leave it out."
    )


def _text(field: Any) -> str:
    return str(bytes(field).partition(b"\0")[0], "latin-1").strip()


def _metadata(header: Any, frame: Any) -> dict[str, Any]:
    dose = float(header["dosage"])  # becquerels by the specification; a small number is in some other unit
    found = tracer_facts(_text(header["isotope_name"]), float(header["isotope_halflife"]), dose * (dose > 1e4))
    if (tracer := _text(header["radiopharmaceutical"])).lower() not in ("", "unknown"):
        found["TracerName"] = tracer
    scanned, injected = int(header["scan_start_time"]), int(header["dose_start_time"])
    if scanned:
        found |= {"TimeZero": clock_time(scanned), "ScanStart": 0}
        if -3600 <= scanned - injected <= 20 * found.get("RadionuclideHalfLife", 86_400):
            found["InjectionStart"] = injected - scanned
    if frame["corrections_applied"] & _DECAY_CORRECTED or frame["decay_corr_fctr"] > 1:
        return found | {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}
    return found | ({"ImageDecayCorrected": False} if frame["corrections_applied"] else {})
