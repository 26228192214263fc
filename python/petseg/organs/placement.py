"""Placing the prior on a subject in any pose, by a search on the likelihood."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from petseg import _core
from petseg._base.arrays import Doubles, Floats
from petseg.organs import appearance, prior
from petseg.organs.found import Species
from petseg.organs.parameters import Parameters
from petseg.organs.voxels import Voxels, quantise, spread_sample

__all__ = ["Placement", "place"]

# The layout of a placement's values, which the core shares.
_SHIFT, _SCALE, _ROLL, _MIRROR, _HEAD, _LINKS = np.arange(3), np.arange(3, 6), 6, 7, 8, np.arange(9, 21).reshape(4, 3)
_UNITS = np.r_[1, 1, 1, 0.004, 0.004, 0.004, 0.008, 0, 0, np.ones(12)]
"""The change in each value that moves the organs by about a millimetre."""


@dataclass(frozen=True, eq=False)
class Placement:
    """A map from a subject's points to the prior.

    Attributes:
        values: Shift, log scale, roll, the signs of left and head, and the displacement of each of four links.
        landmarks: The heights in the prior between which the links run: bladder, liver, lung base, lung apex, brain.
        score: The mean log likelihood ratio.
        margins: By how much the score beats the best with the "head", the "back" or the "left" the other way.
    """

    values: Floats
    landmarks: list[float]
    score: float
    margins: dict[str, float]

    def apply(self, points: Floats) -> Floats:
        return _core.organs_place(points, self.landmarks, self.values.tolist())

    @property
    def is_mirrored(self) -> bool:
        return bool(self.values[_MIRROR] * self.values[_HEAD] < 0)

    @property
    def directions(self) -> Doubles:
        """Unit vectors to the left, the back and the head, along the points' axes."""
        return _directions(self.values)


def place(voxels: Voxels, species: Species, trust_header: bool, parameters: Parameters) -> Placement:
    """Try every pose at every height with few voxels, and climb from the best ones with ever more."""
    shares = prior.shares(species)
    atlas = prior.atlas(shares, 14, parameters.leak)
    landmarks, centre = prior.landmarks(species)
    usual = np.zeros(21)
    spreads = np.r_[
        np.full(3, np.inf),
        0.15,
        0.15,
        0.06 if species == "human" else 0.12,
        np.full(3, np.inf),
        np.tile([12, 20, 25], 4),
    ]
    penalty = [usual.tolist(), (parameters.strain / spreads**2).tolist()]
    chosen = spread_sample(voxels.logs, 8192, parameters)
    features = voxels.features[chosen]
    centres, codes = quantise(features, features, 12 if features.shape[1] == 1 else 20)
    plausible = appearance.plausibility(appearance.peaks(voxels.logs[chosen], codes, len(centres)), parameters)

    def climb(starts: Doubles, every: int, free: list[int], steps: tuple[float, ...]) -> tuple[Floats, Doubles]:
        some = codes[::every]
        points = voxels.points[chosen[::every][np.argsort(some, kind="stable")]]
        sample = points, np.bincount(some, minlength=len(centres)).tolist(), plausible
        moves = np.array([np.diag(_UNITS)[index] * step for step in steps for index in free], np.float32).reshape(
            -1, 21
        )
        values, scores = atlas.climb(sample, landmarks, penalty, np.ascontiguousarray(starts, np.float32), moves)
        order = np.argsort(scores, kind="stable")[::-1]
        return values[order], np.array(scores)[order]

    reach = np.ptp(voxels.points[:, 2]) / 2
    heights = np.arange(-max(reach, 500) // 40 * 40, max(reach, 500), 40)
    rolls = np.linspace(0, 2 * np.pi, 4 if species == "human" else 8, endpoint=False)
    starts = np.tile(usual, (4 * len(rolls) * len(heights), 1))
    starts[:, [_MIRROR, _HEAD, _ROLL, 2]] = list(product((1, -1), (1, -1), rolls, heights))
    starts[:, _SHIFT] += centre
    starts, _ = climb(starts, 8, [], ())
    coarse = [2, 0, 1, *_LINKS[:, 2], 3, 4, 5, _ROLL, _LINKS[3, 1]]
    values, scores = climb(_best_of_each_pose(starts, 2)[:14], 6, coarse, (32, 16))
    best = _best_of_each_pose(values, 2)[:3]
    twin = best[0].copy()
    twin[[_MIRROR, 0, *_LINKS[:, 0]]] *= -1
    twin[0] += 2 * prior.ORIGIN_MM[0]
    everything = np.flatnonzero(_UNITS).tolist()
    finalists, _ = climb(np.r_[best, [twin]], 2, everything, (16,))
    values, scores = climb(np.r_[finalists, values], 1, [], ())
    turned = np.array([np.diag(_directions(one) @ _directions(values[0]).T) for one in values]) < 0
    mirrored = values[:, _MIRROR] * values[:, _HEAD] < 0
    rivals = {"head": turned[:, 2], "back": turned[:, 1], "left": mirrored != mirrored[0]}
    margins = {name: float(scores[0] - scores[rival].max(initial=0)) for name, rival in rivals.items()}
    winner = 0
    if trust_header and mirrored[0] and margins["left"] < parameters.side_margin:
        winner = int(np.argmin(mirrored))
    values, scores = climb(values[[winner]], 1, everything, (12, 6))
    return Placement(values[0], landmarks, float(scores[0]), margins)


def _directions(values: Floats) -> Doubles:
    sin, cos = np.sin(values[_ROLL]), np.cos(values[_ROLL])
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * [[values[_MIRROR]], [1], [values[_HEAD]]]


def _best_of_each_pose(ranked: Floats, count: int) -> Floats:
    """Thin out placements that are sorted by their scores, so that no pose has more than `count`."""
    poses = [(one[_MIRROR], one[_HEAD], round(one[_ROLL] / (np.pi / 2)) % 4) for one in ranked.tolist()]
    taken: dict[tuple[float, float, int], list[int]] = {}
    for index, pose in enumerate(poses):
        taken.setdefault(pose, []).append(index)
    return ranked[sorted(index for indices in taken.values() for index in indices[:count])]
