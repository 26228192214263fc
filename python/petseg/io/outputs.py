"""Writing a set of files whole or not at all, and one command at a time.

The files are written to a scratch folder, then a journal of the changes, and then they are renamed into place. An error
puts back what was there. After a kill, whoever next locks the folder finds the journal and completes the changes.
"""

import errno
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from petseg._base import runtime
from petseg._core import PetsegError

_SCRATCH = ".petseg-"
_LOCK = ".petseg.lock"
_JOURNAL = ".journal"
_ABANDONED_S = 2 * 86_400
_PATIENCE_S = 900


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from reading or writing results in `folder` during a `with` block. It may be nested."""
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield
        return
    from filelock import FileLock, Timeout

    path = folder.resolve() / _LOCK
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        try:
            with runtime.stage(f"Waiting for another command that uses {folder}"):
                lock.acquire(timeout=_PATIENCE_S)
        except Timeout:
            raise PetsegError(f"Another command is still using {folder}. Try again when it has ended.") from None
    try:
        if lock.lock_counter == 1:
            _recover(folder)
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # filelock makes a waiting process open the file anew
                path.unlink()
        lock.release()


@contextmanager
def staged(folder: Path, *, force: bool, removing: Sequence[Path] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once the `with` block has written them all.

    The files of `folder` that are in `removing` by then go in the same step.
    """
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
        with TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
            yield Path(scratch)
            with locked(folder):
                _commit(Path(scratch), [file.name for file in removing], force)
    except BaseException as error:
        with suppress(OSError):
            for place in made:
                place.rmdir()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise PetsegError(
                f"There is no room to write in {folder} ({error.strerror}). Nothing there was changed. "
                "Free some disk space, or choose another place."
            ) from None
        raise


def folder_of(place: Path) -> Path:
    """A folder itself, or the one that a file is in."""
    return place if place.is_dir() else place.parent


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # a file system without links
        shutil.copy2(source, target)


def _commit(scratch: Path, removing: list[str], force: bool) -> None:
    """Make the changes. Should one fail, or Ctrl-C come between them, put back what was there."""
    folder, names = scratch.parent, sorted(file.name for file in scratch.iterdir())
    taken = [name for name in names if os.path.lexists(folder / name)]
    for name in taken:
        if not force or (folder / name).is_dir():
            raise _exists(folder / name)
        with (scratch / name).open("rb+") as file:
            os.fsync(file.fileno())  # only data that are on the disk may replace others
    earlier = scratch / _SCRATCH
    earlier.mkdir()
    for name in [*taken, *removing]:
        _link_or_copy(folder / name, earlier / name)
    try:
        (scratch / _JOURNAL).write_text(json.dumps({"move": names, "remove": removing}), "utf-8")
        _carry_out(scratch, names, removing)
    except BaseException:
        (scratch / _JOURNAL).unlink(missing_ok=True)
        for name in (name for name in [*names, *removing] if not (scratch / name).exists()):
            if name in taken or name in removing:
                (earlier / name).replace(folder / name)
            else:
                (folder / name).unlink()
        raise


def _carry_out(scratch: Path, names: list[str], removing: list[str]) -> None:
    for name in names:
        if (scratch / name).exists():
            (scratch / name).replace(scratch.parent / name)
    for name in removing:
        (scratch.parent / name).unlink(missing_ok=True)
    (scratch / _JOURNAL).unlink()


def _recover(folder: Path) -> None:
    """Complete the changes of a command that was killed while it held the lock."""
    for journal in folder.glob(f"{_SCRATCH}*/{_JOURNAL}"):
        with suppress(json.JSONDecodeError):  # cut short, so no change had begun
            changes = json.loads(journal.read_text("utf-8"))
            names, removing = ([Path(name).name for name in changes[key]] for key in ("move", "remove"))
            _carry_out(journal.parent, names, removing)
        shutil.rmtree(journal.parent, ignore_errors=True)


def _sweep(folder: Path) -> None:
    """Remove the scratch folders that killed runs left long ago."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            is_old = all(time.time() - file.stat().st_mtime > _ABANDONED_S for file in (scratch, *scratch.iterdir()))
            if is_old and not (scratch / _JOURNAL).exists():
                shutil.rmtree(scratch)


def named(folder: Path, prefix: str) -> list[Path]:
    """The files whose name is `prefix` followed by further entities or by an extension."""
    present = sorted(folder.iterdir()) if folder.is_dir() else []
    return [file for file in present if file.name.startswith((f"{prefix}_", f"{prefix}."))]


def check_free(folder: Path, prefix: str, *, force: bool) -> None:
    """Refuse now, rather than after the work, a folder where the files that begin with `prefix` cannot go."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise PetsegError(f"{nearest} is not a folder. Choose another place for the results.")
    if not os.access(nearest, os.W_OK):
        raise PetsegError(f"You may not write in {nearest}. Choose another place for the results.")
    if not force and (earlier := named(folder, prefix)):
        raise _exists(earlier[0])


def _exists(file: Path) -> PetsegError:
    if file.is_dir():
        return PetsegError(f"{file} is a folder, where a file is to go. Choose another place.")
    return PetsegError(f"{file} exists. Choose another place, or overwrite it with --force.")
