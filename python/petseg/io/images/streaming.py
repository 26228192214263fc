"""Passes over a scan that overlap reading with computing, and repeat no costly work that can be kept."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from petseg._base.arrays import WHOLE
from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.model.scan import Selective, Volume, parts_of

KEPT_BYTES = 2**30
_SMALL_FRAME_BYTES = 2**18  # read sooner than it is handed from one thread to another


def _is_kept(stored: Stored) -> bool:
    """Whether the frames stay in memory after the first pass."""
    return stored.costly and 4 * stored.grid.n_voxels * stored.n_frames <= KEPT_BYTES


def memory(stored: Stored, *, keep: bool) -> int:
    """The bytes that passes take: the frame in use and the next, or all that are kept."""
    return 4 * stored.grid.n_voxels * (stored.n_frames if keep and _is_kept(stored) else min(2, stored.n_frames))


def passes(stored: Stored, *, keep: bool) -> Callable[[], Iterator[Volume]]:
    """The `read` of a Scan."""
    large = 4 * stored.grid.n_voxels > _SMALL_FRAME_BYTES and stored.n_frames > 1
    ahead: Callable[[Iterator[Volume]], Iterator[Volume]] = _ahead if large else iter

    def decode(first: int = 0) -> Iterator[Volume]:
        return ahead(map(_as_volume, islice(stored.read(), first, None)))

    if isinstance(source := stored.read, Selective) and not stored.costly:
        return Selective(decode, lambda frames, box: ahead(source.parts(frames, box)))
    if not (keep and stored.costly):
        return decode
    copy: list[Volume] | _Spill | None = [] if _is_kept(stored) else _Spill.if_room(stored)
    if copy is None:
        return decode
    decoded = _Decoded(decode, copy, stored.n_frames)

    def read() -> Iterator[Volume]:
        return ahead(decoded.frames()) if isinstance(copy, _Spill) and decoded.is_whole else decoded.frames()

    # The copy's frames are in memory or mapped, so a box of them costs no more than the box.
    return Selective(read, partial(parts_of, read))


class _Decoded:
    """Frames that are decoded once and then copied, also where a pass stops early or two run side by side."""

    def __init__(self, decode: Callable[[int], Iterator[Volume]], copy: "list[Volume] | _Spill", n_frames: int) -> None:
        self._decode, self._copy, self._n_frames = decode, copy, n_frames
        self._source: Iterator[Volume] | None = None
        self._has_room = True
        self._lock = threading.Lock()

    @property
    def is_whole(self) -> bool:
        return len(self._copy) == self._n_frames

    def frames(self) -> Iterator[Volume]:
        for index in range(self._n_frames):
            frame = self._frame(index)
            if frame is None:
                yield from self._decode(index)
                return
            yield frame
            del frame

    def _frame(self, index: int) -> Volume | None:
        """None if it is not in the copy and the disk has filled."""
        with self._lock:
            if index < len(self._copy):
                return self._copy[index]
            if not self._has_room:
                return None
            # The source is taken out while it runs, so that after an error the next pass starts a new one.
            source, self._source = self._source or self._decode(index), None
            frame = next(source)
            try:
                self._copy.append(frame)
            except OSError:
                self._has_room = False
            if self._has_room and not self.is_whole:
                self._source = source
            return frame


class _Spill:
    """Decoded frames in a temporary file without a name, which the system removes however the process ends."""

    def __init__(self, stored: Stored) -> None:
        self._shape, self._count = stored.grid.shape, 0
        self._frame_bytes = 4 * stored.grid.n_voxels
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def if_room(cls, stored: Stored) -> "_Spill | None":
        try:
            folder = Path(tempfile.gettempdir()).resolve()
            roomy = 4 * stored.grid.n_voxels * stored.n_frames <= shutil.disk_usage(folder).free / 4
            return cls(stored) if roomy and not _is_in_memory(folder) else None
        except OSError:
            return None

    def __len__(self) -> int:
        return self._count

    def append(self, frame: Volume) -> None:
        self._file.seek(self._count * self._frame_bytes)
        self._file.write(frame.T.data)
        self._file.flush()
        self._count += 1

    def __getitem__(self, index: int) -> Volume:
        block = raw.Block(Path("The temporary copy"), index * self._frame_bytes, np.dtype(np.float32))
        return _as_volume(raw.mapped_part(self._file, block, self._shape, WHOLE))


def _is_in_memory(folder: Path) -> bool:
    """Whether it is on a tmpfs, as /tmp often is on Linux."""
    table = Path("/proc/self/mounts")
    mounts = (line.split()[1:3] for line in table.read_text(errors="replace").splitlines()) if table.exists() else ()
    kinds = {len(place): kind for place, kind in mounts if folder.is_relative_to(place)}
    return bool(kinds) and kinds[max(kinds)] in ("tmpfs", "ramfs")


def _as_volume(frame: np.ndarray) -> Volume:
    volume = np.asfortranarray(frame, np.float32)
    volume.flags.writeable = False
    return volume


def _ahead(frames: Iterator[Volume]) -> Iterator[Volume]:
    """The same frames, each read on a second thread while the one before it is in use."""
    reader = ThreadPoolExecutor(1, "petseg-read")
    try:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame
            del frame
    finally:
        reader.shutdown(wait=False)
