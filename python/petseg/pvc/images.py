"""Corrected images: each frame times model / blurred model, where the model holds each domain at its level."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Doubles
from petseg.features import bounding_box
from petseg.filters import gaussian
from petseg.model.scan import Scan, Volume
from petseg.pvc.domains import Domains

TOLERANCE = 1e-5
"""Yang's iteration ends when no level moves by more than this share of its size."""

MAX_ROUNDS = 100


class Sharpener:
    """Corrects frames, working only in the box that the domains reach. Levels are indexed by domain, from 1."""

    def __init__(self, domains: Domains) -> None:
        self._sigma, self._n_regions = domains.sigma, domains.n_regions
        self._box = bounding_box(domains.image > 0, len(_core.gaussian_taps(domains.sigma.max())) // 2)
        self._domains = domains.image[self._box].ravel("F")
        self._regions = _core.Regions(self._domains)

    def region_means(self, frame: Volume, levels: Doubles) -> Doubles:
        """Each region's mean in the corrected frame."""
        return self._means(self._sharpen(np.asfortranarray(frame[self._box]), levels))

    def converge(self, frame: Volume, levels: Doubles, free: NDArray[np.bool_]) -> Doubles:
        """Iterative Yang: the levels at which the `free` regions' means in the corrected frame are those levels."""
        part, levels = np.asfortranarray(frame[self._box]), levels.copy()
        regions = levels[: self._n_regions]
        measured = self._means(part)
        free = free & (measured > 0)

        def step(values: Doubles) -> Doubles:
            regions[free] = values
            return np.maximum(self._means(self._sharpen(part, levels))[free], 0)

        # A level of zero would stay there whatever the frame holds.
        start = np.maximum(regions[free], 0.01 * measured[free])
        regions[free] = _fixed_point(step, start, np.maximum(start, measured[free]))
        return levels

    def scan(self, scan: Scan, levels: Doubles) -> Scan:
        """The corrected scan, whose frames are made as they are read. Voxels without a value become zero."""

        def read() -> Iterator[Volume]:
            for frame, frame_levels in zip(scan.read(), levels, strict=True):
                corrected = frame.copy("F")
                corrected[self._box] = self._sharpen(np.asfortranarray(frame[self._box]), frame_levels)
                corrected[~np.isfinite(corrected)] = 0
                yield corrected

        return replace(scan, read=read)

    def _sharpen(self, part: Volume, levels: Doubles) -> Volume:
        model = np.empty_like(part)
        _core.paint(self._domains, levels.tolist(), part.ravel("F"), model.ravel("F"))
        corrected = gaussian(model, self._sigma)
        _core.sharpen(self._domains, part.ravel("F"), model.ravel("F"), corrected.ravel("F"))
        return corrected

    def _means(self, part: Volume) -> Doubles:
        sums, counts = self._regions.sums(part.ravel("F"))
        return np.divide(sums, np.maximum(counts, 1))[: self._n_regions]


def _fixed_point(step: Callable[[Doubles], Doubles], start: Doubles, scale: Doubles) -> Doubles:
    """Iterate `step` with Anderson's acceleration, since small cold regions take hundreds of plain rounds."""
    values = start
    results: list[Doubles] = []
    moves: list[Doubles] = []
    for _ in range(MAX_ROUNDS):
        result = step(values)
        move = (result - values) / scale
        if (abs(move) <= TOLERANCE).all():
            return result
        if moves and move @ move > 4 * moves[-1] @ moves[-1]:
            results, moves = [], []
        results, moves = [*results[-8:], result], [*moves[-8:], move]
        mix = np.linalg.lstsq(np.diff(moves, axis=0).T, move, rcond=1e-6)[0]
        values = np.clip(result - mix @ np.diff(results, axis=0), result / 4, result * 4)
    warnings.warn(
        f"Iterative Yang still moved by {abs(move).max():.2%} after {MAX_ROUNDS} rounds. "
        "Merge the smallest regions, or use rbv.",
        stacklevel=2,
    )
    return result
