"""Placing the prior on a subject in any pose, by a search on the likelihood."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from petseg import _core
from petseg._base.arrays import Doubles, Floats
from petseg.organs import appearance, prior
from petseg.organs.found import Species
from petseg.organs.parameters import Parameters
from petseg.organs.voxels import WorkingVoxels, quantise

__all__ = ["Placement", "place"]

# The layout of a placement's values, which the core shares.
_SHIFT, _SCALE, _ROLL, _MIRROR, _HEAD = [0, 1, 2], [3, 4, 5], 6, 7, 8
_LINKS = np.arange(9, 21).reshape(4, 3)

_MOVES = np.diag(np.r_[1, 1, 1, 0.004, 0.004, 0.004, 0.008, 0, 0, np.ones(_LINKS.size)]).astype(np.float32)
"""For each value, the change that moves the organs by about a millimetre."""

_FIRST_MOVES = _MOVES[[2, 0, 1, *_LINKS[:, 2], *_SCALE, _ROLL, _LINKS[3, 1]]]
_ALL_MOVES = _MOVES[_MOVES.any(axis=1)]
_HEIGHT_STEP_MM = 40


@dataclass(frozen=True, eq=False)
class Placement:
    """A map from a subject's points to the prior of a species.

    Attributes:
        values: Shift, log scale, roll, the signs of left and head, and the displacement of each of four links.
        score: The mean log likelihood ratio of the voxels, less a penalty for an unusual build.
    """

    species: Species
    values: Floats
    score: float

    def apply(self, points: Floats) -> Floats:
        return _core.organs_place(points, prior.landmarks(self.species).heights, self.values.tolist())

    @property
    def is_mirrored(self) -> bool:
        return bool(self.values[_MIRROR] * self.values[_HEAD] < 0)

    @property
    def directions(self) -> Doubles:
        """Unit vectors to the left, the back and the head, along the points' axes."""
        sin, cos = np.sin(self.values[_ROLL]), np.cos(self.values[_ROLL])
        signs = np.array([self.values[_MIRROR], 1, self.values[_HEAD]], np.float64)
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * signs[:, None]

    @cached_property
    def pose(self) -> tuple[float, float, int]:
        """The two signs, and the roll in quarter turns."""
        roll, mirror, head = self.values[[_ROLL, _MIRROR, _HEAD]].tolist()
        return mirror, head, round(roll / (np.pi / 2)) % 4

    def mirror_image(self) -> Floats:
        values = self.values.copy()
        values[[_MIRROR, _SHIFT[0], *_LINKS[:, 0]]] *= -1
        values[_SHIFT[0]] += 2 * prior.ORIGIN_MM[0]
        return values


def place(
    voxels: WorkingVoxels, species: Species, parameters: Parameters, *, head_only: bool = False
) -> list[Placement]:
    """The best placement, followed by those in other poses that score nearly as well.

    Every pose is tried at every height with few voxels. The search then climbs from ever fewer with ever more.
    """
    search = _Search(voxels, species, parameters)
    # An animal has more poses, and stretches and bends more.
    breadth = 1 if species == "human" else 2
    tried = search.climb(_starts(voxels, species, head_only), every=8)
    rough = search.climb(
        _leading(tried, per_pose=2)[: 14 * breadth], every=6 // breadth, moves=(32 * _FIRST_MOVES, 16 * _FIRST_MOVES)
    )
    rolled_over = [one.values for one in rough if one.directions[1] @ rough[0].directions[1] < 0]
    starts = [*_leading(rough, per_pose=2)[: 3 * breadth], rough[0].mirror_image(), *rolled_over[:1]]
    finalists = search.climb(starts, every=2, moves=(16 * _ALL_MOVES,))
    ranked = search.climb([one.values for one in finalists], every=1)
    # A mirror image is rare, and an unusual heart can pass for a liver. So the best unmirrored pose always stays.
    usual = next((one for one in ranked if not one.is_mirrored), None)
    close = [one for one in ranked if one.score > ranked[0].score - parameters.rival_margin or one is usual]
    return search.climb(_leading(close, per_pose=1), every=2, moves=(8 * _ALL_MOVES,))


class _Search:
    """A sample of the voxels, in a few codes, against a blurred prior."""

    def __init__(self, voxels: WorkingVoxels, species: Species, parameters: Parameters) -> None:
        self.species = species
        self.atlas = prior.atlas(species, parameters.first_blur_mm, parameters.leak)
        chosen = voxels.sample
        features = voxels.features[chosen]
        self.points = voxels.points[chosen]
        centres, self.codes = quantise(features, features, 12 if features.shape[1] == 1 else 20)
        peaks = appearance.peaks(voxels.logs[chosen], self.codes, len(centres))
        self.plausible = appearance.plausibility(peaks, parameters)
        spreads = np.full(len(_MOVES), np.inf)
        spreads[_SCALE] = parameters.person_size_spreads if species == "human" else parameters.rodent_size_spreads
        spreads[_LINKS] = parameters.link_spreads_mm
        self.penalty = [[0.0] * len(spreads), (parameters.strain / spreads**2).tolist()]

    def climb(self, starts: list[Floats], every: int, moves: tuple[Floats, ...] = ()) -> list[Placement]:
        """The placements that the `moves` lead to, judged on `every` so many points of the sample, best first."""
        codes = self.codes[::every]
        points = self.points[::every][np.argsort(codes, kind="stable")]
        sample = points, np.bincount(codes, minlength=len(self.plausible)).tolist(), self.plausible
        heights, steps = prior.landmarks(self.species).heights, np.concatenate([_MOVES[:0], *moves])
        values, scores = self.atlas.climb(sample, heights, self.penalty, np.array(starts, np.float32), steps)
        found = [Placement(self.species, row, score) for row, score in zip(list(values), scores, strict=True)]
        return sorted(found, key=lambda one: -one.score)


def _starts(voxels: WorkingVoxels, species: Species, head_only: bool) -> list[Floats]:
    landmarks = prior.landmarks(species)
    steps = int(max(float(np.ptp(voxels.points[:, 2])) / 2, 480) // _HEIGHT_STEP_MM)
    heights = landmarks.heights[1] + _HEIGHT_STEP_MM * np.arange(-steps, steps + 1)
    if head_only:
        heights = landmarks.heights[4] + _HEIGHT_STEP_MM * np.arange(-1, 2)
    # People lie on the back, the front or a side, and animals anyhow.
    rolls = np.linspace(0, 2 * np.pi, 4 if species == "human" else 8, endpoint=False)
    # The girth, which sets an animal's scale, is small in one that is lean or stretched out.
    lengths = (0,) if species == "human" else (0, -0.15)
    poses = list(product((1, -1), (1, -1), rolls, heights, lengths))
    starts = np.zeros((len(poses), len(_MOVES)), np.float32)
    starts[:, [_MIRROR, _HEAD, _ROLL, _SHIFT[2], _SCALE[2]]] = poses
    starts[:, _SHIFT[:2]] = landmarks.axis
    return list(starts)


def _leading(ranked: list[Placement], per_pose: int) -> list[Floats]:
    """The values of the first few placements in each pose, in their order."""
    counts: Counter[tuple[float, float, int]] = Counter()
    kept = []
    for one in ranked:
        counts[one.pose] += 1
        if counts[one.pose] <= per_pose:
            kept.append(one.values)
    return kept
