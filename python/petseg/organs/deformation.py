"""Warping the placed prior to the subject while each class's curves are learnt."""

from typing import NamedTuple

import numpy as np

from petseg._base.arrays import Floats
from petseg.organs import prior
from petseg.organs.appearance import Appearance, peaks
from petseg.organs.parameters import Parameters
from petseg.organs.voxels import Voxels, quantise, spread_sample

__all__ = ["Fit", "deform"]


class Fit(NamedTuple):
    """For each point: where it lies in the prior, and each class's probability before and after seeing its curve."""

    places: Floats
    priors: Floats
    posteriors: Floats


def deform(voxels: Voxels, placed: Floats, drawn: Floats, parameters: Parameters) -> Fit:
    """Expectation-maximisation, with a Gauss-Newton step of an elastic warp in each round."""
    sample = voxels.features[spread_sample(voxels.logs, 8192, parameters)]
    centres, codes = quantise(sample, voxels.features, 64 if sample.shape[1] == 1 else 256)
    extent = (np.array(prior.SHAPE) - 1) * prior.SPACING_MM
    # Every other voxel is enough, and the legs hold no organ.
    used = np.flatnonzero(
        (placed[:, 2] > 0) & (np.rint((voxels.points - voxels.points[0]).sum(axis=1) / parameters.coarse_mm) % 2 == 0)
    )
    cloud = placed[used], codes[used], 2 * parameters.coarse_mm**3
    warp = np.zeros((*np.ceil(extent / parameters.node_mm).astype(int) + 1, 3), np.float32)
    look = None
    for blur_mm, rounds in parameters.schedule:
        atlas = prior.atlas(drawn, blur_mm, parameters.leak)
        if look is None:
            _, priors = atlas.priors(cloud[0], warp, parameters.node_mm)
            cores = np.stack([np.bincount(cloud[1], p * p * p, len(centres)) for p in priors.T], axis=1)
            look = Appearance(centres, peaks(voxels.logs, codes, len(centres)), cores, parameters)
        for _ in range(rounds):
            moved, counts = atlas.deform(cloud, look.likelihoods, warp, parameters.node_mm, parameters.stiffness)
            warp = moved.reshape(warp.shape)
            look.update(counts)
    places, priors = atlas.priors(placed, warp, parameters.node_mm)
    joint = priors * (look.likelihoods**parameters.trust).take(codes, axis=0)
    return Fit(places, priors, joint / np.einsum("nk->n", joint)[:, None])
