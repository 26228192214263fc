"""The methods that are too slow for millions of voxels, and so cluster a few thousand parcels (supervoxels).

Some take no number of clusters. Their radius, bandwidth or the like is searched until about `segments` clusters result.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.extras import on_one_thread, require
from petseg.cluster import KMeans
from petseg.cluster.linkage import agglomerate
from petseg.features import Matrix
from petseg.methods.kinds import PREPROCESSING, OnPoints, Points
from petseg.model.settings import Settings

Clusters = NDArray[np.integer]
_sklearn = partial(require, "sklearn.cluster")


def _hierarchical(parcels: Points, count: int, settings: Settings) -> Clusters:
    return agglomerate(parcels.features, parcels.sizes, count, settings.linkage or "ward")[0]


def _dbscan(parcels: Points, count: int, _: Settings) -> Clusters:
    dense = int(np.ceil(np.median(parcels.sizes)))

    def fit(radius: float) -> Clusters:
        return _sklearn().DBSCAN(radius, min_samples=dense).fit_predict(parcels.features, None, parcels.sizes)

    return _search(fit, _spread(parcels), count)


def _hdbscan(parcels: Points, count: int, _: Settings) -> Clusters:
    def fit(size: float) -> Clusters:
        model = _sklearn().HDBSCAN(max(round(size), 2), min_samples=2, cluster_selection_method="leaf", copy=True)
        return model.fit_predict(parcels.features)

    return _search(fit, len(parcels.sizes) / count, count)


def _optics(parcels: Points, count: int, _: Settings) -> Clusters:
    # Smaller neighbourhoods allow more clusters, where there are few parcels for each.
    reach = int(np.clip(len(parcels.sizes) // (2 * count), 2, 4))
    # Parcels with equal features have a reachability of 0, and steepness is a ratio.
    with np.errstate(divide="ignore", invalid="ignore"):
        model = _sklearn().OPTICS(min_samples=reach).fit(parcels.features)
        plot = {name: getattr(model, f"{name}_") for name in ("reachability", "predecessor", "ordering")}
        return _search(lambda xi: _sklearn().cluster_optics_xi(**plot, min_samples=reach, xi=xi)[0], 0.9, count)


def _birch(parcels: Points, count: int, _: Settings) -> Clusters:
    def fit(radius: float) -> Clusters:
        return _sklearn().Birch(threshold=radius, n_clusters=None).fit_predict(parcels.features)

    # BIRCH ends by merging its subclusters. That is done here, since scikit-learn would ignore their sizes.
    subclusters = np.unique(_search(fit, _spread(parcels), 3 * count), return_inverse=True)[1]
    sizes = np.bincount(subclusters, parcels.sizes)
    means = np.column_stack([np.bincount(subclusters, column * parcels.sizes) / sizes for column in parcels.features.T])
    return agglomerate(means, sizes, count)[0][subclusters]


def _meanshift(parcels: Points, count: int, _: Settings) -> Clusters:
    def fit(bandwidth: float) -> Clusters:
        # One seed for each occupied bin, as with bin_seeding. It lies on a parcel, so its window is never empty.
        starts = np.unique(np.round(parcels.features / bandwidth / 2), axis=0, return_index=True)[1]
        model = _sklearn().MeanShift(bandwidth=bandwidth, seeds=parcels.features[starts], max_iter=50)
        return model.fit_predict(parcels.features)

    return _search(fit, 2 * _spread(parcels), count)


def _spectral(parcels: Points, count: int, settings: Settings) -> Clusters:
    """Normalised cuts of the parcels' region adjacency graph, with edges weighted by the shared surface."""
    if count > len(parcels.sizes) - 2:
        return np.minimum(np.arange(len(parcels.sizes)), count - 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")
        return _sklearn().spectral_clustering(
            _graph(parcels, 1), n_clusters=count, assign_labels="cluster_qr", random_state=(settings.seed or 0) % 2**32
        )


def _affinity(parcels: Points, count: int, settings: Settings) -> Clusters:
    from scipy.spatial.distance import cdist

    # The preference is the price of one more cluster. Ward's last merge tells what one more saves at this count.
    price = agglomerate(parcels.features, parcels.sizes, count)[1] or 1
    similarity = -cdist(parcels.features, parcels.features, "sqeuclidean") * parcels.sizes[:, None] / price
    options = {"preference": -1, "damping": 0.8, "random_state": (settings.seed or 0) % 2**32}
    return _sklearn().affinity_propagation(similarity.astype(np.float32), **options)[1]


def _random_walker(parcels: Points, count: int, settings: Settings) -> Clusters:
    """Each parcel goes to the seed that a walk over touching parcels is likeliest to reach first (Grady 2006)."""
    from scipy.sparse import eye_array
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import splu

    model = KMeans(count, random_state=settings.seed or 0).fit(parcels.features, None, np.sqrt(parcels.sizes))
    seeds = np.unique(model.transform(parcels.features).argmin(axis=0))
    clusters = np.full(len(parcels.sizes), -1)
    clusters[seeds] = np.arange(len(seeds))
    if len(free := np.flatnonzero(clusters < 0)):
        rows = laplacian(_graph(parcels, 4)).tocsr()[free]
        # The small ridge keeps the system solvable when a separate piece of the body has no seed.
        odds = splu((rows[:, free] + 1e-12 * eye_array(len(free))).tocsc()).solve(-rows[:, seeds].toarray())
        clusters[free] = np.where(odds.any(axis=1), odds.argmax(axis=1), -1)
    return clusters


def _graph(parcels: Points, contrast: float) -> Any:
    """The affinity of touching parcels: shared faces x exp(-contrast x feature distance / the median distance)."""
    from scipy.sparse import csr_array

    first, second, faces = parcels.neighbours.T.astype(np.int32)
    gaps = np.linalg.norm(parcels.features[first] - parcels.features[second], axis=1).astype(np.float64)
    usual = (np.median(gaps) if len(gaps) else 0) or 1
    weights = faces * (np.exp(-contrast * gaps / usual) + 1e-6)
    graph = csr_array((weights, (first, second)), (len(parcels.sizes),) * 2)
    return graph + graph.T


def _spread(parcels: Points) -> float:
    return float(np.sqrt(parcels.features.var(axis=0).sum()))


def _search(fit: Callable[[float], Clusters], coarsest: float, wanted: int) -> Clusters:
    """Find the fit with about `wanted` clusters: halve its parameter until there are enough, and then bisect."""
    fits: list[tuple[float, Clusters]] = []
    value, step, overshot = coarsest, 2.0, False
    while len(fits) < 14 and step > 1.02:
        clusters = fit(value)
        excess = np.log(max(len(np.unique(clusters[clusters >= 0])), 0.5) / wanted)
        fits.append((abs(excess), clusters))
        if abs(excess) < 0.1:
            break
        if overshot := overshot or excess > 0:
            step **= 0.5
        value = min(value * step if excess > 0 else value / step, coarsest)
    return min(fits, key=lambda pair: pair[0])[1]


def _adopt_noise(points: Matrix, clusters: Clusters) -> Clusters:
    """Put each parcel that a method calls noise in the most similar parcel's cluster. It is often a small hot organ."""
    from scipy.spatial import KDTree

    members = np.flatnonzero(clusters >= 0)
    if not len(members):
        return np.zeros_like(clusters)
    return np.where(clusters < 0, clusters[members[KDTree(points[members]).query(points)[1]]], clusters)


def _counts(settings: Settings) -> tuple[int, int]:
    """Default counts for a rodent and a person. Spill links the organs, so chaining methods need more clusters."""
    return (240, 240) if settings.method == "dbscan" or settings.linkage == "single" else (60, 150)


def _method(cluster: Callable[[Points, int, Settings], Clusters], *, sklearn: bool = True, **defaults: Any) -> OnPoints:
    def run(parcels: Points, settings: Settings) -> Clusters:
        count = min(settings.segments or 1, len(parcels.sizes))
        if count == 1 or not np.ptp(parcels.features, axis=0).any():
            return np.zeros(len(parcels.sizes), np.intp)
        with on_one_thread("sklearn.cluster") if sklearn else nullcontext():
            return _adopt_noise(parcels.features, cluster(parcels, count, settings))

    taken = PREPROCESSING | {"segments": None, "parcels": 2000, "scale": "log"} | defaults
    return OnPoints(run, taken, needs=("sklearn",) if sklearn else (), counts=_counts, exact=False)


HIERARCHICAL = _method(_hierarchical, sklearn=False, linkage="ward")
HDBSCAN = _method(_hdbscan)
DBSCAN = _method(_dbscan)
OPTICS = _method(_optics)
BIRCH = _method(_birch)
MEANSHIFT = _method(_meanshift)
SPECTRAL = _method(_spectral)
AFFINITY = _method(_affinity)
RANDOM_WALKER = _method(_random_walker, sklearn=False, coordinates=0.3)
