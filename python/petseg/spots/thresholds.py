"""The fixed rules for a lesion's border: the voxels at or above a threshold that are joined to its highest voxel."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from petseg import regions
from petseg._core import PetsegError
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.model.settings import SettingsError
from petseg.spots.references import Reference, measurable_level
from petseg.spots.shapes import Patch, Voxel

__all__ = ["Threshold", "connected"]

_NUMBER = r"(\d{1,3}(?:\.\d+)?)"


@dataclass(frozen=True)
class Threshold:
    """A rule for borders. `value` is the percentage of the lesion's maximum, or the SUV."""

    kind: Literal["auto", "percent", "suv", "percist"]
    value: float = 0

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        word = re.sub(r"\s", "", str(text).lower())
        if word in ("auto", "percist"):
            return cls("auto" if word == "auto" else "percist")
        if (match := re.fullmatch(f"{_NUMBER}%", word)) and 0 < float(match[1]) < 100:
            return cls("percent", float(match[1]))
        if (match := re.fullmatch(f"suv{_NUMBER}", word)) and float(match[1]) > 0:
            return cls("suv", float(match[1]))
        raise SettingsError(
            f"Cannot use {text!r} as a threshold. Give auto, percist, a share of the lesion's maximum like 41%, "
            "or an SUV like suv4 or suv2.5."
        )

    def __str__(self) -> str:
        return {"percent": f"{self.value:g}%", "suv": f"suv{self.value:g}"}.get(self.kind, self.kind)

    def level(self, maximum: float, references: dict[str, Reference]) -> float:
        """The threshold of a fixed rule, for a lesion with this maximum."""
        if self.kind != "percist":
            return self.value / 100 * maximum if self.kind == "percent" else self.value
        if (level := measurable_level(references)) is None:
            raise PetsegError(
                "--threshold percist needs the liver or the aorta, and neither was found. Give a point in the "
                "liver's right lobe with --liver, or choose another threshold."
            )
        return level


def connected(image: Volume, voxel: Voxel, level: float, allowed: Mask) -> Patch | None:
    """The `allowed` voxels at or above `level` that are joined to `voxel` through faces; None if it is not one."""
    if not (image[voxel] >= level and allowed[voxel]):
        return None
    # Most lesions are small, so the box grows only while the region reaches its sides.
    margin = 16
    while True:
        start = Patch.of(voxel, image.shape, margin)
        pieces = regions.components((image[start.box] >= level) & allowed[start.box])
        voxels = Patch(start.box, pieces == pieces[start.local(voxel)]).voxels
        if np.abs(voxels - voxel).max() < margin:
            return Patch.of(voxels, image.shape)
        margin *= 3
