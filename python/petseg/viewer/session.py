"""A result while it is being edited: the point in view, the regions that are compared, and whether it is saved."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.api.lesions import with_lesion
from petseg.api.loading import reopen
from petseg.api.result import with_labels
from petseg.io.images.scans import ScanSource
from petseg.model.editing.picking import inner_voxels
from petseg.model.edits import Edit, mm
from petseg.model.label_map import history_of
from petseg.model.runs import Runs
from petseg.model.segmentation import Segmentation


class Session:
    """Correction for partial volume takes a pass over the scan, so it waits until the result is saved.

    Attributes:
        result: With every edit so far.
        point: The voxel that the planes go through, whose region is the one to edit.
        compared: The regions whose curves are drawn beside that one's.
    """

    def __init__(self, place: str | Path, scan: ScanSource | None = None, **reading: Any) -> None:
        saved, present, self.folder = reopen(place, scan, **reading)
        self.result = with_labels(saved, present, correct=False)
        self._saved_edits = saved.edits
        self.compared: set[int] = set()
        self._before_level: Segmentation | None = None
        curves = self.result.curves
        self.point = tuple(length // 2 for length in present.shape)
        if curves.labels:  # a large, hot organ
            merits = np.nan_to_num(curves.means) ** 2 * curves.volumes_mm3
            is_tissue = [present.organ(label) not in (None, "urinary_bladder") for label in curves.labels]
            self.go_to(curves.labels[np.lexsort(np.array([merits, is_tissue]))[-1]])

    @property
    def labels(self) -> Segmentation:
        return self.result.segmentation

    @property
    def selected(self) -> int:
        return int(self.labels.runs.at(np.ravel_multi_index(self.point, self.labels.shape, order="F")))

    @property
    def here(self) -> str:
        """The point as a region. Edits are recorded so, because a point means the same in another run."""
        return mm(*(self.labels.grid.affine @ (*self.point, 1))[:3])

    @property
    def unsaved(self) -> bool:
        return self.result.edits != self._saved_edits

    @property
    def level(self) -> int:
        """The number of regions that was just asked for, which kept regions may alter, or else their number."""
        return self.result.edits[-1].arguments["segments"] if self._before_level else len(self.labels.sizes)

    def go_to(self, label: int) -> None:
        self.point = inner_voxels(self.labels)[label]

    def change(self, edit: Callable[[Segmentation], Segmentation]) -> None:
        self._show(edit(self.labels))

    def paint(self, mask: NDArray[np.bool_]) -> None:
        """Give a mask to the selected region. If none is selected, make a new region and select it."""
        region = self.here if self.selected else None
        self.change(lambda labels: labels.edit(Edit("paint", drawing=Runs.of(mask), region=region)))
        if region is None:
            self.go_to(int(self.labels.runs.at(mask.ravel("F").argmax())))

    def erase(self, mask: NDArray[np.bool_]) -> None:
        """Take a mask out of the selected region, and leave the others."""
        label = self.selected
        if not (label and (inside := mask & (self.labels.labels == label)).any()):
            raise PetsegError("The eraser works on the selected region. Click that first, then draw over it.")
        self.change(lambda labels: labels.edit(Edit("erase", drawing=Runs.of(inside))))
        if self.selected != label and label in self.labels.sizes:
            self.go_to(label)

    def add_lesion(self) -> None:
        self.change(lambda labels: with_lesion(self.result, labels, self.here))

    def set_level(self, segments: int) -> None:
        """All the levels that a slider passes through make one edit."""
        before = self._before_level or self.labels
        self.change(lambda _: before.cut(segments, keep_numbers=True))
        self._before_level = before

    def undo(self) -> None:
        self._show(self.labels.undo())

    def redo(self) -> None:
        if not history_of(self.labels).undone:
            raise PetsegError("There is nothing to redo.")
        self._show(self.labels.redo())

    def save(self) -> None:
        self.result = self.result.completed()
        self.result.save(self.folder, force=True)
        self._saved_edits, self._before_level = self.result.edits, None

    def _show(self, labels: Segmentation) -> None:
        self.result, self._before_level = with_labels(self.result, labels, correct=False), None
        self.compared &= labels.sizes.keys()
