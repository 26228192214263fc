"""Finding the lesions of one static image: its foci, which of them are lesions, their borders and the references."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from petseg import filters
from petseg._core import PetsegError
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.found import Organs
from petseg.spots import references, thresholds
from petseg.spots.foci import Search, Spot
from petseg.spots.references import Reference
from petseg.spots.relief import Relief
from petseg.spots.shapes import Patch, Voxel
from petseg.spots.thresholds import Threshold
from petseg.spots.triage import Triage

__all__ = ["Focus", "LesionSurvey"]

MOST_FOCI = 500
"""At most this many foci are outlined in one subject."""

_MEAN_PER_MEDIAN = 1.5
"""A body's mean activity over its median, which a tumour that fills a crop does not move."""

_TISSUE_SUV = 0.25


class Focus(NamedTuple):
    """An outlined focus. `site` is the organ that it lies in, and `doubt` is empty for a lesion."""

    patch: Patch
    site: str | None
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class LesionSurvey:
    """A static image with its subjects and organs. The image is in SUV if `is_suv`, and else in any unit."""

    image: Volume
    subjects: np.ndarray
    organs: Organs
    is_suv: bool
    liver_point: Voxel | None = None

    def everywhere(self, threshold: Threshold, was_lesion: Callable[[Voxel], bool] | None = None) -> list[Focus]:
        """The lesions, and then the doubtful foci. A faint one is what is left of a lesion if `was_lesion` there."""
        lesions, doubtful = [], []
        for spot, triage in self._spots:
            kind, reason = triage.judge(spot)
            if kind == "lesion" or (kind == "doubtful" and reason == "faint" and was_lesion and was_lesion(spot.peak)):
                lesions.append(Focus(spot.patch, triage.site(spot)))
            elif kind == "doubtful":
                doubtful.append(Focus(spot.patch, triage.site(spot), reason))
        foci = lesions + doubtful
        if threshold.kind == "auto":
            return foci
        below = [
            focus._replace(doubt=focus.doubt or "below the threshold")
            for focus in foci
            if self.image[self._highest(focus.patch)] < self._level(focus, threshold)
        ]
        return [*self._redrawn(foci, threshold, ~self._normal_uptake()), *below]

    def at(self, voxels: Iterable[Voxel], threshold: Threshold, taken: Mask | None = None) -> list[Focus]:
        """The lesions at some voxels, which spare those `taken`. Points in one lesion give it once."""
        free = np.ones(self.image.shape, bool, order="F") if taken is None else ~taken
        foci = []
        for voxel in voxels:
            if not free[voxel]:
                continue
            search, triage = self._searches.get(int(self._subjects[voxel]), (None, None))
            if not (search and triage and search.relief.basins.labels[voxel] and search.relief.smooth[voxel] > 0):
                raise PetsegError(f"voxel:{','.join(map(str, voxel))} lies outside the body. Give a point in a lesion.")
            spot = search.at(voxel)
            focus = Focus(Patch(spot.patch.box, spot.patch.mask & free[spot.patch.box]), triage.site(spot))
            if threshold.kind != "auto" and focus.patch.size:
                focus = next(self._redrawn([focus], threshold, free), None) or self._refuse(focus, threshold)
            if focus.patch.size:
                free[focus.patch.box] &= ~focus.patch.mask
                foci.append(focus)
        return foci

    @cached_property
    def references(self) -> dict[str, Reference]:
        """Those of "liver" and "blood" that can be placed. They keep clear of every focus, lesion or not."""
        found: dict[str, Reference | None] = {}
        poses = list(self.organs.poses.values())
        if len(poses) == 1 and poses[0].species == "human":
            diseased = np.zeros(self.image.shape, bool, order="F")
            for spot, triage in self._spots:
                if triage.judge(spot).kind != "normal":
                    diseased[spot.patch.box] |= spot.patch.mask
            found["liver"] = references.liver(self.image, self.organs, diseased, poses[0])
            found["blood"] = references.blood(self.image, self.organs, diseased, poses[0], found["liver"])
        if self.liver_point:
            found["liver"] = references.liver_at(self.image, self.liver_point, self.organs.grid.voxel_mm)
        return {name: reference for name, reference in found.items() if reference}

    @cached_property
    def _subjects(self) -> np.ndarray:
        """In a crop with no organs, a tumour may have passed for the whole body, so all tissue is taken in."""
        if self.organs.found or self.subjects.max() > 1:
            return self.subjects
        smooth = filters.gaussian(np.nan_to_num(self.image, posinf=0, neginf=0), 1)
        level = _TISSUE_SUV if self.is_suv else 0.1 * float(np.median(smooth[self.subjects > 0]))
        return (self.subjects > 0) | (smooth > level)

    @cached_property
    def _searches(self) -> dict[int, tuple[Search, Triage]]:
        searches = {}
        for subject in range(1, int(self._subjects.max()) + 1):
            if not (body := np.asfortranarray(self._subjects == subject)).any():
                continue
            if not self.organs.found:
                from scipy.ndimage import binary_fill_holes

                body = binary_fill_holes(body)  # a cold core may be as empty as the air
            sample = self.image.ravel("F")[::7][body.ravel("F")[::7]]
            unit = 1.0 if self.is_suv else self._unit(sample[sample > 0])
            relief = Relief.of(self.image, body, self.organs.grid.voxel_mm, unit, pose=self.organs.poses.get(subject))
            searches[subject] = Search(relief, self.organs), Triage(relief, self.organs, subject)
        return searches

    def _unit(self, sample: np.ndarray) -> float:
        """What stands in for an SUV of 1. The median alone is too low in a body that is mostly fat."""
        from_median = _MEAN_PER_MEDIAN * float(np.median(sample))
        is_person = any(pose.species == "human" for pose in self.organs.poses.values())
        return max(from_median, float(np.mean(sample, where=np.isfinite(sample)))) if is_person else from_median

    @cached_property
    def _spots(self) -> list[tuple[Spot, Triage]]:
        return [(spot, triage) for search, triage in self._searches.values() for spot in search.everywhere(MOST_FOCI)]

    def _normal_uptake(self) -> Mask:
        """The organs' own tissue with its spill, and the foci that are normal."""
        normal = np.zeros(self.image.shape, bool, order="F")
        for search, _ in self._searches.values():
            normal |= search.ordinary_voxels()
        for spot, triage in self._spots:
            verdict = triage.judge(spot)
            if verdict.kind != "normal" or verdict.reason != "faint":
                normal[spot.patch.box][spot.patch.mask] = verdict.kind == "normal"
        return normal

    def _redrawn(self, foci: list[Focus], threshold: Threshold, allowed: Mask) -> Iterator[Focus]:
        """The foci by a fixed rule, in their order. One that is below it, or within an earlier one, is left out."""
        allowed = allowed.copy(order="F")
        for focus in foci:
            highest, level = self._highest(focus.patch), self._level(focus, threshold)
            if patch := thresholds.connected(self.image, highest, level, allowed):
                allowed[patch.box] &= ~patch.mask
                yield focus._replace(patch=patch)

    def _level(self, focus: Focus, threshold: Threshold) -> float:
        maximum = float(self.image[self._highest(focus.patch)])
        return threshold.level(maximum, self.references if threshold.kind == "percist" else {})

    def _highest(self, patch: Patch) -> Voxel:
        return tuple(patch.voxels[np.argmax(np.nan_to_num(patch.values(self.image), nan=-np.inf))].tolist())

    def _refuse(self, focus: Focus, threshold: Threshold) -> Focus:
        voxel, level = self._highest(focus.patch), self._level(focus, threshold)
        raise PetsegError(
            f"The lesion at voxel:{','.join(map(str, voxel))} reaches only {self.image[voxel]:.3g}, and --threshold "
            f"{threshold} asks for {level:.3g}. Choose a lower one, or auto."
        )
