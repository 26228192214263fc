"""The clusterers that give each point to its nearest centre."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.arrays import Floats
from petseg._core import PetsegError, Points
from petseg.cluster.base import Assignments, Estimator, finite, nonnegative, points_to_fit, whole

_Partition = tuple[Floats, Assignments, float, int, bool]


@dataclass(eq=False)
class _Centroids(Estimator):
    n_clusters: int = 8
    _: KW_ONLY
    init: Literal["k-means++", "random"] | ArrayLike = "k-means++"
    feature_weights: ArrayLike | None = None

    def predict(self, X: ArrayLike) -> Assignments:
        """The nearest centre for each row of `X`."""
        points = Points(self._like_fitted(X), self._scale.tolist(), None)
        return points.assign(self._centres)[1]

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The distance from each row of `X` to each centre. The result has points x clusters values."""
        from scipy.spatial.distance import cdist

        return cdist(self._like_fitted(X) * self._scale, self._centres)

    @property
    def _centres(self) -> Floats:
        """The centres, scaled by the feature weights as the points are."""
        return (self.cluster_centers_ * self._scale.astype(np.float64)).astype(np.float32)

    @abstractmethod
    def _iterate(self, points: Points, start: Floats, stop: tuple[int, float], seed: int) -> _Partition: ...

    def _fit(self, data: Floats, weights: Floats | None, stop: tuple[int, float], seeds: list[int]) -> Assignments:
        clusters, features = whole(self.n_clusters, "n_clusters"), data.shape[1]
        given = np.ones(features) if self.feature_weights is None else self.feature_weights
        scale = np.sqrt(nonnegative(given, features, "feature_weights"))
        points = points_to_fit(data, clusters, scale, weights)

        def start(seed: int) -> Floats:
            if not isinstance(self.init, str):
                return (finite(self.init, (clusters, features), "init") * scale).astype(np.float32)
            if self.init not in ("k-means++", "random"):
                raise PetsegError(f"There is no init '{self.init}'. Give k-means++, random, or an array of centres.")
            return (
                points.random_points(clusters, seed)
                if self.init == "random"
                else points.kmeans_plus_plus(clusters, seed)
            )

        fits = (self._iterate(points, start(seed), stop, seed) for seed in seeds)
        centres, labels, self.inertia_, self.n_iter_, self.converged_ = min(fits, key=lambda fit: fit[2])
        # In float64, so that scaling them again gives back the same bits.
        self.cluster_centers_ = centres / np.where(scale > 0, scale, 1).astype(np.float64)
        # A feature of weight 0 was scaled away, so its centres are computed from the labels.
        for ignored in np.flatnonzero(scale == 0):
            sums = np.bincount(labels, data[:, ignored] * (1 if weights is None else weights), clusters)
            self.cluster_centers_[:, ignored] = sums / np.maximum(np.bincount(labels, weights, clusters), 1e-300)
        self._scale = scale
        return labels


@dataclass(eq=False, kw_only=True)
class KMeans(_Centroids):
    """k-means by Lloyd's algorithm. From the same start it matches scikit-learn, apart from float32 rounding.

    PSEG's variant is `KMeans(n, init="random", tol=0, feature_weights=durations / durations.sum())`.

    Args:
        n_clusters: How many. Fewer labels are used only if the data have fewer distinct points.
        init: "k-means++", "random" points, or the centres, shape (n_clusters, features).
        feature_weights: `w` in the squared distance `sum(w * (x - centre) ** 2)`. Centres stay plain means.
        n_init: How many starts to try. The lowest inertia wins.
        max_iter: The most iterations of one start.
        tol: Stop when the centres' summed squared shift is at most this times the features' mean variance.
            With 0, it runs until no point moves.
        accelerated: Give the centres Nesterov's momentum. It stops by the same rule in far fewer iterations where
            `tol` is small, but at another local optimum than scikit-learn's.
        random_state: The seed, or None for a new one at each fit.

    Attributes:
        cluster_centers_: Shape (n_clusters, features).
        labels_: Each point's nearest centre.
        inertia_: The weighted sum of squared distances from the points to their centres.
        n_iter_: The iterations that were run.
        converged_: Whether it stopped before `max_iter`.

    Example:
        >>> KMeans(2, init=[[0], [5]]).fit_predict([[0], [1], [9]]).tolist()
        [0, 0, 1]
    """

    max_iter: int = 300
    tol: float = 1e-4
    accelerated: bool = False

    def _iterate(self, points: Points, start: Floats, stop: tuple[int, float], seed: int) -> _Partition:
        return points.kmeans(start, stop, self.accelerated)


@dataclass(eq=False, kw_only=True)
class MiniBatchKMeans(_Centroids):
    """Mini-batch k-means, which learns from small random batches.

    It has the arguments and attributes of `KMeans`, and those below.

    Args:
        batch_size: The points in a batch.
        max_iter: The most passes over the data.
        max_no_improvement: Stop when the smoothed inertia has not fallen for this many batches. None disables this.

    Attributes:
        n_steps_: The batches that were used. `n_iter_` counts passes, rounded up.
    """

    max_iter: int = 100
    tol: float = 0.0
    batch_size: int = 1024
    max_no_improvement: int | None = 10

    def _iterate(self, points: Points, start: Floats, stop: tuple[int, float], seed: int) -> _Partition:
        patience = 2**63 if self.max_no_improvement is None else whole(self.max_no_improvement, "max_no_improvement")
        return points.minibatch(start, whole(self.batch_size, "batch_size"), patience, stop, seed)

    def _fit(self, data: Floats, weights: Floats | None, stop: tuple[int, float], seeds: list[int]) -> Assignments:
        labels = super()._fit(data, weights, stop, seeds)
        self.n_steps_ = self.n_iter_
        self.n_iter_ = -(-self.n_steps_ * min(self.batch_size, len(data)) // len(data))
        return labels


@dataclass(eq=False, kw_only=True)
class FuzzyCMeans(_Centroids):
    """Fuzzy c-means, in which a point belongs to each cluster in proportion to `distance ** (-2 / (m - 1))`.

    It has the arguments and attributes of `KMeans`, and the one below.

    Args:
        m: The fuzziness, above 1 and at most 10. Near 1 it is k-means; higher values draw the centres together.
    """

    max_iter: int = 150
    tol: float = 1e-5
    m: float = 2.0

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Each row's membership of each cluster, shape (points, n_clusters). Rows sum to one."""
        distances = np.maximum(self.transform(X), 1e-150)
        shares = (distances.min(axis=1, keepdims=True) / distances) ** (2 / (self.m - 1))
        return shares / shares.sum(axis=1, keepdims=True)

    def _iterate(self, points: Points, start: Floats, stop: tuple[int, float], seed: int) -> _Partition:
        return points.fuzzy(start, float(finite(self.m, (), "m")), stop)
