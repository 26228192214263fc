"""Warping the placed prior to the subject while each class's curves are learnt."""

from typing import NamedTuple

import numpy as np

from petseg import _core
from petseg._base.arrays import Floats
from petseg.organs import prior
from petseg.organs.appearance import Appearance, peaks
from petseg.organs.parameters import Parameters
from petseg.organs.placement import Placement
from petseg.organs.seeking import seek
from petseg.organs.voxels import WorkingVoxels, quantise

__all__ = ["Deformation", "deform"]


class Deformation(NamedTuple):
    """For each point: where it lies in the prior, and each organ's probability before and after seeing its curve."""

    placement: Placement
    places: Floats
    priors: dict[str, Floats]
    posteriors: dict[str, Floats]


def deform(voxels: WorkingVoxels, placement: Placement, parameters: Parameters) -> Deformation:
    """Expectation-maximisation, with a Gauss-Newton step of an elastic warp in each round.

    The large organs are fitted first. The small ones are then sought from there, and all are fitted again.
    """
    sample = voxels.features[voxels.sample]
    centres, codes = quantise(sample, voxels.features, 64 if sample.shape[1] == 1 else 256)
    brightness = peaks(voxels.logs, codes, len(centres))
    placed, spacing = placement.apply(voxels.points), parameters.node_mm
    # Every other voxel is enough, and the legs hold no organ.
    steps = np.rint((voxels.points - voxels.points[0]) @ np.full(3, 1 / parameters.coarse_mm)).astype(int)
    used = np.flatnonzero((steps % 2 == 0) & (placed[:, 2] > 0))
    cloud = placed[used], codes[used], 2 * parameters.coarse_mm**3

    def improved(warp: Floats, atlas: _core.Atlas, rounds: int) -> tuple[Floats, Appearance]:
        _, priors = atlas.priors(np.ascontiguousarray(cloud[0][::3]), warp, spacing)
        cores = [np.bincount(cloud[1][::3], share, len(centres)) for share in (priors * priors * priors).T]
        look = Appearance(centres, brightness, np.stack(cores, axis=1), parameters)
        for done in range(rounds):
            moved, counts = atlas.deform(cloud, look.likelihoods, warp, spacing, parameters.stiffness)
            # Near the optimum the gradients understate the curvature, so full steps would overshoot.
            warp = warp + min(1, 3 / (done + 1)) * (moved.reshape(warp.shape) - warp)
            look.update(counts)
        return warp, look

    first_rounds, last_rounds = parameters.rounds
    nodes = np.ceil((np.array(prior.SHAPE) - 1) * prior.SPACING_MM / spacing).astype(int) + 1
    atlas = prior.atlas(placement.species, parameters.first_blur_mm, parameters.leak)
    warp, _ = improved(np.zeros((*nodes, 3), np.float32), atlas, first_rounds)
    drawn = seek(voxels, atlas.priors(placed, warp, spacing)[0], prior.shares(placement.species), parameters)
    atlas = prior.probabilities(drawn, parameters.last_blur_mm, parameters.leak)
    warp, look = improved(warp, atlas, last_rounds)

    places, priors = atlas.priors(placed, warp, spacing)
    joint = priors * (look.likelihoods**parameters.trust).take(codes, axis=0)
    totals = np.einsum("nk->n", joint)
    before = {name: priors[:, prior.INDEX[name]].copy() for name in prior.ORGANS}
    return Deformation(placement, places, before, {name: joint[:, prior.INDEX[name]] / totals for name in prior.ORGANS})
