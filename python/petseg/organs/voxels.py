"""A subject's coarse voxels as points, each with the code of its nearest typical curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg._base.arrays import Doubles, Floats
from petseg.cluster import KMeans
from petseg.organs.parameters import Parameters
from petseg.organs.subject import Sampling, Subject

__all__ = ["Voxels", "quantise", "read", "spread_sample"]

_COMPONENTS = 4


@dataclass(frozen=True, eq=False)
class Voxels:
    """The coarse voxels in and around a subject, in an order that does not depend on the scan's.

    Attributes:
        sampling: The coarse grid.
        index: Each point's voxel in it, in Fortran order.
        points: In a person's millimetres from the body's centre, along the axes of `Subject.frame`.
        inside: Whether each point is in the body.
        phases: Those of the scan's phases that are used.
        levels: The body's typical value in each of them.
        logs: `log(value / level + offset)`, with shape (points, phases).
        features: The leading principal components of `logs`.
    """

    sampling: Sampling
    index: NDArray[np.int64]
    points: Floats
    inside: NDArray[np.bool_]
    phases: NDArray[np.int64]
    levels: Floats
    logs: Floats
    features: Floats

    def painted(self, values: Floats) -> Floats:
        """Values of shape (points, channels) as volumes of shape (x, y, z, channels), with 0 far from the body."""
        flat = np.zeros((values.shape[1], self.sampling.shape.prod()), np.float32)
        flat[:, self.index] = values.T
        return flat.reshape(-1, *self.sampling.shape[::-1]).T


def read(subject: Subject, scale: float, parameters: Parameters) -> Voxels | None:
    """None if the subject is too small, or too faint, to hold an organ."""
    sampling = subject.sampling(parameters.coarse_mm, scale)
    if sampling.shape.min() < 5 or sampling.shape.prod() > 4e6:
        return None
    volumes, share = subject.sample(sampling)
    frame = subject.frame()
    order, signs = abs(frame).argmax(axis=1), frame.sum(axis=1)
    turn = tuple(slice(None, None, sign) for sign in signs)
    near = (filters.gaussian(share, 1.5) > 0.04).transpose(order)[turn]
    index = np.arange(share.size).reshape(share.shape, order="F").transpose(order)[turn][near]
    inside = share.ravel("F")[index] > 0.5
    if np.count_nonzero(inside) < 1000:
        return None
    values = volumes.T.reshape(volumes.shape[3], -1).take(index, axis=1)
    sample = values[:, np.flatnonzero(inside)[::5]]
    means = sample.mean(axis=1)
    activity = means / subject.bodies.scales
    if not activity.max() > 0:
        return None
    # A phase before the tracer arrives holds only noise and the injected vein.
    phases = np.flatnonzero(activity > 0.05 * activity.max())
    levels = np.maximum(np.median(sample, axis=1), 0.3 * means)[phases]
    logs = np.log(np.maximum(values[phases] / levels[:, None], -0.1) + np.float32(parameters.offset)).T
    places = np.argwhere(near).astype(np.float32)
    points = (places - places[inside].mean(axis=0, dtype=np.float64)) * parameters.coarse_mm
    features = logs
    if len(phases) > _COMPONENTS:
        _, axes = np.linalg.eigh(np.cov(logs[spread_sample(logs, 5000, parameters)].T))
        features = logs @ axes[:, -_COMPONENTS:].astype(np.float32)
    points = np.ascontiguousarray(points, np.float32)
    return Voxels(sampling, index, points, inside, phases, levels, logs, features / np.float32(np.sqrt(len(phases))))


def spread_sample(logs: Floats, count: int, parameters: Parameters) -> NDArray[np.int64]:
    """The indices of a sample that favours hot voxels, so that small hot organs count."""
    late = logs[:, logs.shape[1] // 2 :].max(axis=1)
    total = np.cumsum(np.exp(np.clip(late, 0, parameters.favour_hot)), dtype=np.float64)
    jitter = np.random.default_rng(0).random(count)
    return np.searchsorted(total, (np.arange(count) + jitter) / count * total[-1])


def quantise(sample: Floats, features: Floats, count: int) -> tuple[Doubles, NDArray[np.uint8]]:
    """The centres of at most `count` k-means clusters of `sample`, and the nearest one for each of `features`."""
    clusters = KMeans(count, max_iter=8, n_init=1, random_state=0).fit(sample)
    return clusters.cluster_centers_, clusters.predict(features).astype(np.uint8)
