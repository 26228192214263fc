"""Regions on a grid."""

from typing import Any

from numpy.typing import ArrayLike

from petseg._base.wording import counted
from petseg._core import PetsegError
from petseg.model.editing.methods import Editable
from petseg.model.grid import Grid
from petseg.model.label_map import LabelMap, Labels, as_labels, default_color
from petseg.model.runs import Runs

__all__ = ["Labels", "Segmentation", "as_labels", "default_color"]


class Segmentation(LabelMap, Editable):
    """A label image, ours or anyone's. It never changes: its edits and `dataclasses.replace` return a copy.

    Attributes:
        grid: Shape and affine.
        names: The names of those regions that have one.
        colors: "#rrggbb" for those regions that have been given one.
        settings: What made it, as plain JSON values.
        hierarchy: Its finer and coarser levels, where the method has them.
        kept: The regions that were named or shaped by an edit, which a cut leaves alone.
        history: The edits, and the labels before them; None if there were never any.
        columns: Further text about regions, by title and then by label: `organ`, `evidence`, `subject` and your own.

    Example:
        >>> petseg.Segmentation(array, scan.grid, {1: "liver"}).grow("liver", mm=2)
    """

    def __init__(self, labels: ArrayLike | None = None, grid: Grid | None = None, *others: Any, **fields: Any) -> None:
        if grid is None or (labels is None and "runs" not in fields):
            raise TypeError("A Segmentation takes labels and their grid.")
        if labels is not None:
            image = as_labels(labels)
            if image.shape != grid.shape:
                raise PetsegError(f"The labels have shape {image.shape} and the grid {grid.shape}. Resample them.")
            fields["runs"] = Runs.of(image)
        super().__init__(grid, *others, **fields)

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        return f"<Segmentation: {counted(len(self.sizes), 'region')}, {len(self.names)} named, {shape} voxels>"

    @property
    def _present(self) -> "Segmentation":
        return self

    def _with(self, labels: "Segmentation") -> "Segmentation":
        return labels
