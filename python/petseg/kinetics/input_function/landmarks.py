"""What a segmentation says of one subject's body, heart and blood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box
from petseg._base.wording import listed
from petseg.features import Mask
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError

__all__ = ["BloodSites", "subjects"]

POOLS = ("aorta", "blood_pool")
"""The names of regions that hold blood alone, the least prone to spill first."""


def subjects(segmentation: Segmentation) -> list[int]:
    """The numbers in its column `subject`; only 1 if it has none."""
    return sorted({int(cell) for cell in segmentation.columns.get("subject", {}).values() if cell.isdecimal()}) or [1]


@dataclass(frozen=True, eq=False)
class BloodSites:
    """The regions of `segmentation` that belong to the chosen subject are its `members`."""

    segmentation: Segmentation
    members: tuple[int, ...]

    @classmethod
    def of(cls, segmentation: Segmentation, subject: int | None) -> "BloodSites":
        """For the only subject, or for the one with this number."""
        owners, present = segmentation.columns.get("subject", {}), list(map(str, subjects(segmentation)))
        if subject is None and len(present) > 1:
            raise SettingsError(
                f"There are {len(present)} subjects in view, and each has its own blood. Choose one of "
                f"{listed(present)} with --subject, or mark it with --mask."
            )
        if subject is not None and str(subject) not in present:
            raise SettingsError(f"There is no subject {subject} in the scan. Choose from {listed(present)}.")
        if len(present) == 1:
            return cls(segmentation, tuple(segmentation.sizes))
        return cls(segmentation, tuple(label for label in segmentation.sizes if owners.get(label) == str(subject)))

    @cached_property
    def labels(self) -> NDArray[np.unsignedinteger]:
        return self.segmentation.narrow_labels

    def body(self, box: Box) -> Mask:
        return np.isin(self.labels[box], self.members)

    def heart(self, box: Box) -> Mask:
        """With the aorta."""
        parts = [label for label in self.members if self.segmentation.organ(label) in ("heart", "aorta")]
        return np.isin(self.labels[box], parts)

    @property
    def pools(self) -> list[int]:
        """The labels of the subject's `POOLS`."""
        names = self.segmentation.names
        return [label for pool in POOLS for label in self.members if names.get(label, "").startswith(pool)]
