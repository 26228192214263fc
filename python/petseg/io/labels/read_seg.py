"""Reading DICOM SEG: binary, fractional and label-map."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import check_size
from petseg._core import PetsegError
from petseg.io.images.dicom import slices, stack
from petseg.io.images.dicom.files import parsing, read_files
from petseg.io.images.dicom.pixels import Decoder, check_pixels
from petseg.io.labels.label_tables import hex_color
from petseg.io.labels.masks import combine
from petseg.model.grid import Grid
from petseg.model.segmentation import Segmentation

OWN_NUMBER = "petseg label {}"
"""SEG numbers its segments from 1 without gaps, so a region's own number travels in its description."""

# CIE XYZ relative to the D65 white, from linear sRGB.
_XYZ = np.array([[0.43395, 0.37621, 0.18984], [0.21267, 0.71515, 0.07218], [0.01776, 0.10948, 0.87276]])
_LAB_STEP = np.array([100, 255, 255]) / 65535


def read(path: Path, dataset: Any) -> Segmentation:
    with parsing(path):
        if dataset.get("Modality") != "SEG":
            raise PetsegError(
                f"{path.name} is DICOM {dataset.get('Modality')}, not a segmentation. Export the regions as DICOM SEG, "
                "RTSTRUCT or NIfTI."
            )
        images = slices.frames_of(read_files([str(path)])[0], dataset)
        grid, levels = _grid(images)
        check_pixels(images, grid.shape[0] * grid.shape[1])
        segments = {int(one.SegmentNumber): one for one in dataset.SegmentSequence if one.SegmentNumber}
        own = [
            re.fullmatch(OWN_NUMBER.format(r"(\d{1,6})"), one.get("SegmentDescription", ""))
            for one in segments.values()
        ]
        numbers = [int(found[1]) for found in own if found]
        label = dict(zip(segments, numbers if len({*numbers} - {0}) == len(segments) else segments, strict=True))
        names = {label[number]: str(one.SegmentLabel) for number, one in segments.items() if one.get("SegmentLabel")}
        colors = {
            label[number]: _from_lab(one.RecommendedDisplayCIELabValue)
            for number, one in segments.items()
            if one.get("RecommendedDisplayCIELabValue")
        }
        if dataset.SegmentationType != "LABELMAP":
            return Segmentation(combine(_masks(dataset, images, levels, label, grid), grid.shape), grid, names, colors)
        lookup = np.zeros(2**16, np.uint32)
        lookup[list(label)] = list(label.values())
        labels = np.zeros(grid.shape, np.uint32, order="F")
        for level, plane in zip(levels, Decoder().planes(images, grid.shape[1::-1]), strict=True):
            labels.T[level] = lookup[plane]
        return Segmentation(labels, grid, names, colors)


def _grid(images: list[slices.Slice]) -> tuple[Grid, NDArray[np.intp]]:
    """The grid that the frames lie on, and each one's slice in it. Empty slices are usually left out of the file."""
    (columns, rows), steps, normal = stack.plane(images)
    positions = stack.geometry(images, "ImagePositionPatient", 3)
    depths = positions @ normal - (positions @ normal).min()
    gaps = np.diff(np.sort(depths))
    gaps = gaps[gaps > 0.02 * np.linalg.norm(steps, axis=1).min()]
    attributes = slices.attributes(images[0])
    step = stack.thickness(attributes) if not gaps.size else gaps.min()
    stated = abs(slices.number(attributes.get("SpacingBetweenSlices") or attributes.get("SliceThickness")))
    if stated > 0 and np.allclose(gaps / stated, np.maximum(1, np.rint(gaps / stated)), atol=0.1):
        step = stated
    n_steps = int(np.rint(gaps / step).sum())
    check_size((columns, rows, n_steps + 1), 1, Path(images[0].path).name)
    first, last = positions[depths.argmin()], positions[depths.argmax()]
    slice_step = (last - first) / n_steps if n_steps else normal * step
    levels = np.rint(depths / (slice_step @ normal)).astype(np.intp)
    if np.linalg.norm(positions - first - levels[:, None] * slice_step, axis=1).max() > 0.3 * step:
        raise PetsegError(f"The frames of {Path(images[0].path).name} lie on no regular grid. Export it as NIfTI.")
    return stack.to_grid((columns, rows, n_steps + 1), [*steps, slice_step, first], attributes), levels


def _masks(
    dataset: Any, images: list[slices.Slice], levels: NDArray[np.intp], label: dict[int, int], grid: Grid
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    members = defaultdict(list)
    for index, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        holder = groups if "SegmentIdentificationSequence" in groups else dataset.SharedFunctionalGroupsSequence[0]
        members[int(holder.SegmentIdentificationSequence[0].ReferencedSegmentNumber)].append(index)
    half = dataset.get("MaximumFractionalValue", 1) / 2
    decoder = Decoder()
    for number, indices in members.items():
        mask = np.zeros(grid.shape, bool, order="F")
        for index, plane in zip(indices, decoder.planes([images[i] for i in indices], mask.T.shape[1:]), strict=True):
            mask.T[levels[index]] |= plane >= half
        yield label[number], mask


def _from_lab(encoded: Any) -> str:
    """The colour that DICOM encodes as CIELab (PS3.3 C.10.7.1.1)."""
    lightness, a, b = np.array(encoded) * _LAB_STEP - (0, 128, 128)
    root = (lightness + 16) / 116 + np.array([a / 500, 0, -b / 200])
    linear = np.linalg.solve(_XYZ, np.where(root > 6 / 29, root**3, (root - 4 / 29) * 108 / 841)).clip(0, 1)
    return hex_color(*255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))
