"""The clusterers' base class, and the checks on their input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.arrays import Floats
from petseg._core import PetsegError, Points

Assignments = NDArray[np.int32]

# Squares of values and of their differences must fit in float32.
_LARGEST = 1e15
_SMALLEST_SPREAD = 1e-15


@dataclass(eq=False, kw_only=True)
class Estimator(ABC):
    """As in scikit-learn, `fit` checks the parameters, and the attributes that it sets end in an underscore."""

    n_init: int = 1
    max_iter: int
    tol: float
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, shape (points, features). A point of weight 2 counts as two; `y` is ignored."""
        data = matrix(X)
        weights = None if sample_weight is None else nonnegative(sample_weight, len(data), "sample_weight")
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise PetsegError(f"Cannot use tol={self.tol!r}. Give a number, 0 or more.")
        stop = whole(self.max_iter, "max_iter", 0), float(self.tol)
        seed = None if self.random_state is None else whole(self.random_state, "random_state", 0)
        seeds = np.random.SeedSequence(seed).generate_state(whole(self.n_init, "n_init"), np.uint64).tolist()
        self.labels_: Assignments = self._fit(data, weights, stop, seeds)
        self.n_features_in_: int = data.shape[1]
        return self

    def fit_predict(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Assignments:
        """Fit, and return each row's cluster, counted from 0."""
        return self.fit(X, y, sample_weight).labels_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as `sklearn.clone` asks for them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor."""
        if unknown := params.keys() - self.get_params().keys():
            raise PetsegError(f"There is no parameter {min(unknown)}. Choose from {', '.join(self.get_params())}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        """Lets a clusterer end a scikit-learn pipeline. Only scikit-learn calls it."""
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    @abstractmethod
    def _fit(self, data: Floats, weights: Floats | None, stop: tuple[int, float], seeds: list[int]) -> Assignments:
        """Fit once from each seed, keep the best fit, and return its labels."""

    def _like_fitted(self, X: ArrayLike) -> Floats:
        if not hasattr(self, "n_features_in_"):
            raise PetsegError(f"This {type(self).__name__} has no clusters yet. Call fit first.")
        data = matrix(X)
        if data.shape[1] != self.n_features_in_:
            raise PetsegError(f"X has {data.shape[1]} features. Give the {self.n_features_in_} that were fitted.")
        return data


def points_to_fit(data: Floats, clusters: int, scale: Floats, weights: Floats | None) -> Points:
    """Check that the data can be split into that many clusters, and return it in the core's layout."""
    count = len(data) if weights is None else np.count_nonzero(weights)
    if clusters > count:
        raise PetsegError(f"Cannot make {clusters} clusters of {count} voxels. Ask for fewer, or give more voxels.")
    points = Points(data, scale.tolist(), weights)
    if max(points.variance()) < _SMALLEST_SPREAD**2 and 0 < np.ptp(data, axis=0).max() < 1e3 * _SMALLEST_SPREAD:
        raise PetsegError(f"The values differ by about {_SMALLEST_SPREAD} or less. Multiply them by a large number.")
    return points


def matrix(X: ArrayLike) -> Floats:
    """`X` as float32, in whatever memory order it has."""
    data = np.asarray(X)
    if data.ndim != 2 or data.size == 0 or data.dtype.kind not in "biuf":
        raise PetsegError(f"Cannot cluster {data.dtype} of shape {data.shape}. Give real numbers, voxels by features.")
    with np.errstate(over="ignore"):  # The core refuses the infinities.
        return np.require(data, np.float32, "A")


def finite(value: ArrayLike, shape: tuple[int, ...], name: str) -> NDArray[np.float64]:
    """Check that an argument is a finite array of `shape`, and return it."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise PetsegError(f"{name} is {array.dtype} of shape {array.shape}. Give numbers of shape {shape}.")
    array = array.astype(np.float64)
    if not (np.abs(array) <= _LARGEST).all():
        raise PetsegError(f"{name} holds NaN, infinity or values beyond {_LARGEST:g}. Give ordinary numbers.")
    return array


def nonnegative(value: ArrayLike, length: int, name: str) -> Floats:
    """Check that an argument is a list of `length` weights, and return it."""
    weights = finite(value, (length,), name).astype(np.float32)
    if weights.min() < 0 or not weights.any():
        raise PetsegError(f"{name} is negative somewhere or zero everywhere. Give weights of 0 or more, some above 0.")
    return weights


def whole(value: object, name: str, least: int = 1) -> int:
    """Check that an argument is a whole number, and return it."""
    if not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise PetsegError(f"Cannot use {name}={value!r}. Give a whole number, {least} or more.")
    return int(value)
