"""The images through which the page's slices are cut, packed into a bounded number of bytes."""

import zlib
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from petseg.model.runs import Runs
from petseg.qc.overview import block_step
from petseg.report import charts, markup
from petseg.report.scene import Blocks, Scene

_MOST_VOXELS = 6_000_000
_LONGEST_AXIS = 2048
_STRIP_ROWS = 8192  # which every browser's canvas can hold
_LABELS_SHARE = 0.25


def packed(scene: Scene, most_bytes: int) -> dict[str, Any]:
    """The labels and each picture of the overview, as slices.js reads them, in about `most_bytes` of text."""
    each = int(most_bytes * (1 - _LABELS_SHARE)) // len(scene.images)
    pictures = [
        {"title": picture.title, "levels": charts.plain(picture.levels), "white": float(f"{picture.white:.3g}")}
        | _fitted(blocks, scene, _strips, each)
        for picture, blocks in zip(scene.overview.pictures, scene.images, strict=True)
    ]
    return {
        "shape": scene.labels.shape,
        "mm": scene.voxel_mm.tolist(),
        "axes": [
            {"axis": axis, "first": indices.start, "way": indices.step}
            for axis, indices in zip(scene.orientation.order, scene.indices, strict=True)
        ],
        "pictures": pictures,
        "labels": _fitted(scene.rows, scene, _runs, int(most_bytes * _LABELS_SHARE)),
    }


def _fitted(blocks: Blocks, scene: Scene, pack: Callable[[NDArray, int], list[str]], most_bytes: int) -> dict[str, Any]:
    """Leave out voxels until the packed image is small enough."""
    shape, most_voxels = blocks.values.shape, _MOST_VOXELS
    while True:
        every = block_step(shape, scene.voxel_mm * blocks.step, most_voxels)
        values, start, step = blocks.sampled(np.maximum(every, -(-np.array(shape) // _LONGEST_AXIS)))
        parts = pack(np.ascontiguousarray(values), most_bytes)
        if (size := sum(map(len, parts))) <= most_bytes or values.size < 1000:
            return {"shape": values.shape, "start": start.tolist(), "step": step.tolist(), "parts": parts}
        most_voxels = max(int(0.9 * values.size * most_bytes / size), 1)


def _strips(codes: NDArray[np.uint8], most_bytes: int) -> list[str]:
    """The slices one beneath the other, as JPEG images."""
    rows = codes.reshape(-1, codes.shape[2])
    strips = [Image.fromarray(rows[top : top + _STRIP_ROWS]) for top in range(0, len(rows), _STRIP_ROWS)]
    bits = 6 * most_bytes / codes.size
    for quality in (98, 92, 80)[(bits < 5) + (bits < 1.6) :]:
        parts = [markup.address(markup.encoded(strip, "jpeg", quality=quality), "jpeg") for strip in strips]
        if sum(map(len, parts)) <= most_bytes:
            break
    return parts


def _runs(rows: NDArray[np.uint16], _: int) -> list[str]:
    """The values and the lengths of the runs, each deflated. Labels must arrive exact, which no canvas promises."""
    runs = Runs.of(rows.T)
    arrays = runs.values.astype("<u2"), runs.lengths.astype("<u4")
    return [b64encode(zlib.compress(array.tobytes(), 1)).decode() for array in arrays]
