"""NRRD images, as one file or with a detached header. pynrrd reads the header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.limits import check_size
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.io.paths import companion
from petseg.io.reading import Reading
from petseg.model.grid import Grid

_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_C_TYPES = {"char": "int8", "short": "int16", "int": "int32", "longlong": "int64", "float": "f4", "double": "f8"}
_MILLIMETRES = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1e3, "um": 1e-3, "micron": 1e-3, "microns": 1e-3}


def recognises(head: bytes) -> bool:
    return head.startswith(b"NRRD")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn the many errors that a damaged file gives into ours."""
    from nrrd import NRRDError

    try:
        yield
    except PetsegError:
        raise
    except (NRRDError, ValueError, TypeError, LookupError, StopIteration) as error:
        raise PetsegError(f"{path.name} is truncated or damaged NRRD ({error!r}). Save it again.") from error


def read_header(path: Path) -> tuple[dict[str, Any], int]:
    """The fields, and the size of the header in bytes."""
    import nrrd

    with path.open("rb") as file, parsing(path), np.errstate(invalid="ignore"):
        # Given bytes, pynrrd would drop every letter that is not ASCII. Slicer writes UTF-8.
        header = nrrd.read_header(line.decode(errors="replace") for line in iter(file.readline, b""))
        return header, file.tell()


def read(path: Path, reading: Reading) -> Stored:
    header, header_bytes = read_header(path)
    with parsing(path):
        sizes = [int(size) for size in header["sizes"]]
        spatial = _spatial_axes(header, path)
        x, y, z = (sizes[axis] for axis in spatial)
        n_frames = next((size for axis, size in enumerate(sizes) if axis not in spatial), 1)
        check_size((x, y, z), n_frames, path.name)
        grid, first = _grid(header, (x, y, z), spatial, path), _first_block(header, header_bytes, prod(sizes), path)
    return Stored(
        grid=grid,
        n_frames=n_frames,
        read=raw.array_reader(first, sizes, spatial),
        costly=first.packed_at is not None or spatial != [0, 1, 2],
        origins={
            "format": "NRRD",
            "grid": "space directions and origin" if grid.oriented else "voxel sizes alone",
            "values": first.dtype.name,
        },
    )


def _spatial_axes(header: dict[str, Any], path: Path) -> list[int]:
    count = len(header["sizes"])
    if "space directions" in header:
        # ITK writes time as a fourth direction, of a space with four dimensions.
        axes = np.flatnonzero(np.nan_to_num(np.array(header["space directions"], np.float64))[:, :3].any(axis=1))
    else:
        kinds = header.get("kinds", ["domain"] * count)
        axes = np.flatnonzero(np.isin(kinds, ("domain", "space")) & np.isfinite(header.get("spacings", 1)))[:3]
    if len(axes) != 3 or count > 4:
        raise PetsegError(f"{path.name} has the sizes {header['sizes']}, not three of space and one of time.")
    return axes.tolist()


def _grid(header: dict[str, Any], shape: tuple[int, int, int], spatial: list[int], path: Path) -> Grid:
    if "space directions" in header:
        steps, units = np.array(header["space directions"], np.float64)[spatial, :3].T, header.get("space units", [""])
    elif "spacings" in header:
        steps, units = np.diag(header["spacings"][spatial]), header.get("units", [""] * 4)[spatial[0] :]
    else:
        raise PetsegError(f"{path.name} gives no voxel size. Add a line 'spacings: ...' in millimetres to its header.")
    placed = np.column_stack([steps, header.get("space origin", (0, 0, 0))[:3]]) * _MILLIMETRES[units[0].lower()]
    words = header.get("space", "").lower().removesuffix("time").rstrip("-").split("-")
    signs = _TO_RAS.get(words[0][:3] if len(words) == 1 else "".join(word[0] for word in words))
    # Where no space is named, ITK's own files are in LPS.
    itk = (-1, -1, 1) if "space directions" in header else (1, 1, 1)
    affine = np.vstack([placed * np.array(signs or itk)[:, None], (0, 0, 0, 1)])
    return Grid(shape, affine, oriented=signs is not None and "space directions" in header)


def _first_block(header: dict[str, Any], header_bytes: int, count: int, path: Path) -> raw.Block:
    encoding = header["encoding"].lower()
    if encoding not in ("raw", "gzip", "gz") or header.get("line skip", header.get("lineskip")):
        raise PetsegError(f"The voxels of {path.name} are not plain raw or gzip data. Save it with such an encoding.")
    named = header.get("data file", header.get("datafile"))
    data, start = (companion(path, named=named), 0) if named else (path, header_bytes)
    dtype = _dtype(header["type"]).newbyteorder(">" if header.get("endian") == "big" else "<")
    skip = int(header.get("byte skip", header.get("byteskip", 0)))
    if encoding != "raw":
        return raw.Block(data, skip, dtype, packed_at=start)
    # A skip of -1 means that the voxels end with the file.
    return raw.Block(data, data.stat().st_size - count * dtype.itemsize if skip == -1 else start + skip, dtype)


def _dtype(name: str) -> np.dtype[Any]:
    """NRRD spells types as C does: "unsigned short", "uint16_t" and so on."""
    bare = re.sub(r"^(unsigned|signed|u) ?|_t$|(?<=[tg]) int$| ", "", name)
    if not re.fullmatch(r"int(8|16|32|64)|f[48]", bare := _C_TYPES.get(bare, bare)):
        raise ValueError(f"the type {name}")
    return np.dtype("u" * name.startswith("u") + bare)
