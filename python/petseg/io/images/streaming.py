"""Passes over a scan that overlap reading with computing, and repeat no costly work that can be kept."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.model.scan import Volume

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
    copies: list[list[Volume] | _Spill] = []
    large = 4 * stored.grid.n_voxels > _SMALL_FRAME_BYTES and stored.n_frames > 1
    ahead: Callable[[Iterator[Volume]], Iterator[Volume]] = _ahead if large else iter

    def first_pass() -> Iterator[Volume]:
        copy: list[Volume] | _Spill | None = None
        if keep and stored.costly:
            copy = [] if _is_kept(stored) else _Spill.if_room(stored)
        # Writing a frame takes about as long as inflating one, so the reading thread is spared it.
        frames = ahead(map(_as_volume, stored.read()))
        for count in range(1, stored.n_frames + 1):  # enumerate would hold each frame while the next is read
            frame = next(frames)
            try:
                if copy is not None:
                    copy.append(frame)
                    if count == stored.n_frames:
                        copies[:] = [copy]
            except OSError:  # the disk has filled, so later passes read the source again
                copy = None
            yield frame
            del frame

    def read() -> Iterator[Volume]:
        if not copies:
            return first_pass()
        return iter(copies[0]) if _is_kept(stored) else ahead(iter(copies[0]))

    return read


class _Spill:
    """Decoded frames in a temporary file without a name, which the system removes however the process ends."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._lock = threading.Lock()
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

    def append(self, frame: Volume) -> None:
        self._file.write(frame.T.data)
        self._file.flush()

    def __iter__(self) -> Iterator[Volume]:
        return (_as_volume(self._read(index).T) for index in range(self._stored.n_frames))

    def _read(self, index: int) -> Volume:
        with self._lock:
            self._file.seek(4 * self._stored.grid.n_voxels * index)
            return raw.fill(self._file, np.empty(self._stored.grid.shape[::-1], np.float32), "The temporary copy")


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
