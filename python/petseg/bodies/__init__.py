"""Telling the subjects from the air around them, and reading their voxels' curves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from petseg import features
from petseg._base.arrays import Box
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.bodies import phases
from petseg.bodies.mask import require_body, subjects, subjects_within
from petseg.features import Mask
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.model.scan import Scan, Volume
from petseg.model.settings import choose
from petseg.model.timing import Timing

__all__ = ["RULES", "Bodies", "Outlines", "find", "read"]


@dataclass(frozen=True, eq=False)
class Outlines:
    """Where the people or animals in a scan are.

    Attributes:
        grid: The scan's.
        subjects: Shape (x, y, z), Fortran-ordered. 0 in the air, and a number from 1 for each subject.
    """

    grid: Grid
    subjects: NDArray[np.uint8]

    @cached_property
    def mask(self) -> Mask:
        return _inside(self.subjects)

    @cached_property
    def box(self) -> Box:
        """The bounding box of all the subjects."""
        return features.bounding_box(self.mask)

    @cached_property
    def runs(self) -> Runs:
        """`subjects`, run-length encoded."""
        return Runs.of(self.subjects)

    @cached_property
    def count(self) -> int:
        """How many subjects there are."""
        return int(self.subjects.max())

    def lightened(self) -> Self:
        """Without what only the first stages need."""
        return self


@dataclass(frozen=True, eq=False)
class Bodies(Outlines):
    """The subjects, with their voxels' curves pooled into at most eight phases.

    Attributes:
        box_mean: The mean image in `box`.
        curves: Shape (phases, voxels), with the voxels in the order of `volume.T[mask.T]`. Each phase is scaled so
            that its noise variance is about equal to its value.
        scales: Divide a phase by its scale to get activity, in the scan's units.
        timing: Of the phases, counted from the injection. None if the scan has no frame times.
        whole_mean: The mean image with all the air. None once the bodies have been `lightened`.
    """

    box_mean: Volume
    curves: NDArray[np.float32]
    scales: NDArray[np.float64]
    timing: Timing | None
    whole_mean: Volume | None = None
    _kept: NDArray[np.float32] | None = field(default=None, repr=False)

    def lightened(self) -> Self:
        """A copy without `whole_mean`, which is mostly air and may take half a gigabyte."""
        return replace(self, box_mean=np.asfortranarray(self.box_mean), whole_mean=None)

    def cropped(self, margin_mm: float) -> "Bodies":
        """The same bodies on a grid with no more than this much air around them. Their voxels keep their order."""
        box = features.around(self.box, margin_mm / self.grid.voxel_mm, self.grid.shape)
        subjects = np.asfortranarray(self.subjects[box])
        return replace(self, grid=self.grid.cropped(box), subjects=subjects, whole_mean=None)

    def voxel_frames(self, scan: Scan) -> Iterable[NDArray[np.float32]]:
        """The body's voxels in each frame of `scan`. They are read again unless all were kept."""
        if self._kept is not None and len(self._kept) == scan.n_frames:
            return self._kept
        return features.voxel_frames(scan, self.mask)

    def counts(self, box: Box, phases: slice = slice(None)) -> Volume:
        """The sum of these phases in a box, with 0 in the air. Divide it by the sum of their scales for activity."""
        first, last, _ = box[2].indices(self.grid.shape[2])
        values = self.curves[phases, self._slice_starts[first] : self._slice_starts[last]].sum(axis=0)
        return np.asfortranarray(features.paint(self.mask[:, :, box[2]], values)[box[:2]])

    @cached_property
    def _slice_starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *map(np.count_nonzero, self.mask.T)])


def find(scan: Scan, mask: Mask | None = None, rule: str = "auto") -> Outlines:
    """Find the subjects, in one pass over the frames.

    Args:
        scan: Dynamic or static.
        mask: The voxels to take as one subject, in place of a search. The scan is then not read.
        rule: A key of `RULES`.
    """
    if mask is not None:
        return Outlines(scan.grid, features.require_mask(scan, mask).astype(np.uint8))
    with stage("Finding the body"):
        return Outlines(scan.grid, _search(scan, rule, lambda: features.mean_image(scan)))


def read(scan: Scan, mask: Mask | None = None, rule: str = "auto") -> Bodies:
    """Find the subjects as `find` does, and read their curves. A mask is divided among the animals that it covers."""
    with stage("Finding the body and its noise"):
        survey = phases.survey(scan)
        if not any(thumbnail.max() > 0 for thumbnail in survey.thumbnails):
            raise PetsegError(f"The body mask is empty: {scan.name} holds no activity. Check the file.")
        if mask is None:
            numbers = _search(scan, rule, lambda: survey.mean)
        else:
            numbers = subjects_within(features.require_mask(scan, mask), survey.mean, scan.grid)
    with stage("Reading the body's curves"):
        inside = _inside(numbers)
        pooling = phases.pooling(survey, inside, scan.timing)
        pooled = phases.pool(scan, inside, pooling)
    if pooled.mask is not inside:
        numbers *= pooled.mask
    timing = scan.timing and pooling.timing(scan.since_injection("Pooling"))
    mean = survey.mean[features.bounding_box(pooled.mask)]
    return Bodies(scan.grid, numbers, mean, pooled.curves, pooling.scales, timing, survey.mean, pooled.frames)


def _inside(numbers: NDArray[np.uint8]) -> Mask:
    """With one subject, the mask takes no memory of its own."""
    return numbers.view(bool) if numbers.max() <= 1 else numbers > 0


def _above_mean(scan: Scan, _: Callable[[], Volume]) -> NDArray[np.uint8]:
    mean = features.mean_image(scan, weighted=False)
    return (mean > np.float32(mean.mean(dtype=np.float64))).astype(np.uint8)


def _given(scan: Scan, _: Callable[[], Volume]) -> NDArray[np.uint8]:
    raise PetsegError(
        f"These settings were used with a mask. Give one for {scan.name} with --mask, or use --body auto."
    )


RULES: dict[str, Callable[[Scan, Callable[[], Volume]], NDArray[np.uint8]]] = {
    "auto": lambda scan, mean: subjects(mean(), scan.grid),
    "above-mean": _above_mean,
    "given": _given,
}
"""The ways to find the subjects. Each takes the scan, and a function that gives its mean image."""


def _search(scan: Scan, rule: str, mean: Callable[[], Volume]) -> NDArray[np.uint8]:
    numbers = choose(RULES, "body", rule)(scan, mean)
    require_body(numbers, scan)
    return numbers
