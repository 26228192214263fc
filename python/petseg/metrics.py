"""How well segments match reference organs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.model.segmentation import Segmentation

__all__ = ["MEASURES", "SELECTIONS", "Score", "scores"]

MEASURES = ("jaccard", "dice", "precision", "recall")

SELECTIONS = {"single": 1, "three": 3, "union": None}
"""The most segments that may be joined to stand for an organ."""


@dataclass(frozen=True)
class Score:
    """The overlap of an organ with the segments whose union has the highest Jaccard index.

    Attributes:
        organ: Its name in the reference.
        selection: "single" for one segment, "three" for at most three, "union" for any number.
        jaccard: Intersection over union.
        dice: Twice the intersection over the sum of the two sizes.
        precision: The share of the segments that lies in the organ.
        recall: The share of the organ that the segments cover.
        segments: Their labels; none if the organ lies wholly in the background.
    """

    organ: str
    selection: str
    jaccard: float
    dice: float
    precision: float
    recall: float
    segments: tuple[int, ...]


def scores(segmentation: Segmentation, truth: Segmentation) -> list[Score]:
    """Each organ's score under each selection. Label 0 cannot be picked, and a segment may serve several organs."""
    if not segmentation.grid.matches(truth.grid):
        raise PetsegError("The labels and the truth are on different grids. Use petseg.evaluate, which resamples.")
    if not truth.sizes:
        raise PetsegError("The truth holds no organ: every voxel is 0. Check that it is the right label image.")
    found, wanted = segmentation.labels.ravel("F"), truth.labels.ravel("F")
    both = (found > 0) & (wanted > 0)
    # The contingency table, with each (organ, segment) pair packed into one integer.
    pairs, shared = np.unique(wanted[both].astype(np.uint64) << 32 | found[both], return_counts=True)
    organs, segments = pairs >> 32, pairs.astype(np.uint32)
    outside = np.array([segmentation.sizes[segment] for segment in segments.tolist()], np.int64) - shared

    result = []
    for organ, size in truth.sizes.items():
        touching = slice(*np.searchsorted(organs, np.array([organ, organ + 1], np.uint64)))
        for selection, limit in SELECTIONS.items():
            picked = touching.start + _best(shared[touching], outside[touching], size, limit)
            hits, misses = int(shared[picked].sum()), int(outside[picked].sum())
            result.append(
                Score(
                    organ=truth.name(organ),
                    selection=selection,
                    jaccard=hits / (size + misses),
                    dice=2 * hits / (size + hits + misses),
                    precision=hits / max(hits + misses, 1),
                    recall=hits / size,
                    segments=tuple(segments[picked].tolist()),
                )
            )
    return result


def _best(hits: NDArray[np.int64], misses: NDArray[np.int64], size: int, limit: int | None) -> NDArray[np.intp]:
    """The choice of at most `limit` segments that maximises sum(hits) / (size + sum(misses)), exactly.

    This is Dinkelbach's method. Given the best index J so far, each segment gains hits - J * misses. Choosing the
    largest positive gains improves on J unless J is the optimum. A greedy search would often stop short of it.
    """
    best, jaccard = np.empty(0, np.intp), 0.0
    while True:
        gains = hits - jaccard * misses
        order = np.argsort(-gains, kind="stable")[:limit]
        choice = order[gains[order] > 0]
        reached = hits[choice].sum() / (size + misses[choice].sum())
        if reached <= jaccard:
            return np.sort(best)
        best, jaccard = choice, reached
