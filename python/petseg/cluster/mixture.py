"""The Gaussian mixture."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from petseg._base.arrays import Doubles, Floats
from petseg._core import PetsegError, Points
from petseg.cluster.base import Assignments, Estimator, finite, nonnegative, points_to_fit, whole
from petseg.cluster.centroids import KMeans

_RELATIVE_RIDGE = 1e-6


@dataclass(eq=False)
class GaussianMixture(Estimator):
    """A Gaussian mixture with full covariances, fitted by expectation-maximisation as in scikit-learn.

    Args:
        n_components: How many Gaussians.
        means_init: Shape (n_components, features). Without it, the start is the result of `KMeans`.
        weights_init: Shape (n_components,). Without it, the share of the points that is nearest to each mean.
        precisions_init: Inverse covariances, shape (n_components, features, features). Without it, those of the
            points that are nearest to each mean.
        reg_covar: Added to every variance. None adds a millionth of each feature's own variance, which suits any unit.
        n_init: How many starts to try. The highest likelihood wins.
        max_iter: The most iterations of one start.
        tol: Stop when the mean log-likelihood changes by less.
        random_state: The seed, or None for a new one at each fit.

    Attributes:
        weights_, means_, covariances_: The components.
        labels_: Each point's most probable component.
        lower_bound_: The mean log-likelihood before the last update.
        n_iter_: The iterations that were run.
        converged_: Whether it stopped before `max_iter`.

    Example:
        >>> GaussianMixture(2, means_init=[[0], [9]]).fit_predict([[0], [1], [8], [9]]).tolist()
        [0, 0, 1, 1]
    """

    n_components: int = 1
    _: KW_ONLY
    means_init: ArrayLike | None = None
    weights_init: ArrayLike | None = None
    precisions_init: ArrayLike | None = None
    reg_covar: float | None = None
    max_iter: int = 100
    tol: float = 1e-3

    @property
    def precisions_(self) -> Doubles:
        """The inverses of the covariances."""
        return np.linalg.inv(self.covariances_).astype(np.float64)

    def predict(self, X: ArrayLike) -> Assignments:
        """The most probable component for each row of `X`."""
        return self._evaluate(X)[0]

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-likelihood of each row of `X`."""
        return self._evaluate(X)[1]

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean log-likelihood of the rows of `X`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def predict_proba(self, X: ArrayLike) -> Doubles:
        """Each row's probability of each component. The result has points x components values."""
        from scipy.special import softmax

        data = self._like_fitted(X)
        scores = np.empty((len(data), len(self.means_)))
        for index, root in enumerate(np.linalg.cholesky(self.covariances_)):
            white = (data - self.means_[index]) @ np.linalg.inv(root).T
            scores[:, index] = -0.5 * np.square(white).sum(axis=1) - np.log(root.diagonal()).sum()
        return softmax(scores + np.log(np.maximum(self.weights_, 1e-300)), axis=1)

    def _evaluate(self, X: ArrayLike) -> tuple[Assignments, Floats]:
        points = Points(self._like_fitted(X), [1.0] * self.n_features_in_, None)
        return points.predict_mixture((self.weights_, self.means_, self.covariances_))

    def _fit(self, data: Floats, weights: Floats | None, stop: tuple[int, float], seeds: list[int]) -> Assignments:
        shape = whole(self.n_components, "n_components"), data.shape[1]
        points = points_to_fit(data, shape[0], np.ones(shape[1], np.float32), weights)
        ridge = self._ridge(np.array(points.variance()))
        fits = (points.fit_mixture(self._start(points, shape, ridge, seed), ridge, stop) for seed in seeds)
        mixture, self.lower_bound_, self.n_iter_, self.converged_ = max(fits, key=lambda fit: fit[1])
        self.weights_, self.means_, self.covariances_ = mixture
        return points.predict_mixture(mixture)[0]

    def _ridge(self, variance: Doubles) -> list[float]:
        if self.reg_covar is None:
            return (_RELATIVE_RIDGE * np.where(variance > 0, variance, variance.mean() or 1)).tolist()
        if finite(self.reg_covar, (), "reg_covar") < 0:
            raise PetsegError(f"Cannot use reg_covar={self.reg_covar}. Give 0 or more, or leave it out.")
        return [float(self.reg_covar)] * len(variance)

    def _start(
        self, points: Points, shape: tuple[int, int], ridge: list[float], seed: int
    ) -> tuple[Doubles, Doubles, Doubles]:
        if self.means_init is None:
            centres = points.kmeans(points.kmeans_plus_plus(shape[0], seed), (KMeans.max_iter, KMeans.tol), False)[0]
            weights, means, covariances = points.mixture_around(centres, ridge)
        else:
            means = finite(self.means_init, shape, "means_init")
            weights, _, covariances = points.mixture_around(means.astype(np.float32), ridge)
        if self.weights_init is not None:
            weights = nonnegative(self.weights_init, shape[0], "weights_init").astype(np.float64)
        if self.precisions_init is not None:
            precisions = finite(self.precisions_init, (*shape, shape[1]), "precisions_init")
            if np.linalg.eigvalsh(precisions).min() <= 0:
                raise PetsegError("precisions_init is not positive definite. Give the inverses of covariances.")
            covariances = np.linalg.inv(precisions).astype(np.float64)
        return weights / weights.sum(), means, covariances
