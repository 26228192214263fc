"""Analyze 7.5, with SPM's scale factor, origin and .mat file, as nibabel reads them."""

from math import prod
from pathlib import Path

from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.nifti import dimensions
from petseg.io.images.stored import Stored
from petseg.io.paths import beside, companion
from petseg.io.reading import Reading
from petseg.model.grid import Grid

_HEADER_BYTES = 348


def recognises(head: bytes) -> bool:
    sizes = _HEADER_BYTES.to_bytes(4, "little"), _HEADER_BYTES.to_bytes(4, "big")
    return len(head) >= _HEADER_BYTES and head[:4] in sizes


def read(path: Path, reading: Reading) -> Stored:
    from nibabel import FileHolder, Spm2AnalyzeHeader, Spm2AnalyzeImage

    header = Spm2AnalyzeHeader(raw.head(path, _HEADER_BYTES), check=False)
    shape, n_frames = dimensions(header["dim"], path)
    if not (header["pixdim"][1:3] != 0).all() or (shape[2] > 1 and not header["pixdim"][3]):
        raise PetsegError(f"{path.name} gives no voxel size. Correct the header.")
    data, matrix = companion(path, ".img", ".img.gz"), beside(path, ".mat")
    files = {"header": path, "image": data, "mat": matrix or path.with_suffix(".mat")}
    try:
        image = Spm2AnalyzeImage.from_file_map({kind: FileHolder(str(file)) for kind, file in files.items()})
    except Exception as error:  # nibabel and SciPy raise many kinds
        raise PetsegError(f"{path.name} is a damaged Analyze header ({error}). Export it again.") from error
    proxy = image.dataobj
    if proxy.dtype.kind not in "iuf":
        raise PetsegError(f"{path.name} holds {proxy.dtype}, not real numbers. Save it as float.")
    first = raw.Block(data, proxy.offset, proxy.dtype, float(proxy.slope), float(proxy.inter))
    blocks = first.repeated(n_frames, prod(shape))
    raw.check_blocks(blocks, shape)
    return Stored(
        grid=Grid(shape, image.affine, oriented=matrix is not None),
        n_frames=n_frames,
        read=raw.reader(blocks, shape),
        costly=raw.is_gzip(data),
        origins={
            "format": "Analyze",
            "grid": "SPM .mat file" if matrix else "voxel sizes alone",
            "values": f"{proxy.dtype.name} x {proxy.slope:g} + {proxy.inter:g}",
        },
    )
