"""NIfTI-1 and NIfTI-2, as one file or a pair. nibabel reads and writes the header; the frames are streamed here."""

import html
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from petseg._base import runtime
from petseg._base.limits import MAX_TEXT_BYTES, check_size
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.io.paths import companion
from petseg.io.reading import Reading
from petseg.model.grid import Forms, Grid

MILLIMETRES = {"meter": 1e3, "mm": 1.0, "micron": 1e-3}

_SIDES_UNKNOWN = b"petseg: left and right are unknown"  # NIfTI has no field for that, so the description says it
_EXTENSION_FLAG_BYTES = 4


def _version(head: bytes) -> int | None:
    if head[344:348] in (b"n+1\0", b"ni1\0"):
        return 1
    return 2 if head[4:8] in (b"n+2\0", b"ni2\0") and len(head) >= 540 else None


def recognises(head: bytes) -> bool:
    return _version(head) is not None


def _header(path: Path) -> Any:
    from nibabel import Nifti1Header, Nifti2Header

    head = raw.head(path)
    kind = Nifti1Header if _version(head) == 1 else Nifti2Header
    # nibabel's own checks would log and repair; ours refuse what cannot be read.
    return kind(head[: kind.sizeof_hdr], check=False)


def read(path: Path, reading: Reading) -> Stored:
    from nibabel.spatialimages import HeaderDataError

    header = _header(path)
    shape, n_frames = dimensions(header["dim"], path)
    header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=np.inf, neginf=-np.inf)
    try:
        dtype = header.get_data_dtype()
        slope, intercept = header.get_slope_inter()
        with np.errstate(all="ignore"):
            grid, source = _grid(header, shape, reading.form)
    except PetsegError:
        raise
    except (HeaderDataError, KeyError, ValueError) as error:
        raise PetsegError(f"{path.name} has a damaged NIfTI header ({error!r}). Export it again.") from error
    if dtype.kind not in "iuf":
        raise PetsegError(f"{path.name} holds {dtype}, not real numbers. Save it as float.")
    slope, intercept = slope or 1.0, intercept or 0.0
    paired = header["magic"].item().startswith(b"ni")
    data = companion(path, ".img", ".img.gz") if paired else path
    earliest = 0 if paired else header.sizeof_hdr + _EXTENSION_FLAG_BYTES
    offset = max(int(np.nan_to_num(header["vox_offset"])), earliest)
    blocks = raw.Block(data, offset, dtype, slope, intercept).repeated(n_frames, prod(shape))
    raw.check_blocks(blocks, shape)
    return Stored(
        grid=grid,
        n_frames=n_frames,
        read=raw.reader(blocks, shape),
        costly=raw.is_gzip(data),
        origins={"format": "NIfTI", "grid": source, "values": f"{dtype.name} x {slope:g} + {intercept:g}"},
    )


def dimensions(dim: NDArray[Any], path: Path) -> tuple[tuple[int, int, int], int]:
    """The shape and frame count in a NIfTI or Analyze `dim`. ITK puts the frames on the fifth axis."""
    rank, *sizes = map(int, dim)
    x, y, z, *others = sizes[: max(rank, 0)] + [1] * 3
    if not 2 <= rank <= 7 or sum(size > 1 for size in others) > 1:
        raise PetsegError(f"{path.name} has dimensions {sizes[:rank]}, not (x, y, z) or (x, y, z, frames).")
    n_frames = max(others) if min(others) >= 0 and (rank < 4 or others[0]) else min(others)
    check_size((x, y, z), n_frames, path.name)
    return (x, y, z), n_frames


def _grid(header: Any, shape: tuple[int, int, int], chosen: str | None) -> tuple[Grid, str]:
    """The grid, and what in the header gave it."""
    from nibabel.nifti1 import unit_codes, xform_codes

    unit = unit_codes.label.get(int(header["xyzt_units"]) & 7)
    unit = unit if unit in MILLIMETRES else "mm"
    sizes = np.abs(header["pixdim"][1:4])
    sizes[(sizes == 0) & (np.array(shape) == 1)] = 1
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *sizes
    # nibabel disregards a form whose code it does not know.
    codes = {form: int(header[f"{form}_code"]) for form in ("sform", "qform")}
    codes = {form: code for form, code in codes.items() if code and code in xform_codes}
    if not codes:
        grid = Grid.unknown(shape, sizes * MILLIMETRES[unit])
        return replace(grid, forms=Forms(unit=unit)), "voxel sizes alone: no sform or qform"
    form = chosen if chosen in codes else next(iter(codes))
    to_mm = np.diag([*[MILLIMETRES[unit]] * 3, 1])
    affine = to_mm @ (header.get_sform() if form == "sform" else header.get_qform())
    forms = Forms(codes[form], codes[form] if chosen else codes.get("qform", 0), unit=unit)
    grid = Grid(shape, affine, oriented=header["descrip"].item() != _SIDES_UNKNOWN, forms=forms)
    if len(codes) == 1 or chosen:
        return grid, form
    return _with_qform(grid, header, to_mm), form


