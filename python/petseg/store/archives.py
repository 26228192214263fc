"""The container of `_history.npz` and `_stats.npz`: a JSON record, plain arrays and label images. No pickle."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.runs import Runs

FORMAT_VERSION = 2


class Archive(NamedTuple):
    name: str
    grid: Grid
    record: dict[str, Any]
    arrays: dict[str, NDArray]

    def runs(self, digest: str) -> Runs:
        if f"{digest}_values" not in self.arrays:
            raise PetsegError(f"{self.name} has no image {digest}. Use the list of edits that was written with it.")
        values, lengths = (self.arrays[f"{digest}_{part}"].astype(np.uint32) for part in ("values", "lengths"))
        return Runs(values, lengths.cumsum(dtype=np.uint32))


def narrow(values: Any) -> NDArray:
    """Whole numbers from 0 in the smallest type that holds them."""
    return np.asarray(values, np.min_scalar_type(int(np.max(values, initial=0))))


@contextmanager
def unpacking(path: Path, cure: str) -> Iterator[None]:
    """Turn what goes wrong with a NumPy archive inside a `with` block into one message."""
    try:
        yield
    except PetsegError:
        raise
    except (BadZipFile, EOFError, IndexError, KeyError, TypeError, ValueError) as error:
        raise PetsegError(f"{path.name} is damaged, or not of these labels. {cure}") from error


def read_arrays(path: Path, version: int) -> dict[str, NDArray]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if (found := archive["version"]) > version:
            raise PetsegError(
                f"{path.name} has format version {found}, and this petseg reads up to {version}. Upgrade petseg."
            )
        return dict(archive)


def write_archive(
    path: Path, grid: Grid, record: Mapping[str, Any], arrays: Mapping[str, Any], images: Iterable[Runs]
) -> None:
    content = {"version": FORMAT_VERSION, "shape": grid.shape, "affine": grid.affine, **arrays}
    content["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    for digest, runs in {runs.digest: runs for runs in images}.items():
        content |= {f"{digest}_values": narrow(runs.values), f"{digest}_lengths": narrow(runs.lengths)}
    np.savez(path, allow_pickle=False, **content)


def read_archive(
    path: Path, cure: str = "Move it away: the labels stay, but their edits can no longer be undone."
) -> Archive:
    with unpacking(path, cure):
        arrays = read_arrays(path, FORMAT_VERSION)
        grid = Grid(tuple(arrays["shape"]), arrays["affine"])
        return Archive(path.name, grid, json.loads(arrays["record"].tobytes()), arrays)
