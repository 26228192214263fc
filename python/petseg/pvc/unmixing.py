"""Inverting a transfer matrix so that what cannot be told apart does not spoil the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles

Indices = NDArray[np.intp]

MAX_GAIN = 20
"""A solution that multiplies the noise by more is not used: it multiplies every error of the model too."""


class Unmixing(NamedTuple):
    """The linear map from the domains' measured means to their levels.

    Attributes:
        weights: levels = weights @ means.
        variance: Of each level, where each voxel has independent noise of variance 1.
        partners: For a domain that could not be solved alone, the neighbour that it was solved with; otherwise -1.
    """

    weights: Doubles
    variance: Doubles
    partners: Indices


def unmix(transfer: Doubles, sizes: Doubles, wanted: int, *, symmetric: bool = False) -> Unmixing:
    """Solve for the first `wanted` domains, and for the others as far as that goes.

    A domain takes its level from the exact inverse if that is stable for it. Otherwise the least stable domains are
    joined to their main neighbours and the smaller system is solved, until every domain has a level. A joined domain
    is corrected for spill from outside its group, and keeps its measured difference from the rest of the group.

    Args:
        transfer: Row i is the share that each domain has in the measured mean of domain i. Rows sum to one.
        sizes: The number of voxels in each mean.
        wanted: How many of the domains are regions.
        symmetric: The means are of a blurred image, as in sGTM, so their noise is shared as `transfer` says.
    """
    count = len(sizes)
    covariance = transfer / sizes if symmetric else None

    def variance(weights: Doubles) -> Doubles:
        return np.einsum("ij,ij->i", weights / sizes if covariance is None else weights @ covariance, weights)

    result = Unmixing(np.eye(count), 1 / sizes, np.full(count, -1))
    groups, unsolved = np.arange(count), np.ones(count, bool)
    while True:
        joined = np.bincount(groups)[groups] > 1
        merged, group_sizes = _merge(transfer, sizes, groups)
        # The ridge only keeps an exactly singular matrix from raising: its domains then get a huge gain.
        inverse = np.linalg.inv(merged + 1e-12 * np.eye(len(merged)))
        of_groups = inverse[:, groups] * (sizes / group_sizes[groups])
        weights = of_groups[groups]
        weights[joined] -= transfer[joined] @ weights
        weights[joined, joined] += 1

        noise = abs(variance(weights))
        stable = unsolved & ((noise * sizes <= MAX_GAIN**2) | (len(merged) == 1))
        result.weights[stable], result.variance[stable] = weights[stable], noise[stable]
        for domain in np.flatnonzero(stable & joined):
            others = np.flatnonzero((groups == groups[domain]) & (np.arange(count) != domain))
            result.partners[domain] = others[transfer[domain, others].argmax()]
        unsolved &= ~stable
        if not unsolved[:wanted].any():
            return result
        groups = _join_worst(groups, merged, np.sqrt(abs(variance(of_groups)) * group_sizes))


def _merge(transfer: Doubles, sizes: Doubles, groups: Indices) -> tuple[Doubles, Doubles]:
    """The transfer matrix and the sizes of groups of domains."""
    group_sizes = np.asarray(np.bincount(groups, sizes), np.float64)
    cells = np.add.outer(groups * len(group_sizes), groups)
    sums = np.bincount(cells.ravel(), (transfer * sizes[:, None]).ravel()).reshape(len(group_sizes), -1)
    return sums / group_sizes[:, None], group_sizes


def _join_worst(groups: Indices, transfer: Doubles, gains: Doubles) -> Indices:
    """Join only the least stable groups to their main neighbours: that may be enough to steady the others."""
    worst = gains.max()
    joined = np.arange(len(gains))
    for group in np.flatnonzero(gains >= min(worst, max(worst / 3, MAX_GAIN))):
        neighbour = np.where(np.arange(len(gains)) == group, -1, transfer[group]).argmax()
        joined[joined == joined[group]] = joined[neighbour]
    return np.unique(joined, return_inverse=True)[1][groups]
