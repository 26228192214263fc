"""MetaImage (.mha, or .mhd with its data file), read by SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import check_size
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.reading import Reading
from petseg.io.images.stored import Stored
from petseg.io.images.text_header import TextHeader
from petseg.io.paths import companion
from petseg.model.grid import LPS_TO_RAS, Grid

_HEADER_BYTES = 2**20


def recognises(head: bytes) -> bool:
    return all(re.search(rb"(?m)^[ \t]*%s[ \t]*=" % key, head) for key in (b"NDims", b"DimSize"))


def read(path: Path, reading: Reading) -> Stored:
    header = _header(path)
    sizes, channels = header.numbers("DimSize"), header.integer("ElementNumberOfChannels", default=1)
    if len(sizes) not in (3, 4) or (len(sizes) == 4 and channels != 1):
        raise PetsegError(f"{path.name} has the sizes {header.text('DimSize')}, not (x, y, z) or (x, y, z, frames).")
    x, y, z, n_frames, *_ = map(int, (*sizes, channels))
    check_size((x, y, z), n_frames, path.name)
    if not header.text("ElementSpacing", "ElementSize"):
        raise PetsegError(f"{path.name} gives no voxel size. Add a line 'ElementSpacing = ...' in millimetres.")
    compressed = header.text("CompressedData").lower() == "true"
    with _reader(path) as reader:
        import SimpleITK

        value = SimpleITK.GetArrayFromImage(SimpleITK.Image([1, 1], reader.GetPixelID()))
        _check_data(header, prod((x, y, z, n_frames)) * value.itemsize, compressed)
        directions = np.reshape(reader.GetDirection(), (len(sizes), -1)) * reader.GetSpacing()
        placed = np.column_stack([directions[:3, :3], reader.GetOrigin()[:3]])
    oriented = bool(header.text("TransformMatrix", "Rotation", "Orientation", "Offset", "Position", "Origin"))
    whole = compressed or len(sizes) == 3
    return Stored(
        grid=Grid((x, y, z), LPS_TO_RAS @ np.vstack([placed, (0, 0, 0, 1)]), oriented),
        n_frames=n_frames,
        read=partial(_all_at_once if whole else _one_by_one, path),
        costly=compressed or channels > 1,
        origins={
            "format": "MetaImage",
            "grid": "TransformMatrix and Offset" if oriented else "voxel sizes alone",
            "values": value.dtype.name,
        },
    )


def _header(path: Path) -> TextHeader:
    """The keys that are checked before SimpleITK acts on them. ElementDataFile is the last."""
    found = re.match(rb"(?s).*?ElementDataFile[^\r\n]*", raw.head(path, _HEADER_BYTES))
    if not found:
        raise PetsegError(f"{path.name} is truncated or damaged: it lacks ElementDataFile. Copy or export it again.")
    pairs = (line.partition("=") for line in found[0].decode(errors="replace").splitlines())
    return TextHeader(path, ((key, value) for key, _, value in pairs))


def _check_data(header: TextHeader, promised: int, compressed: bool) -> None:
    named = header.text("ElementDataFile")
    data = header.path if named.upper() == "LOCAL" else companion(header.path, ".raw", named=named)
    if data != header.path and data.name != named.removeprefix("./"):
        raise PetsegError(f"{header.path.name} names the data file {named!r}. Change that line to {data.name}.")
    if promised > data.stat().st_size * (raw.BEST_DEFLATE_RATIO if compressed else 1):
        raise PetsegError(f"{data.name} is truncated: the header promises {promised} bytes. Copy or export it again.")


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    try:
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        yield reader
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1][:200]
        raise PetsegError(f"{path.name} is truncated or damaged MetaImage ({reason}). Export it again.") from error


def _voxels(reader: Any) -> NDArray[Any]:
    from SimpleITK import GetArrayFromImage

    return GetArrayFromImage(reader.Execute()).T


def _one_by_one(path: Path) -> Iterator[NDArray[Any]]:
    with _reader(path) as reader:
        *shape, n_frames = reader.GetSize()
        for index in range(n_frames):
            reader.SetExtractIndex((0, 0, 0, index))
            reader.SetExtractSize((*shape, 1))
            yield _voxels(reader)[..., 0]


def _all_at_once(path: Path) -> Iterator[NDArray[Any]]:
    """A compressed file, and one whose frames are the channels of its voxels, cannot be read in parts."""
    with _reader(path) as reader:
        voxels = _voxels(reader)
        if reader.GetDimension() == 4:
            voxels = np.moveaxis(voxels, 3, 0)
    return map(np.asfortranarray, voxels if voxels.ndim == 4 else voxels[None])
