"""One way from anything that holds labels to a Segmentation."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError
from petseg.io.images import dicom, nifti, nrrd, raw
from petseg.io.images.dicom.files import parsing, read_header
from petseg.io.images.formats import images_in, open_image
from petseg.io.images.scans import load_scan
from petseg.io.labels import read_seg, rtstruct, seg_nrrd
from petseg.io.labels.label_tables import read_label_table
from petseg.io.labels.masks import combine, to_labels
from petseg.io.paths import beside, existing, find, inherited, stem
from petseg.model.grid import Grid
from petseg.model.resample import laid_on, onto, report_lost, resample_labels
from petseg.model.segmentation import Segmentation

LabelSource = Any
"""A path, an array of shape (x, y, z), a nibabel image, a Segmentation or a Result."""


def load_labels(source: LabelSource, grid: Grid | None = None, *, names: str | Path | None = None) -> Segmentation:
    """Read anyone's labels, or a mask.

    Args:
        source: A file or folder in any label format of docs/formats.md, an array, a nibabel image or a Segmentation.
        grid: Bring the labels onto this grid by world position. A bare array must have its shape already.
        names: A table of names and colours. Default: the one beside the file, if there is one.
    """
    table, source = names, getattr(source, "segmentation", source)
    if isinstance(source, Segmentation):
        found = source
    elif isinstance(source, str | os.PathLike):
        path = _only_image(given := existing(source))
        found, table = _from_file(path, grid), names or _table_beside(path)
        if path != given and not found.names and len(found.sizes) == 1:  # a folder of just one mask
            found = replace(found, names=dict.fromkeys(found.sizes, stem(path)))
    elif hasattr(source, "dataobj"):
        own_grid = grid if source.affine is None else load_scan(source, keep=False).grid
        found = _from_array(np.asanyarray(source.dataobj), own_grid)
        if source.get_filename():
            table = names or _table_beside(Path(source.get_filename()))
    else:
        found = _from_array(np.asarray(source), grid)
    if table is not None:
        named, colors = read_label_table(table)
        found = replace(found, names=found.names | named, colors=found.colors | colors)
    return found if grid is None else onto(found, grid)


def load_names(source: Path) -> Segmentation:
    """`load_labels` for the names and colours alone. Where these can be had without the voxels, it has none."""
    path = _only_image(existing(source))
    names: dict[int, str] = {}
    colors: dict[int, str] = {}
    if path.is_dir():
        names = dict(enumerate(map(stem, images_in(path)), 1))
    elif nifti.recognises(raw.head(path)):
        names = nifti.embedded_names(path)
    elif dicom.recognises(raw.head(path)) and _is_outlines(dataset := read_header(path)):
        with parsing(path):
            names, colors = rtstruct.legend(dataset)
    else:
        return load_labels(source)
    if table := _table_beside(path):
        named, colored = read_label_table(table)
        names |= named
        colors |= colored
    return (
        replace(_from_array(np.zeros((1, 1, 1), bool), None), names=names, colors=colors)
        if names
        else load_labels(source)
    )


def _is_outlines(dataset: Any) -> bool:
    return "StructureSetROISequence" in dataset


def _only_image(path: Path) -> Path:
    """A folder stands for its one image, or for its one BIDS label image: the results of petseg segment."""
    images = images_in(path) if path.is_dir() else []
    results = [image for image in images if stem(image).endswith("_dseg")]
    # An input function's blood pool may share the folder.
    images = [image for image in results if not stem(image).endswith("_seg-blood_dseg")] or results or images
    return images[0] if len(images) == 1 else path


def _table_beside(path: Path) -> Path | None:
    moose = find(path.parent, path.name.partition("segmentation_")[0] + "organ_indices.json")
    if table := next(reversed(inherited(path, ".tsv")), None) or beside(path, ".ctbl", ".label") or moose:
        return table
    # These may as well be notes or statistics, which must not stop the work.
    if table := beside(path, ".csv", ".txt"):
        try:
            read_label_table(table)
        except PetsegError:
            warnings.warn(
                f"No names are read: the {table.suffix} file beside the labels is not a table of names. "
                "Give it with --names to see why.",
                stacklevel=2,
            )
            return None
    return table


def _from_array(array: np.ndarray, grid: Grid | None) -> Segmentation:
    array = array[..., 0] if array.shape[3:] == (1,) else array
    if array.ndim != 3 or not array.size or (grid is not None and array.shape != grid.shape):
        raise PetsegError(
            f"The labels have shape {array.shape}, not {grid.shape if grid else '(x, y, z)'}. "
            "Labels on another grid need their affine: give a file or a nibabel image."
        )
    x, y, z = array.shape
    return Segmentation(to_labels(array, "The array"), grid or Grid((x, y, z), np.eye(4), oriented=False))


def _from_file(path: Path, grid: Grid | None) -> Segmentation:
    if path.is_dir():
        return _from_folder(path, grid)
    head = raw.head(path)
    if nrrd.recognises(head):
        return seg_nrrd.read(path)
    if dicom.recognises(head):
        dataset = read_header(path)
        return rtstruct.read(path, dataset, grid) if _is_outlines(dataset) else read_seg.read(path, dataset)
    stored = open_image(path)
    volumes = (to_labels(volume, path.name) for volume in stored.read())
    if stored.n_frames == 1:
        return Segmentation(next(volumes), stored.grid, nifti.embedded_names(path))

    def mask(volume: np.ndarray) -> np.ndarray:
        if volume.max() > 1:
            raise PetsegError(
                f"{path.name} has {stored.n_frames} frames that are not masks of 0 and 1, so it is not a label image. "
                "Check the order of the arguments."
            )
        return volume > 0

    return Segmentation(combine(enumerate(map(mask, volumes), 1), stored.grid.shape), stored.grid)


def _from_folder(folder: Path, grid: Grid | None) -> Segmentation:
    """One mask for each region, numbered in the order of the files and named after them."""
    files = images_in(folder)
    if not files:
        raise PetsegError(f"{folder} holds no masks. Check the path.")
    first = _from_file(files[0], grid)

    def masks() -> Iterator[tuple[int, np.ndarray]]:
        for label, file in enumerate(files, 1):
            mask = first if label == 1 else _from_file(file, grid)
            if len(mask.sizes) > 1:
                raise PetsegError(f"{file.name} has several labels, so it is not a mask. Give one file, or move it.")
            if not (common is grid or mask.grid.matches(common)):
                raise PetsegError(f"{file.name} and {files[0].name} are on different grids. Resample them to one.")
            if mask.sizes:
                filled.append(label)
                yield label, resample_labels(mask.labels, laid_on(mask.grid, common), common) > 0

    # Masks that are each cropped to their own region share no grid but the scan's.
    common = grid or first.grid
    filled: list[int] = []
    found = Segmentation(combine(masks(), common.shape), common, dict(enumerate(map(stem, files), 1)))
    report_lost([found.name(label) for label in filled if label not in found.sizes])
    return found
