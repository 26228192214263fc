"""MetaImage (.mha, or .mhd with its data file).

SimpleITK reads the header. The voxels are streamed here, since it would hold a compressed scan in memory whole.
"""

import re
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import check_size
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.io.images.text_header import TextHeader
from petseg.io.paths import companion
from petseg.io.reading import Reading
from petseg.model.grid import LPS_TO_RAS, Grid

_HEADER_BYTES = 2**20


def recognises(head: bytes) -> bool:
    return all(re.search(rb"(?m)^[ \t]*%s[ \t]*=" % key, head) for key in (b"NDims", b"DimSize"))


def read(path: Path, reading: Reading) -> Stored:
    header, header_bytes = _header(path)
    sizes = [int(size) for size in header.numbers("DimSize")]
    channels = header.integer("ElementNumberOfChannels", default=1)
    if len(sizes) != header.integer("NDims") or not (len(sizes) == 3 or (len(sizes), channels) == (4, 1)):
        raise PetsegError(f"{path.name} has the sizes {sizes[:9]}, not (x, y, z) or (x, y, z, frames).")
    x, y, z, n_frames, *_ = *sizes, channels
    check_size((x, y, z), n_frames, path.name)
    if not header.text("ElementSpacing", "ElementSize"):
        raise PetsegError(f"{path.name} gives no voxel size. Add a line 'ElementSpacing = ...' in millimetres.")
    affine, dtype = _by_itk(path)
    first = _first_block(header, header_bytes, dtype, prod(sizes) * channels)
    oriented = bool(header.text("TransformMatrix", "Rotation", "Orientation", "Offset", "Position", "Origin"))
    layout = ([channels, *sizes], (1, 2, 3)) if channels > 1 else (sizes, (0, 1, 2))
    return Stored(
        grid=Grid((x, y, z), affine, oriented),
        n_frames=n_frames,
        read=raw.array_reader(first, *layout),
        costly=first.packed_at is not None or channels > 1,
        origins={
            "format": "MetaImage",
            "grid": "TransformMatrix and Offset" if oriented else "voxel sizes alone",
            "values": dtype.name,
        },
    )


def _header(path: Path) -> tuple[TextHeader, int]:
    """The keys, of which ElementDataFile is the last, and their size in bytes."""
    found = re.match(rb"(?s).*?ElementDataFile[^\n]*\n?", raw.head(path, _HEADER_BYTES))
    if not found:
        raise PetsegError(f"{path.name} is truncated or damaged: it lacks ElementDataFile. Copy or export it again.")
    pairs = (line.partition("=") for line in found[0].decode(errors="replace").splitlines())
    return TextHeader(path, ((key, value) for key, _, value in pairs)), found.end()


def _by_itk(path: Path) -> tuple[NDArray[np.float64], np.dtype[Any]]:
    """The affine, and the type of the voxels."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    try:
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        dtype = SimpleITK.GetArrayFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1][:200]
        raise PetsegError(f"{path.name} is truncated or damaged MetaImage ({reason}). Export it again.") from error
    steps = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps[:3, :3], reader.GetOrigin()[:3]])
    return LPS_TO_RAS @ affine, dtype


def _first_block(header: TextHeader, header_bytes: int, dtype: np.dtype[Any], count: int) -> raw.Block:
    def is_true(*keys: str) -> bool:
        return header.text(*keys).lower().startswith(("t", "1"))

    named = header.text("ElementDataFile")
    if named.upper().startswith("LIST") or "%" in named or (header.text("BinaryData") and not is_true("BinaryData")):
        raise PetsegError(f"The voxels of {header.path.name} are text, or in several files. Save it as one .mha file.")
    local = named.upper() == "LOCAL"
    data = header.path if local else companion(header.path, ".raw", named=named)
    dtype = dtype.newbyteorder(">" if is_true("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<")
    start = header.integer("HeaderSize", default=0) or (header_bytes if local else 0)
    if is_true("CompressedData"):
        return raw.Block(data, 0, dtype, packed_at=max(start, 0))
    # A HeaderSize of -1 means that the voxels end with the file.
    return raw.Block(data, data.stat().st_size - count * dtype.itemsize if start == -1 else start, dtype)
