"""Voxels stored one after another in a file, plain or gzipped: the body of most formats."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box, spans
from petseg._base.limits import MAX_VOXELS
from petseg._core import PetsegError
from petseg.model.scan import Selective

HEADERLESS = (".img", ".i33", ".i", ".v", ".raw", ".dat")
"""The extensions of files that may hold voxels alone."""

_GZIP = b"\x1f\x8b\x08"
_CHUNK_BYTES = 2**19  # converted while it is still in the processor's cache
_MAPPED_BYTES = 2**22  # a smaller frame is copied as quickly
_READ_AROUND_BYTES = 2**16  # the system maps at least this much around a page that is touched
BEST_DEFLATE_RATIO = 1032


@dataclass(frozen=True)
class Block:
    """One frame: value = stored x slope + intercept. The slope may be one number for each plane.

    Where a gzip or zlib stream follows a plain header, it begins at `packed_at`, and `offset` counts within it.
    """

    path: Path
    offset: int
    dtype: np.dtype[Any]
    slope: float | Sequence[float] = 1.0
    intercept: float = 0.0
    packed_at: int | None = None

    @property
    def is_unscaled(self) -> bool:
        return bool(np.all(np.equal(self.slope, 1))) and not self.intercept

    @property
    def is_float32(self) -> bool:
        """Whether the stored bytes can be used as they lie."""
        return self.dtype == np.float32 and self.is_unscaled and self.offset % 4 == 0

    def repeated(self, n_frames: int, n_voxels: int) -> list["Block"]:
        """This frame and those that follow it without a gap."""
        return [replace(self, offset=self.offset + index * n_voxels * self.dtype.itemsize) for index in range(n_frames)]


def is_gzip(path: Path) -> bool:
    # Headerless voxels can begin with any bytes, so where there is no header to follow, the name must agree.
    with path.open("rb") as file:
        return file.read(3) == _GZIP and path.suffix.lower() not in HEADERLESS


class _ZlibReader(io.RawIOBase):
    """A zlib stream as a file that is read from start to end. The library has this for gzip only."""

    def __init__(self, packed: BinaryIO) -> None:
        from isal import igzip_lib

        self._packed, self._inflater = packed, igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not (data or self._inflater.eof):
            more = self._packed.read(_CHUNK_BYTES) if self._inflater.needs_input else None
            data = self._inflater.decompress(more or b"", min(len(buffer), 8 * _CHUNK_BYTES))
            if more == b"" and not (data or self._inflater.eof):
                raise EOFError("the stream ends early")
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        """Frames follow each other without gaps, so the stream is already there."""
        return offset


def gzip_errors() -> tuple[type[Exception], ...]:
    from isal import igzip, isal_zlib

    return EOFError, igzip.BadGzipFile, isal_zlib.error  # type: ignore[return-value]


@contextmanager
def opened(path: Path, packed_at: int | None = None) -> Iterator[BinaryIO]:
    """The file's bytes, inflated if it is gzipped."""
    if packed_at is None and not is_gzip(path):
        with path.open("rb", buffering=0) as file:
            yield file
        return
    from isal import igzip

    try:
        with path.open("rb") as packed:
            packed.seek(min(packed_at or 0, path.stat().st_size))
            with igzip.open(packed, "rb") if packed.peek(3).startswith(_GZIP) else _ZlibReader(packed) as file:
                yield file  # type: ignore[misc]
    except gzip_errors() as error:
        raise _damaged(path, f"its compressed data are broken ({error})") from None


def head(path: Path, size: int = 1024) -> bytes:
    """The first bytes, by which a format is recognised."""
    with opened(path) as file:
        return file.read(size)


def check_blocks(blocks: Sequence[Block], shape: Sequence[int]) -> None:
    """Refuse, without reading the voxels, a header that promises more than its files hold."""
    for path, group in groupby(blocks, lambda block: block.path):
        own = list(group)
        if any(block.offset < 0 or not np.isfinite(np.append(block.slope, block.intercept)).all() for block in own):
            raise _damaged(path, "its header has an impossible data offset or scale factor")
        promised = max(block.offset + prod(shape) * block.dtype.itemsize for block in own)
        size = path.stat().st_size
        # A gzip file shows that it is cut short only when it is inflated.
        if promised > size * (BEST_DEFLATE_RATIO if own[0].packed_at is not None or is_gzip(path) else 1):
            raise _damaged(path, f"the header promises {promised} bytes, more than a file of {size} can hold")


def reader(blocks: Sequence[Block], shape: Sequence[int]) -> Callable[[], Iterator[NDArray[Any]]]:
    """What starts a pass over the frames. Plain files can also be read in parts."""
    whole = partial(read_blocks, blocks, shape)
    files = {(block.path, block.packed_at) for block in blocks}
    if any(packed_at is not None or is_gzip(path) for path, packed_at in files):
        return whole
    is_mapped = 4 * prod(shape) >= _MAPPED_BYTES and all(block.is_float32 for block in blocks)

    def parts(frames: range, box: Box) -> Iterator[NDArray[Any]]:
        for block in blocks[frames.start : frames.stop]:
            with opened(block.path) as file:
                part = (mapped_part if is_mapped else _read_part)(file, block, shape, box)
            yield part
            del part

    return Selective.of(parts, len(blocks)) if is_mapped else Selective(whole, parts)


