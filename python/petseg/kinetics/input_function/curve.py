"""An input function from the image, and the options that it is derived with, as plain values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from petseg import pvc
from petseg._base.arrays import Box, Doubles
from petseg.kinetics.blood import Blood
from petseg.model.scan import Volume
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

__all__ = ["InputFunction", "Options"]


@dataclass(frozen=True)
class Options:
    """Whose blood to take, and what completes it.

    Attributes:
        subject: The number of one of several animals.
        samples: Late samples of whole blood, on the scan's clock.
        population: A typical curve for this tracer and injection, in any units, with times from the injection.
        inner_percent: Average this percentage of the pool, the least affected by spill.
    """

    subject: int | None = None
    samples: Blood | None = None
    population: Blood | None = None
    inner_percent: float = 20.0


@dataclass(frozen=True, eq=False)
class InputFunction:
    """The arterial whole-blood curve. It has plasma and parent fractions only if the samples gave them.

    Attributes:
        blood: What kinetic models take. It holds the right ventricle's curve too, where that can be told.
        uncorrected: The plain mean of the whole pool in each frame.
        timing: The scan's.
        voxels: Those that were averaged, as region 1. There are none if the image played no part.
        correction: That of the pool, with its recovery and spill. None if there is no pool, and after loading.
        shows_bolus: Whether the frames are early and short enough for the peak to mean something.
        notes: What limits the curve; each was also a warning.
        name: What the files are named after.
        subject: Whose blood it is, where there are several animals.
        backdrop: The scan around the voxels while the blood is brightest.
        box: Where the backdrop lies in the scan.
        facts: Further fields for its JSON file.
    """

    blood: Blood
    uncorrected: Doubles
    timing: Timing
    voxels: Segmentation
    correction: pvc.Correction | None
    shows_bolus: bool
    notes: tuple[str, ...]
    name: str
    subject: int | None = None
    backdrop: Volume | None = field(default=None, repr=False)
    box: Box = ()
    facts: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def rows(self) -> list[int]:
        """Where each frame is among the times of `blood`, which may have others."""
        return [int(abs(self.blood.times - middle).argmin()) for middle in self.timing.middle]

    @property
    def values(self) -> Doubles:
        """Whole blood in each frame, corrected for partial volume, in the scan's units. NaN where a frame failed."""
        return np.asarray(self.blood.whole_blood)[self.rows]
