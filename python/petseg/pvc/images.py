"""Corrected images: each frame times model / blurred model, where the model holds each domain at its level."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Doubles
from petseg.filters import gaussian
from petseg.model.scan import Scan, Volume
from petseg.pvc.domains import Domains

TOLERANCE = 1e-3
"""Yang's iteration ends when no level moves by more than this share of its size. The error left is a tenth of that."""

MAX_ROUNDS = 100


class Sharpener:
    """Corrects frames, working only in the box that the domains reach.

    Levels have a value for each domain, and `transfer` is the domains' transfer matrix.
    """

    def __init__(self, domains: Domains, transfer: Doubles) -> None:
        self._sigma, self._n_regions, self._transfer = domains.sigma, domains.n_regions, transfer
        self._box, self._domains = domains.box, domains.image.ravel("F")
        self._regions = _core.Regions(self._domains)

    def correct(self, scan: Scan, levels: Doubles, free: NDArray[np.bool_] | None) -> tuple[Doubles, Scan]:
        """The regions' means in the corrected image, and that image. Yang's method iterates the `free` regions."""
        levels, means = levels.copy(), []
        for part, own in zip(map(np.asfortranarray, scan.parts(self._box)), levels, strict=True):
            means.append(self._means(self._sharpen(part, own)) if free is None else self._converge(part, own, free))
        return np.array(means), self._scan(scan, levels)

    def _converge(self, part: Volume, levels: Doubles, free: NDArray[np.bool_]) -> Doubles:
        """Iterative Yang: change `levels` until they are the `free` regions' means in the corrected frame.

        A plain round removes only the share of a region's error that the blur leaves inside it. The inverse of the
        transfer matrix removes nearly all, as in Newton's method, and leads to the same fixed point.
        """
        regions, measured = levels[: self._n_regions], self._means(part)
        chosen = np.flatnonzero(free & (measured > 0))
        # A level of zero would stay there whatever the frame holds.
        start = np.maximum(regions[chosen], 0.01 * measured[chosen])
        rows, means = self._transfer[chosen], measured.copy()

        def step(values: Doubles) -> Doubles:
            regions[chosen] = values
            means[:] = self._means(self._sharpen(part, levels))
            plain, blurred = np.maximum(means[chosen], 0), rows @ np.maximum(levels, 0)
            # Levels that sink towards zero have no root for Newton's method to find.
            firm = values > 0.05 * blurred
            excess = blurred[firm] * (plain[firm] / values[firm] - 1)
            newton = values[firm] + np.linalg.solve(rows[np.ix_(firm, chosen[firm])], excess)
            plain[firm] = np.clip(newton, values[firm] / 4, values[firm] * 4)
            return plain

        regions[chosen] = means[chosen] = _fixed_point(step, start, np.maximum(start, measured[chosen]))
        return means

    def _scan(self, scan: Scan, levels: Doubles) -> Scan:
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
    """Iterate `step` until it settles. Anderson's acceleration helps cold regions, which converge slowly."""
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
