"""k-means and the mixture beside their fastest peers: python benchmarks/cluster.py [kmeans] [gmm] [--noise]

The points are voxels of a simulated scan or, with --noise, structureless normal noise, where no cluster can be
ruled out early. Everyone gets the same start and the same number of iterations, and petseg's times include its set-up.
"""

import sys
from functools import cache

import daal4py
import faiss
import numpy as np
import sklearn.cluster
from harness import seconds, table

import petseg
from petseg import _core, features
from petseg.cluster import GaussianMixture, KMeans

LLOYD_ITERATIONS = 30
EM_ITERATIONS = 10


@cache
def curves(count, frames, seed):
    """The z-scored curves of `count` voxels of the body, in the image's order."""
    side = round((count / 0.55) ** (1 / 3))
    phantom = petseg.phantom.make((side, side, 2 * side), frames, seed=seed)
    body = np.flatnonzero(phantom.truth.labels.T)
    chosen = np.sort(np.random.default_rng(seed).choice(body, count, replace=False))
    return features.zscore(np.column_stack([frame.T.ravel()[chosen] for frame in phantom.scan.frames()]))


def problem(count, width, clusters, seed):
    """Points, and some of them as the start. Five features are principal components, as in the published pipeline."""
    random = np.random.default_rng(seed + 1)
    if "--noise" in sys.argv:
        X = random.standard_normal((count, width), np.float32)
    else:
        X = features.pca(curves(count, 13, seed), 5) if width == 5 else curves(count, width, seed)
        X = np.ascontiguousarray(X)
    return X, X[random.choice(count, clusters, replace=False)]


def kmeans(count, width, clusters, seed=0):
    X, start = problem(count, width, clusters, seed)
    options = {"init": start, "max_iter": LLOYD_ITERATIONS, "tol": 0}
    ours, theirs = KMeans(clusters, **options), sklearn.cluster.KMeans(clusters, **options)
    uncapped = faiss.Kmeans(width, clusters, niter=LLOYD_ITERATIONS, max_points_per_centroid=count)
    peer, name = min(
        (seconds(lambda: theirs.fit(X), 1), "scikit-learn"),
        (seconds(lambda: uncapped.train(X, init_centroids=start), 1), "faiss"),
    )
    time = seconds(lambda: ours.fit(X))
    assert ours.n_iter_ == theirs.n_iter_
    np.testing.assert_allclose(ours.inertia_, theirs.inertia_, rtol=0.01)
    return f"k-means, {count:,} x {width}, k={clusters}, {ours.n_iter_} iterations", name, peer, time


def gmm(count, width, clusters, seed=0):
    X, means = problem(count, width, clusters, seed)
    start = GaussianMixture(clusters, means_init=means, max_iter=0).fit(X)
    given = [array.astype(np.float32) for array in (start.weights_[None], means, start.covariances_)]
    theirs = daal4py.em_gmm(clusters, fptype="float", maxIterations=EM_ITERATIONS, accuracyThreshold=0)
    results = []
    peer = seconds(lambda: results.append(theirs.compute(X, given[0], given[1], list(given[2]))), 1)
    ours = GaussianMixture(clusters, means_init=means, max_iter=EM_ITERATIONS, tol=0)
    time = seconds(lambda: ours.fit(X))
    work = f"GMM, {count:,} x {width}, k={clusters}, per iteration"
    return work, "oneDAL", peer / results[0].nIterations.item(), time / ours.n_iter_


CASES = [(kmeans, 1_500_000, 5, 150), (kmeans, 1_500_000, 13, 150), (kmeans, 280_000, 51, 26)]
CASES += [(gmm, 280_000, 5, clusters) for clusters in (26, 50, 100, 150)]

if __name__ == "__main__":
    print(f"SIMD level: {_core.simd_level()}\n")
    wanted = set(sys.argv[1:]) - {"--noise"}
    results = (run(*size) for run, *size in CASES if run.__name__ in wanted or not wanted)
    table(
        ["work", "peer", "peer, s", "petseg, s", "ratio"],
        ((work, name, peer, ours, peer / ours) for work, name, peer, ours in results),
    )
