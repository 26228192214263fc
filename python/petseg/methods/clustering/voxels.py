"""The clusterings that are fast enough for every voxel, and the user's own."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import cluster, features
from petseg.features import Matrix
from petseg.methods.kinds import PREPROCESSING, Clusterer, OnPoints, Points
from petseg.model.settings import Settings


def own(model: Clusterer) -> OnPoints:
    """A method from any object with `fit_predict`. Parcels are weighted by size if its `fit` takes weights."""

    def run(points: Points, _: Settings) -> ArrayLike:
        weighs = points.sizes is not None and "sample_weight" in signature(getattr(model, "fit", len)).parameters
        # A copy, because it may write in place, and the curves are measured from the same values.
        return model.fit_predict(points.features.copy("K"), **({"sample_weight": points.sizes} if weighs else {}))

    return OnPoints(run)


def _fast(estimator: Callable[..., Any], parameters: tuple[str, ...], **defaults: Any) -> OnPoints:
    """A method from an estimator of `petseg.cluster`, which is handed the settings named in `parameters`."""

    def run(points: Points, settings: Settings) -> ArrayLike:
        given = {name: value for name, value in settings.given().items() if name in parameters}
        count = min(settings.segments or 1, len(points.features))
        model = estimator(count, random_state=settings.seed, **given)
        if points.sizes is None and settings.sample and max(settings.sample, 100 * count) < len(points.features):
            rows, weights = _sample(points.features, max(settings.sample, 100 * count), settings.seed or 0)
            return model.fit(points.features[rows], None, weights).predict(points.features)
        return model.fit_predict(points.features, None, points.sizes)

    return OnPoints(run, PREPROCESSING | dict.fromkeys(("segments", "sample", *parameters)) | defaults)


def _sample(values: Matrix, count: int, seed: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """A lightweight coreset (Bachem et al. 2018): about `count` rows, with weights that make them stand for all.

    Half are drawn by their squared distance from the mean, since a uniform sample misses small, hot organs.
    """
    squares = np.zeros(len(values))
    for column, mean in zip(values.T, features.frame_statistics(values)[0], strict=True):
        squares += np.square(column - mean)
    chance = np.minimum(count / 2 * (1 / len(values) + squares / (squares.sum() or 1)), 1)
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(values)) < chance)
    return rows, 1 / chance[rows]


# PSEG's variant: time-weighted distance between the curves as they are, from random voxels, until none moves.
# max_iter is only a safeguard, since rounding could move a voxel back and forth for ever.
_PSEG = {"denoise": "none", "scale": "duration", "reduce": "none", "init": "random", "tol": 0, "max_iter": 10_000}


def _kmeans(count: int, **options: Any) -> cluster.KMeans:
    """Until no voxel moves, Lloyd's iteration takes over a thousand steps on a person. Momentum takes far fewer."""
    return cluster.KMeans(count, accelerated=options.get("tol") == 0, **options)


KMEANS: OnPoints = _fast(_kmeans, ("init", "max_iter", "tol"), **_PSEG)
MINIBATCH: OnPoints = _fast(cluster.MiniBatchKMeans, ("init", "max_iter", "tol"))
# Every voxel affects every centre, so no distance can be skipped. Only sampling makes it faster.
FUZZY: OnPoints = _fast(cluster.FuzzyCMeans, ("max_iter", "tol"), sample=150_000)
GMM: OnPoints = _fast(cluster.GaussianMixture, ("max_iter", "tol"))
