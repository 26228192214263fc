"""3D Slicer's .seg.nrrd, and plain NRRD label maps."""

import re
from collections.abc import Iterator
from itertools import count
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from petseg._base.limits import MAX_LABEL, MAX_VOXELS, check_size
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.labels.label_tables import hex_color
from petseg.io.labels.masks import combine, to_labels
from petseg.model.grid import Grid
from petseg.model.segmentation import Segmentation

_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_C_TYPES = {"char": "int8", "short": "int16", "int": "int32", "longlong": "int64", "float": "f4", "double": "f8"}


def read(path: Path) -> Segmentation:
    try:
        with path.open("rb") as file:
            header = nrrd.read_header(file)
            layers, grid = _layers(header, file, path)
        segments: dict[int, dict[str, str]] = {}
        for key, value in header.items():
            if found := re.fullmatch(r"Segment(\d+)_(\w+)", key):
                segments.setdefault(int(found[1]), {})[found[2]] = value
        return _segments(layers, [segments[number] for number in sorted(segments)], grid, path)
    except PetsegError:
        raise
    except (nrrd.NRRDError, ValueError, TypeError, LookupError, *raw.gzip_errors()) as error:
        raise PetsegError(f"{path.name} is truncated or damaged NRRD ({error!r}). Save it again.") from error


def _layers(header: dict[str, Any], file: BinaryIO, path: Path) -> tuple[NDArray[Any], Grid]:
    """The voxels with shape (layers, x, y, z), and their grid."""
    encoding = header["encoding"].lower()
    if encoding not in ("raw", "gzip", "gz") or {"data file", "datafile", "byte skip", "line skip"} & {*header}:
        raise PetsegError(f"{path.name} is not one NRRD file with raw or gzip data. Save it as .seg.nrrd or .nrrd.")
    sizes = [int(size) for size in header["sizes"]]
    directions = np.array(header["space directions"], np.float64)
    spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))
    x, y, z = (sizes[axis] for axis in spatial)
    check_size((x, y, z), prod(sizes) // max(1, x * y * z), path.name)
    dtype = _dtype(header["type"]).newbyteorder(">" if header.get("endian") == "big" else "<")
    held = (path.stat().st_size - file.tell()) * (1 if encoding == "raw" else raw.BEST_DEFLATE_RATIO)
    if prod(sizes) * dtype.itemsize > min(held, 4 * MAX_VOXELS):
        raise PetsegError(f"{path.name} is truncated, or past the limit: it promises {sizes} voxels. Save it again.")
    stream = file if encoding == "raw" else igzip.IGzipFile(fileobj=file)
    data = raw.fill(stream, np.empty(sizes[::-1], dtype), path).T  # type: ignore[arg-type]
    stream.read(1)  # reaching the end of a gzip stream verifies its checksum
    space = header["space"].lower()
    signs = _TO_RAS[space if len(space) == 3 else "".join(word[0] for word in space.split("-"))]
    placed = np.column_stack([directions[spatial].T, header.get("space origin", (0, 0, 0))])
    grid = Grid((x, y, z), np.vstack([placed * np.array(signs)[:, None], (0, 0, 0, 1)]))
    return np.moveaxis(data, spatial.tolist(), [-3, -2, -1]).reshape(-1, x, y, z, order="F"), grid


def _dtype(name: str) -> np.dtype[Any]:
    """NRRD spells types as C does: "unsigned short", "uint16_t" and so on."""
    bare = re.sub(r"^(unsigned|signed|u) ?|_t$|(?<=[tg]) int$| ", "", name)
    return np.dtype("u" * name.startswith("u") + _C_TYPES.get(bare, bare))


def _segments(layers: NDArray[Any], segments: list[dict[str, str]], grid: Grid, path: Path) -> Segmentation:
    if not segments and len(layers) > 1:
        raise PetsegError(f"{path.name} has {len(layers)} volumes and no segments, so it is not a label image.")
    # Before segments shared layers, each had its own and the value 1. Values repeat between layers; labels must not.
    places = [(int(one.get("Layer", index)), int(one.get("LabelValue", 1))) for index, one in enumerate(segments)]
    values = {value for _, value in places}
    unused = (label for label in count(1) if label not in values)
    labels: dict[int, tuple[int, int]] = {}
    for layer, value in places:
        labels[next(unused) if value in labels or not 0 < value <= MAX_LABEL else value] = layer, value
    names = {label: one["Name"] for label, one in zip(labels, segments, strict=True) if one.get("Name")}
    colors = {
        label: hex_color(*np.clip(np.nan_to_num(np.array(one["Color"].split(), float)), 0, 1) * 255)
        for label, one in zip(labels, segments, strict=True)
        if "Color" in one
    }

    def masks() -> Iterator[tuple[int, NDArray[np.bool_]]]:
        return ((label, layers[layer] == value) for label, (layer, value) in labels.items())

    merged = to_labels(layers[0], path.name) if len(layers) == 1 else combine(masks(), grid.shape)
    return Segmentation(merged, grid, names, colors)
