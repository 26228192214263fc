"""3D Slicer's .seg.nrrd, and plain NRRD label maps."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import MAX_LABEL
from petseg._core import PetsegError
from petseg.io.images import nrrd
from petseg.io.labels.label_tables import hex_color
from petseg.io.labels.masks import combine, to_labels
from petseg.io.reading import Reading
from petseg.model.grid import Grid
from petseg.model.segmentation import Segmentation


def read(path: Path) -> Segmentation:
    stored = nrrd.read(path, Reading())
    segments: dict[int, dict[str, str]] = {}
    for key, value in nrrd.read_header(path)[0].items():
        if found := re.fullmatch(r"Segment(\d+)_(\w+)", key):
            segments.setdefault(int(found[1]), {})[found[2]] = value
    if not segments and stored.n_frames > 1:
        raise PetsegError(f"{path.name} has {stored.n_frames} volumes and no segments, so it is not a label image.")
    with nrrd.parsing(path):
        return _segments(list(stored.read()), [segments[number] for number in sorted(segments)], stored.grid, path)


def _segments(layers: list[NDArray[Any]], segments: list[dict[str, str]], grid: Grid, path: Path) -> Segmentation:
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
