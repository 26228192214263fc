"""Finding the peaks that stand out from their surroundings and from the local noise, and outlining them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg._base.arrays import Doubles, Floats
from petseg.features import Mask
from petseg.model.runs import Runs
from petseg.organs.found import Organs
from petseg.spots import border
from petseg.spots.relief import Relief
from petseg.spots.shapes import Patch, Voxel

__all__ = ["EXCRETING_OR_AVID", "Search", "Spot"]

EXCRETING_OR_AVID = ("heart", "kidney", "kidney_left", "kidney_right", "urinary_bladder")
"""Organs whose own uptake is so patchy that no focus can be told from it."""

_EVEN = ("liver", "spleen")
_OWN_TISSUE = (*EXCRETING_OR_AVID, "brain", "thyroid_gland", "harderian_glands", "aorta")

_LEAST_DIP = 0.93
"""A peak is not examined if its saddle is above this share of its height."""

_ISOLATED = 0.5
"""A peak whose saddle is below this share of its height stands alone."""

_WIDE = 0.7
"""A wide focus keeps this share of its height two grains from its peak."""

_SHELL = 3.5
"""The radius, in grains, of the shell that a small focus must stand out from."""


@dataclass(frozen=True, eq=False)
class Spot:
    """A focus of uptake. Its levels are those of the smoothed image.

    Attributes:
        patch: Its voxels.
        peak: Its highest voxel.
        height: The level there.
        saddle: The highest level at which a path leads from there to something hotter.
        background: The median of its surroundings.
        significance: How far it rises above them, in standard deviations of the local noise.
        site: The label of the organ that its peak lies in, or 0.
    """

    patch: Patch
    peak: Voxel
    height: float
    saddle: float
    background: float
    significance: float
    site: int


class Search:
    """The search for spots in one image, among its organs."""

    def __init__(self, relief: Relief, organs: Organs) -> None:
        self.relief, self.organs = relief, organs
        self._sites = organs.labels[tuple(relief.basins.peaks.T)]
        self._tissue = self._tissue_levels()
        self._ordinary = relief.basins.heights < self._tissue
        self._significance = self._significances()

    def everywhere(self, most: int, sites: Sequence[int] | None = None) -> list[Spot]:
        """The spots around the `most` significant peaks, in any place or in the organs `sites`. They do not overlap."""
        candidates = self._candidates()
        if sites is not None:
            candidates = candidates[np.isin(self._sites[candidates], sites)]
        chosen = candidates[np.argsort(-self._significance[candidates], kind="stable")[:most]]
        spots = []
        taken = np.zeros(self.relief.smooth.shape, bool, order="F")
        # The hottest comes first, because a mass takes in its lesser peaks.
        for basin in np.sort(chosen):
            if not taken[tuple(self.relief.basins.peaks[basin])]:
                spot = self.around(basin, small=not self._may_be_mass(basin))
                patch = Patch(spot.patch.box, spot.patch.mask & ~taken[spot.patch.box])
                if self._is_focus(spot := replace(spot, patch=patch)):
                    taken[patch.box] |= patch.mask
                    spots.append(spot)
        return spots

    def _candidates(self) -> NDArray[np.intp]:
        """The basins whose peaks stand out, or are hot and wide: their own edges and neighbours pass for noise."""
        relief, constants, basins = self.relief, self.relief.parameters, self.relief.basins
        stands_out = self._significance >= constants.least_significance
        is_isolated = basins.saddles < _ISOLATED * basins.heights
        least = np.where(is_isolated, constants.broad_contrast, constants.wide_height) * relief.unit
        is_hot = basins.heights > np.maximum(least, constants.organ_tissue * self._tissue)
        lesser = np.flatnonzero(is_hot & ~stands_out & (basins.saddles < _LEAST_DIP * basins.heights))
        flanks = np.median(self._sample(lesser, 2, 20), axis=1)
        stands_out[lesser] = flanks > _WIDE * basins.heights[lesser]
        return np.flatnonzero(stands_out)

    def _may_be_mass(self, basin: int) -> bool:
        """Whether a peak is high enough, and has a shoulder. Without one it is a point, or a spike of noise."""
        relief, constants = self.relief, self.relief.parameters
        shoulder = np.quantile(self._sample(np.array([basin]), _SHELL, 60), 0.85)
        is_high = relief.basins.heights[basin] > constants.broad_contrast * relief.unit
        return bool(is_high and shoulder > constants.shoulder * relief.unit)

    def _is_focus(self, spot: Spot) -> bool:
        """Whether a spot is no organ, no broad patch of warm tissue, and no speck or line finer than any blur."""
        relief, constants = self.relief, self.relief.parameters
        volume = spot.patch.size * relief.voxel_grains
        if self._is_organ(spot):
            return False
        if spot.significance < constants.least_significance:
            return self.is_hot_in_bulk(spot)
        if volume > constants.broad_size:
            return spot.height > constants.broad_contrast * max(spot.background, relief.unit)
        return volume > constants.speck_size and int(np.count_nonzero(np.ptp(spot.patch.voxels, axis=0))) > 1

    def is_hot_in_bulk(self, spot: Spot) -> bool:
        """Whether most of a spot, and not only its peak, is far above its background and above soft tissue."""
        relief, constants = self.relief, self.relief.parameters
        level = max(spot.background, constants.soft_tissue * relief.unit)
        return bool(np.median(spot.patch.values(relief.smooth)) > constants.wide_contrast * level)

    def _is_organ(self, spot: Spot) -> bool:
        """Whether a spot takes half of an organ, or a tenth of one that is avid itself, like the brain."""
        numbers, counts = np.unique(spot.patch.values(self.organs.labels), return_counts=True)
        avid = self.organs.numbers(*_OWN_TISSUE)
        return any(
            count > (0.1 if number in avid else 0.5) * self._organ_sizes[number]
            for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)
            if number
        )

    @cached_property
    def _organ_sizes(self) -> dict[int, int]:
        return Runs.of(self.organs.labels).sizes

    def at(self, voxel: Voxel) -> Spot:
        """The spot at a voxel, whether or not it stands out. The voxel may lie in its cold core or its fainter part."""
        basins = self.relief.basins
        own = int(basins.labels[voxel])
        summit = int(self.relief.summits[own])
        distances = np.linalg.norm((basins.peaks - voxel) * self.relief.voxel_mm, axis=1)
        is_prominent = (basins.saddles < 0.8 * basins.heights) & ~self._ordinary
        hotter = np.flatnonzero(is_prominent[:own] & (distances[:own] < 40 * self.relief.grain_mm))
        nearest = hotter[np.argsort(distances[hotter], kind="stable")[:12]]
        for basin in np.union1d(nearest, [] if self._ordinary[summit] else [summit]).astype(int):
            if (spot := self.around(basin)).patch.holds(voxel):
                return spot
        return self.around(own)

    def around(self, basin: int, *, small: bool = False) -> Spot:
        """The spot around the peak of a basin. It takes nothing of a hot organ that it only touches."""
        basins, site = self.relief.basins, int(self._sites[basin])
        # A spot that is the organ's own tissue was asked for by its place, and may then spread over the organ.
        closed = self._ordinary & (self._sites != site) if self._ordinary[basin] else self._ordinary
        patch, background = border.outline(self.relief, basin, closed, small=small)
        others = [number for number in self.organs.numbers(*_OWN_TISSUE) if number != site]
        patch = Patch(patch.box, patch.mask & ~np.isin(self.organs.labels[patch.box], others))
        return Spot(
            patch,
            tuple(basins.peaks[basin].tolist()),
            float(basins.heights[basin]),
            float(basins.saddles[basin]),
            background,
            float(self._significance[basin]),
            site,
        )

    def ordinary_voxels(self) -> Mask:
        """The organs' own tissue, and the spill around it."""
        own = np.isin(self.organs.labels, self.organs.numbers(*EXCRETING_OR_AVID))
        return own | self._ordinary[self.relief.basins.labels]

    def _tissue_levels(self) -> Doubles:
        """For each basin, the height below which it is its organ's own tissue."""
        levels = np.where(np.isin(self._sites, self.organs.numbers(*_OWN_TISSUE)), np.inf, -np.inf)
        every_third = (slice(None, None, 3),) * 3
        labels, smooth = self.organs.labels[every_third], self.relief.smooth[every_third]
        for number in self.organs.numbers(*_EVEN):
            if (values := smooth[labels == number]).size:
                low, median = np.quantile(values, (0.16, 0.5))
                above_noise = median + 3 * (median - low)
                levels[self._sites == number] = max(self.relief.parameters.organ_tissue * median, above_noise)
        return levels

    def _significances(self) -> Doubles:
        """Each peak's rise over the noise, or 0 if it has too little contrast.

        The rise is from the 85th percentile of a shell, which no ridge or edge exceeds by much, or from the saddle,
        which serves for what is larger than the shell. In an organ, the saddle is the whole organ's and does not count.
        """
        relief, basins = self.relief, self.relief.basins
        patchy = np.isin(self._sites, self.organs.numbers(*EXCRETING_OR_AVID))
        examined = np.flatnonzero((basins.saddles < _LEAST_DIP * basins.heights) & ~patchy)
        heights = basins.heights[examined]
        shell = self._sample(examined, _SHELL, 60)
        floor = np.quantile(shell, 0.85, axis=1)
        floor = np.where(self._ordinary[examined], floor, np.minimum(floor, basins.saddles[examined]))
        rise = heights - floor
        # The offset keeps what is faint throughout, as in the lungs or the air, from having a high contrast.
        contrasting = rise > relief.parameters.least_contrast * (np.maximum(floor, 0) + 0.3 * relief.unit)
        significance = np.zeros(len(basins.heights))
        significance[examined[contrasting]] = rise[contrasting] / self._noise(examined[contrasting])
        in_even_organ = np.isin(self._sites, self.organs.numbers(*_EVEN))
        is_clear = in_even_organ & (basins.heights > relief.parameters.organ_focus * self._tissue)
        return np.where(is_clear, relief.parameters.organ_gain * significance, significance)

    def _noise(self, basins: NDArray[np.intp]) -> Doubles:
        """The robust standard deviation of a difference of Gaussians around each peak: noise and texture alike."""
        relief = self.relief
        coarse = filters.gaussian(relief.smooth, 1.3 * relief.grain_mm / relief.voxel_mm)
        nearby = tuple(np.concatenate([self._sphere(basins, 4, 60), self._sphere(basins, 6, 90)], axis=2))
        in_body = relief.basins.labels[nearby] > 0
        deviations = np.sort(np.where(in_body, abs(relief.smooth[nearby] - coarse[nearby]), np.inf), axis=1)
        medians = deviations[np.arange(len(basins)), in_body.sum(axis=1) // 2]
        # A scanner's outermost slices have the fewest counts, and are far noisier than those around them.
        peaks = relief.basins.peaks[basins]
        to_edge = np.minimum(peaks, np.subtract(relief.smooth.shape, 1) - peaks) * relief.voxel_mm
        at_edge = (to_edge < 1.5 * relief.grain_mm).any(axis=1)
        return np.maximum(1.4826 * medians * np.where(at_edge, 2, 1), 0.002 * relief.unit)

    def _sample(self, basins: NDArray[np.intp], grains: float, count: int) -> Floats:
        """The smoothed image on each `_sphere`, with shape (basins, count)."""
        return self.relief.smooth[*self._sphere(basins, grains, count)]

    def _sphere(self, basins: NDArray[np.intp], grains: float, count: int) -> NDArray[np.int32]:
        """The voxels at `count` points of a sphere around each peak, with shape (3, basins, count)."""
        relief = self.relief
        steps = np.round(_directions(count) * grains * relief.grain_mm / relief.voxel_mm).astype(np.int32)
        places = relief.basins.peaks[basins].T.astype(np.int32)[..., None] + steps.T[:, None]
        last = np.array(relief.smooth.shape, np.int32) - 1
        return np.clip(places, 0, last[:, None, None], out=places)


def _directions(count: int) -> Doubles:
    """Unit vectors spread evenly by a Fibonacci lattice, in pairs that point opposite ways."""
    index = np.arange(count // 2) + 0.5
    z, angle = 1 - 2 * index / count, index * np.pi * (3 - np.sqrt(5))
    upper = np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
    return np.vstack([upper, -upper])
