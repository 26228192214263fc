"""From voxel values to labels."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import MAX_LABEL
from petseg._core import PetsegError
from petseg.model.segmentation import Labels


def to_labels(values: NDArray[Any], source: str) -> Labels:
    """Whole numbers, however they are stored. NaN is no region."""
    if values.dtype.kind not in "biuf":
        raise PetsegError(f"{source} holds {values.dtype}, not label numbers.")
    if values.dtype.kind == "f":
        whole = np.empty(values.shape, np.float32, order="F")
        for plane, out in zip(values.T, whole.T, strict=True):
            exact = np.nan_to_num(plane).clip(-2.0 * MAX_LABEL, 2.0 * MAX_LABEL, dtype=np.float32)
            error = np.abs(exact - np.rint(exact, out=out))
            if error.max() > 0.05:  # labels saved as scaled integers come back a little off
                raise PetsegError(
                    f"{source} is not a label image: it holds {exact.flat[error.argmax()]:g}. Check the order of the "
                    "arguments; resample labels with nearest-neighbour interpolation, and threshold probability maps."
                )
        values = whole
    for extreme in (values.min(), values.max()):
        if not 0 <= int(extreme) <= MAX_LABEL:
            raise PetsegError(
                f"{source} holds the label {int(extreme)}, outside the limit of 0 to {MAX_LABEL}. Renumber the regions."
            )
    return np.asfortranarray(values, np.uint32)


def combine(masks: Iterable[tuple[int, NDArray[np.bool_]]], shape: tuple[int, int, int]) -> Labels:
    """One label image from numbered masks. Where they overlap the smaller wins, so a lesion survives its organ."""
    labels = np.zeros(shape, np.uint32, order="F")
    flat = labels.reshape(-1, order="F")
    sizes = np.zeros(MAX_LABEL + 1, np.int64)
    shared = 0
    for label, mask in masks:
        voxels = np.flatnonzero(mask.ravel("F"))
        sizes[label] = len(voxels)
        before = flat[voxels]
        shared += int(np.count_nonzero(before))
        flat[voxels[(before == 0) | (sizes[before] > len(voxels))]] = label
    if shared:
        warnings.warn(f"The masks overlap in {shared} voxels; each goes to the smaller region.", stacklevel=2)
    return labels
