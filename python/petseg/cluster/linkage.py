"""Agglomerative clustering of weighted points, which neither SciPy nor scikit-learn offers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.arrays import Doubles

# The Lance-Williams updates: each cluster's distance to the union of a and b, from its distances to a and to b.
LINKAGES: dict[str, Callable[[Doubles, Doubles, int, int], Doubles]] = {
    "ward": lambda cost, w, a, b: ((w + w[a]) * cost[a] + (w + w[b]) * cost[b] - w * cost[a, b]) / (w + w[a] + w[b]),
    "average": lambda cost, w, a, b: (w[a] * cost[a] + w[b] * cost[b]) / (w[a] + w[b]),
    "single": lambda cost, w, a, b: np.minimum(cost[a], cost[b]),
}


def agglomerate(
    points: ArrayLike, weights: ArrayLike, clusters: int, linkage: str = "ward", metric: str = "euclidean"
) -> tuple[NDArray[np.int32], float]:
    """Merge the nearest clusters until `clusters` are left. A point of weight 2 counts as two.

    It holds points x points distances, so it suits a few thousand points.

    Returns:
        Each point's cluster, and the cost of the last merge: for Ward's linkage, the rise in the sum of squares.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import cdist

    size, cost = np.array(weights, np.float64), cdist(points, points, metric)
    if linkage == "ward":
        cost **= 2
        cost /= np.add.outer(1 / size, 1 / size)
    merges = _nearest_neighbour_chain(cost, size, LINKAGES[linkage])
    made = merges[np.argsort(merges[:, 2], kind="stable")[: max(len(size) - clusters, 0)]]
    joined = coo_array((np.ones(len(made)), made[:, :2].T.astype(np.intp)), cost.shape)
    return connected_components(joined, directed=False)[1], float(made[:, 2].max(initial=0))


def _nearest_neighbour_chain(cost: Doubles, size: Doubles, update: Callable[..., Doubles]) -> Doubles:
    """The nearest-neighbour chain algorithm. Each row is a merge: one point of each cluster, and the cost."""
    np.fill_diagonal(cost, np.inf)
    merges: list[tuple[int, int, float]] = []
    chain = [0]
    while len(merges) < len(size) - 1:
        tip = chain[-1]
        nearest = int(cost[tip].argmin())
        if len(chain) == 1 or cost[tip, nearest] < cost[tip, chain[-2]]:
            chain.append(nearest)
            continue
        kept, gone = sorted(chain[-2:])
        merges.append((kept, gone, cost[kept, gone]))
        cost[kept] = cost[:, kept] = update(cost, size, kept, gone)
        cost[kept, kept] = cost[:, gone] = np.inf
        size[kept] += size[gone]
        chain = chain[:-2] or [0]
    return np.array(merges, np.float64).reshape(-1, 3)