def _with_qform(grid: Grid, header: Any, to_mm: NDArray[np.float64]) -> Grid:
    """The sform's grid, which also keeps the qform if that puts the voxels elsewhere."""
    try:
        qform = Grid(grid.shape, to_mm @ header.get_qform()).affine
    except (PetsegError, ValueError):  # no program can use it
        return grid
    farthest_mm = (np.abs(qform - grid.affine) @ (*grid.shape, 1)).max()
    if farthest_mm < 0.1 * grid.voxel_mm.min():
        return grid
    mirrored = np.linalg.det(qform) * np.linalg.det(grid.affine) < 0
    if mirrored and grid.oriented:
        warnings.warn(
            "The sform and the qform in the header disagree about left and right, so the sides count as unknown. "
            "--form sform or --form qform says which is right.",
            stacklevel=2,
        )
    return replace(grid, oriented=grid.oriented and not mirrored, forms=grid.forms._replace(qform=qform))


def embedded_names(path: Path) -> dict[int, str]:
    """The names in a header extension's label table, where TotalSegmentator puts them."""
    if not recognises(raw.head(path)):
        return {}
    header = _header(path)
    if not header.sizeof_hdr + _EXTENSION_FLAG_BYTES < header["vox_offset"] < MAX_TEXT_BYTES:
        return {}
    text = raw.head(path, int(header["vox_offset"]))[header.sizeof_hdr :].decode(errors="replace")
    labels = re.findall(r'<Label [^<>]{0,200}?Key="(\d{1,9})"[^<>]{0,200}>(?:<!\[CDATA\[([^<]*)\]\]>|([^<]*))<', text)
    return {int(key): name for key, data, plain in labels if int(key) and (name := data or html.unescape(plain))}


def write_frames(
    path: str | Path, frames: Iterable[NDArray[Any]], grid: Grid, n_frames: int | None, dtype: DTypeLike = np.float32
) -> None:
    """Write a 4D image frame by frame, gzipped if the name ends in .gz. With `n_frames` None, one frame as 3D."""
    _write(Path(path), _new_header(grid, n_frames, dtype), frames)


def write_labels(path: str | Path, labels: NDArray[np.unsignedinteger], grid: Grid) -> None:
    """Write a 3D label image in the smallest type that holds it."""
    header = _new_header(grid, None, np.min_scalar_type(int(labels.max())))
    header.set_intent("label")
    _write(Path(path), header, [labels])


def _new_header(grid: Grid, n_frames: int | None, dtype: DTypeLike) -> Any:
    """A NIfTI-1 header that claims the position which the grid's source claimed, and no more."""
    from nibabel import Nifti1Header

    header, forms = Nifti1Header(endianness="<"), grid.forms
    header.set_data_shape((*grid.shape, n_frames) if n_frames else grid.shape)
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    header.set_xyzt_units(forms.unit, "sec")
    from_mm = np.diag([*[1 / MILLIMETRES[forms.unit]] * 3, 1])
    header["pixdim"][1:4] = grid.voxel_mm * from_mm[0, 0]
    if not (grid.oriented or grid.placed) and grid.matches(Grid.unknown(grid.shape, grid.voxel_mm)):
        return header
    header.set_sform(from_mm @ grid.affine, forms.sform_code)
    qform = grid.affine if forms.qform is None else forms.qform
    directions = qform[:3, :3] / np.linalg.norm(qform[:3, :3], axis=0)
    if np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):  # a qform cannot hold a shear
        header.set_qform(from_mm @ qform, forms.qform_code)
    if not grid.oriented:
        header["descrip"] = _SIDES_UNKNOWN
    return header


def _write(path: Path, header: Any, frames: Iterable[NDArray[Any]]) -> None:
    """Nothing in the file depends on the time, the path or the number of threads: gzip blocks are cut by size."""
    from isal import igzip_threaded

    threads, compressed = min(runtime.thread_count(), 8), path.suffix.lower() == ".gz"
    with igzip_threaded.open(path, "wb", 1, threads=threads) if compressed else path.open("wb") as file:
        for piece in _pieces(header, frames, path.name):
            file.write(piece)


def _pieces(header: Any, frames: Iterable[NDArray[Any]], name: str) -> Iterator[memoryview]:
    yield memoryview(header.binaryblock + bytes(_EXTENSION_FLAG_BYTES))
    shape, n_frames = header.get_data_shape()[:3], prod(header.get_data_shape()[3:])
    count = 0
    for frame in frames:
        if frame.shape != shape:
            raise PetsegError(f"A frame of shape {frame.shape} does not fit a grid of {shape}.")
        step = max(1, 2**20 // (shape[0] * shape[1]))
        for z in range(0, shape[2], step):
            yield np.ascontiguousarray(frame.T[z : z + step], header.get_data_dtype()).data.cast("B")
        count += 1
    if count != n_frames:
        raise PetsegError(f"{name} was to have {n_frames} frames but was given {count}.")
