"""NIfTI-1 and NIfTI-2, as one file or a pair.

The header is unpacked here because importing nibabel takes longer than reading a rodent scan; tests hold the two equal.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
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
from petseg.model.grid import Grid
from petseg.model.segmentation import Labels

# Each field's (format, offset) in NIfTI-1 and in NIfTI-2.
_FIELDS = {
    "size": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S4", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "intent": (("i2", 68), ("i4", 504)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "offset": (("f4", 108), ("i8", 168)),
    "scaling": (("2f4", 112), ("2f8", 176)),
    "units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quaternion": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "sform": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_V1, _V2 = (
    np.dtype({"names": list(_FIELDS), "formats": [f for f, _ in at], "offsets": [o for _, o in at], "itemsize": size})
    for at, size in zip(zip(*_FIELDS.values(), strict=True), (348, 540), strict=True)
)
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MILLIMETRES = {1: 1e3, 3: 1e-3}
_MM_AND_SECONDS, _SCANNER_SPACE, _LABEL_INTENT = 10, 1, 1002


def _header(head: bytes) -> NDArray[Any] | None:
    for layout, magic in ((_V1, (b"n+1", b"ni1")), (_V2, (b"n+2", b"ni2"))):
        for order in "<>" if len(head) >= layout.itemsize else "":
            header = np.frombuffer(head, layout.newbyteorder(order), 1).reshape(())  # type: ignore[arg-type]
            if header["size"] == layout.itemsize and header["magic"].item() in magic:
                return header
    return None


def recognises(head: bytes) -> bool:
    return _header(head) is not None


def read(path: Path) -> Stored:
    header = _header(raw.head(path))
    assert header is not None
    shape, n_frames = dimensions(header["dim"], path)
    if int(header["datatype"]) not in _TYPES:
        raise PetsegError(
            f"{path.name} holds NIfTI data type {header['datatype']}, not real numbers. Save it as float."
        )
    dtype = np.dtype(header.dtype["size"].byteorder + _TYPES[int(header["datatype"])])
    paired = header["magic"].item()[1:2] == b"i"
    data = companion(path, ".img", ".img.gz") if paired else path
    offset = int(max(np.nan_to_num(header["offset"], nan=0), 0 if paired else header.itemsize + 4))
    slope, intercept = map(float, header["scaling"])
    if not slope or not np.isfinite(slope):
        slope, intercept = 1.0, 0.0
    intercept = 0.0 if np.isnan(intercept) else intercept
    frame_bytes = prod(shape) * dtype.itemsize
    blocks = [raw.Block(data, offset + index * frame_bytes, dtype, slope, intercept) for index in range(n_frames)]
    raw.check_blocks(blocks, shape)
    grid, form = _grid(header, shape, path)
    return Stored(
        grid=grid,
        n_frames=n_frames,
        read=partial(raw.read_blocks, blocks, shape),
        costly=raw.is_gzip(data),
        origins={"format": "NIfTI", "grid": form, "values": f"{dtype.name} x {slope:g} + {intercept:g}"},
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


def _grid(header: NDArray[Any], shape: tuple[int, int, int], path: Path) -> tuple[Grid, str]:
    scale = _MILLIMETRES.get(int(header["units"]) & 7, 1.0)
    with np.errstate(all="ignore"):
        sizes = np.abs(header["pixdim"][1:4].astype(np.float64))
        sizes[(sizes == 0) & (np.array(shape) == 1)] = 1
        forms = {"sform": header["sform"].astype(np.float64), "qform": _qform(header, sizes)}
        stated = [name for name in forms if header[f"{name}_code"] > 0]
        if not stated:
            return Grid.centred(shape, sizes * scale * (-1, 1, 1)), "voxel sizes alone: no sform or qform"
        if len(stated) == 2 and np.linalg.det(forms["sform"][:, :3]) * np.linalg.det(forms["qform"][:, :3]) < 0:
            warnings.warn(
                f"The sform and qform of {path.name} disagree about left and right; the sform is used.", stacklevel=2
            )
        return Grid(shape, np.vstack([forms[stated[0]] * scale, (0, 0, 0, 1)])), stated[0]


def _qform(header: NDArray[Any], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    vector = header["quaternion"].astype(np.float64)
    rest = 1 - vector @ vector
    a, vector = (np.sqrt(rest), vector) if rest > 3e-7 else (0.0, vector / np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * a * cross + 2 * cross @ cross
    return np.column_stack([rotation * sizes * (1, 1, -1 if header["pixdim"][0] < 0 else 1), header["qoffset"]])


def embedded_names(path: Path) -> dict[int, str]:
    """The names in a header extension's label table, where TotalSegmentator puts them."""
    import html

    header = _header(raw.head(path))
    if header is None or not header.itemsize + 4 < header["offset"] < MAX_TEXT_BYTES:
        return {}
    text = raw.head(path, int(header["offset"]))[header.itemsize :].decode(errors="replace")
    labels = re.findall(r'<Label [^<>]{0,200}?Key="(\d{1,9})"[^<>]{0,200}>(?:<!\[CDATA\[([^<]*)\]\]>|([^<]*))<', text)
    return {int(key): name for key, data, plain in labels if int(key) and (name := data or html.unescape(plain))}