def read_blocks(blocks: Sequence[Block], shape: Sequence[int]) -> Iterator[NDArray[Any]]:
    """One pass over the frames. A file stays open between its frames, so a gzip stream is inflated once."""
    for path, group in groupby(blocks, lambda block: block.path):
        *others, last = group
        with opened(path, last.packed_at) as file:
            for block in others:
                yield _read(file, block, shape)
            frame = _read(file, last, shape)
            file.read(1)  # reaching the end of a gzip stream verifies its checksum
        yield frame
        del frame


def array_reader(first: Block, sizes: Sequence[int], spatial: Sequence[int]) -> Callable[[], Iterator[NDArray[Any]]]:
    """What starts a pass over one stored array, whose axes `spatial` are x, y and z and whose other axis is time."""
    shape = [sizes[axis] for axis in spatial]
    if list(spatial) == [0, 1, 2]:
        blocks = first.repeated(prod(sizes[3:]), prod(shape))
        check_blocks(blocks, shape)
        return reader(blocks, shape)
    if prod(sizes) > 4 * MAX_VOXELS:
        raise PetsegError(f"{first.path.name} is past the limit for interleaved frames. Save it with time last.")
    check_blocks([first], sizes)

    def interleaved() -> Iterator[NDArray[Any]]:
        # The frames' values alternate in the file, as in Slicer's sequences, so they can only be read all at once.
        (flat,) = read_blocks([first], (sizes[0], sizes[1], prod(sizes[2:])))
        return map(np.asfortranarray, np.moveaxis(flat.reshape(sizes, order="F"), spatial, [1, 2, 3]))

    return interleaved


def mapped_part(file: BinaryIO, block: Block, shape: Sequence[int], box: Box) -> NDArray[Any]:
    """A box of a frame that `is_float32`, as a read-only view of the system's cache of the file."""
    try:
        part = np.asarray(np.memmap(file, block.dtype, "r", block.offset, tuple(shape), "F"))[box]
    except (OSError, ValueError):  # the file system cannot map files, or the file has shrunk and reading will say so
        return _read_part(file, block, shape, box)
    # Touching a row here and there has the disk read now, while the frame before this one is in use.
    part[0, :: 1 + _READ_AROUND_BYTES // part.strides[1]].max()
    return part


def _read_part(file: BinaryIO, block: Block, shape: Sequence[int], box: Box) -> NDArray[np.float32]:
    """Only the box's rows are read, from each of its planes."""
    columns, rows, planes = spans(box, shape)
    slopes = np.broadcast_to(np.asarray(block.slope, np.float64), shape[2])
    part = np.empty((len(planes), len(rows), len(columns)), np.float32)
    stored = np.empty((len(rows), shape[0]), block.dtype)
    for z, out in zip(planes, part, strict=True):
        file.seek(block.offset + (z * shape[1] + rows.start) * stored[0].nbytes)
        rescale(fill(file, stored, block.path)[:, box[0]], slopes[z], block.intercept, out)
    return part.T


def _read(file: BinaryIO, block: Block, shape: Sequence[int]) -> NDArray[Any]:
    file.seek(block.offset)
    slopes = np.broadcast_to(np.asarray(block.slope, np.float64), shape[2])
    if block.is_unscaled and block.dtype.isnative and block.dtype.itemsize <= 4:
        return fill(file, np.empty(shape[::-1], block.dtype), block.path).T
    frame = np.empty(shape[::-1], np.float32)
    step = max(1, _CHUNK_BYTES // frame[0].nbytes)
    chunk = np.empty((step, *frame.shape[1:]), block.dtype)
    for z in range(0, len(frame), step):
        planes = frame[z : z + step]
        stored = fill(file, chunk[: len(planes)], block.path)
        rescale(stored, slopes[z : z + step, None, None], block.intercept, planes)
    return frame.T


def rescale(stored: NDArray[Any], slope: Any, intercept: float, out: NDArray[np.float32]) -> None:
    """Write stored x slope + intercept to `out`, in float64 where float32 would lose the stored digits."""
    with np.errstate(over="ignore", invalid="ignore"):
        if intercept or not np.can_cast(stored.dtype, np.float32):
            out[...] = stored * np.asarray(slope, np.float64) + intercept
        else:
            out[...] = stored
            out *= np.asarray(slope, np.float32)


def fill(file: BinaryIO, array: NDArray[Any], path: str | Path) -> NDArray[Any]:
    """Read straight into a C-ordered array."""
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        # An inflater makes a copy of all that it is asked for at once.
        count = file.readinto(rest[:_CHUNK_BYTES])  # type: ignore[attr-defined]
        if not count:
            raise _damaged(Path(path), "it ends in the middle of a frame")
        rest = rest[count:]
    return array


def _damaged(path: Path, why: str) -> PetsegError:
    return PetsegError(f"{path.name} is truncated or damaged: {why}. Copy or export it again.")
