"""Telling the subjects from the air around them, and reading their voxels' curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from petseg import features
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.bodies import phases
from petseg.bodies.mask import body_mask, require_body
from petseg.features import Mask
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume
from petseg.model.timing import Timing

__all__ = ["Bodies", "Outlines", "find", "read"]


@dataclass(frozen=True, eq=False)
class Outlines:
    """Where the people or animals in a scan are.

    Attributes:
        grid: The scan's.
        subjects: Shape (x, y, z), Fortran-ordered. 0 in the air, and a number from 1 for each subject.
        mean: The whole mean image, air included.
    """

    grid: Grid
    subjects: NDArray[np.uint8]
    mean: Volume

    @cached_property
    def mask(self) -> Mask:
        return self.subjects > 0


@dataclass(frozen=True, eq=False)
class Bodies(Outlines):
    """The subjects, with their voxels' curves pooled into at most eight phases.

    Attributes:
        curves: Shape (phases, voxels), with the voxels in the order of `volume.T[mask.T]`. Each phase is scaled so
            that its noise variance is about equal to its value.
        scales: Divide a phase by its scale to get activity, in the scan's units.
        timing: Of the phases, counted from the injection. None if the scan has no frame times.
    """

    curves: NDArray[np.float32]
    scales: NDArray[np.float64]
    timing: Timing | None


def find(scan: Scan, mask: Mask | None = None) -> Outlines:
    """Find the subjects, in one pass over the frames. A `mask` replaces the search for the body."""
    with stage("Finding the body"):
        mean = features.mean_image(scan)
        return Outlines(scan.grid, _subjects(scan, mean, mask), mean)


def read(scan: Scan, mask: Mask | None = None) -> Bodies:
    """Find the subjects as `find` does, and read their curves."""
    with stage("Finding the body and its noise"):
        survey = phases.survey(scan)
        if not survey.weights.any():
            raise PetsegError(f"The body mask is empty: {scan.name} holds no activity. Check the file.")
        subjects = _subjects(scan, survey.mean, mask)
    with stage("Reading the body's curves"):
        seen, curves = phases.pool(scan, subjects > 0, survey)
    timing = scan.timing and survey.timing(scan.since_injection("Pooling"))
    return Bodies(scan.grid, subjects * seen, survey.mean, curves, survey.scales, timing)


def _subjects(scan: Scan, mean: Volume, mask: Mask | None) -> NDArray[np.uint8]:
    if mask is None:
        mask = require_body(body_mask(mean, scan.grid), scan)
    return np.asfortranarray(mask, bool).astype(np.uint8)