@dataclass(frozen=True)
class _Output:
    """A NIfTI-1 file to write. Nothing in it depends on the time, the path or the number of threads."""

    grid: Grid
    n_frames: int | None
    dtype: np.dtype[Any]
    intent: int = 0

    def header(self) -> bytes:
        header = np.zeros((), _V1.newbyteorder("<"))
        header["size"], header["magic"], header["offset"] = 348, b"n+1", 352
        header["dim"] = (4 if self.n_frames else 3, *self.grid.shape, self.n_frames or 1, 1, 1, 1)
        header["datatype"] = next(code for code, name in _TYPES.items() if name == self.dtype.str[1:])
        header["bitpix"], header["intent"] = 8 * self.dtype.itemsize, self.intent
        header["scaling"], header["units"] = (1, 0), _MM_AND_SECONDS
        header["sform"], header["sform_code"] = self.grid.affine[:3], _SCANNER_SPACE
        rotation = self.grid.affine[:3, :3] / self.grid.voxel_mm
        handedness = np.sign(np.linalg.det(rotation))
        header["pixdim"] = (handedness, *self.grid.voxel_mm, 1, 1, 1, 1)
        if np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-4):  # a qform cannot hold a shear
            header["quaternion"] = _quaternion(rotation * (1, 1, handedness))
            header["qoffset"], header["qform_code"] = self.grid.affine[:3, 3], _SCANNER_SPACE
        return header.tobytes() + bytes(4)

    def write(self, path: Path, frames: Iterable[NDArray[Any]]) -> None:
        from isal import igzip_threaded

        # Blocks are cut by size, so the bytes are the same on any number of threads.
        threads, compressed = min(runtime.thread_count(), 8), path.suffix.lower() == ".gz"
        with igzip_threaded.open(path, "wb", 1, threads=threads) if compressed else path.open("wb") as file:
            file.writelines(self._chunks(frames, path.name))

    def _chunks(self, frames: Iterable[NDArray[Any]], name: str) -> Iterator[memoryview]:
        yield memoryview(self.header())
        count = 0
        for frame in frames:
            if frame.shape != self.grid.shape:
                raise PetsegError(f"A frame of shape {frame.shape} does not fit a grid of {self.grid.shape}.")
            step = max(1, 2**20 // (frame.shape[0] * frame.shape[1]))
            for z in range(0, frame.shape[2], step):
                yield np.ascontiguousarray(frame.T[z : z + step], self.dtype).data.cast("B")
            count += 1
        if count != (self.n_frames or 1):
            raise PetsegError(f"{name} was to have {self.n_frames or 1} frames but was given {count}.")


def _quaternion(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """(b, c, d) of the unit quaternion, with a >= 0, from the row of q q^T that has the largest pivot."""
    trace, skew = np.trace(rotation), (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    outer = np.block([[1 + trace, skew], [skew[:, None], rotation + rotation.T + (1 - trace) * np.eye(3)]])
    row = outer[outer.diagonal().argmax()]
    return row[1:] / np.linalg.norm(row) * (-1 if row[0] < 0 else 1)


def write_frames(
    path: str | Path, frames: Iterable[NDArray[Any]], grid: Grid, n_frames: int | None, dtype: DTypeLike = np.float32
) -> None:
    """Write a 4D image frame by frame, gzipped if the name ends in .gz. With `n_frames` None, one frame as 3D."""
    _Output(grid, n_frames, np.dtype(dtype).newbyteorder("<")).write(Path(path), frames)


def write_labels(path: str | Path, labels: Labels, grid: Grid) -> None:
    """Write a 3D label image in the smallest type that holds it."""
    _Output(grid, None, np.min_scalar_type(int(labels.max())).newbyteorder("<"), _LABEL_INTENT).write(
        Path(path), [labels]
    )
