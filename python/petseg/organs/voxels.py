"""A subject's coarse voxels as points, each with the code of its nearest typical curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg._base.arrays import Doubles, Floats
from petseg.cluster import KMeans
from petseg.features import Mask
from petseg.organs.found import Species
from petseg.organs.parameters import Parameters
from petseg.organs.subject import Sampling, SubjectImage

__all__ = ["WorkingVoxels", "quantise", "read"]

_COMPONENTS = 4
_SAMPLE = 8192

# In coarse voxels. A person from head to toe, with the arms raised, needs a quarter of the largest grid.
_LEAST_SIDE, _LEAST_VOXELS, _LARGEST_GRID = 5, 1000, 5_000_000


@dataclass(frozen=True, eq=False)
class WorkingVoxels:
    """The coarse voxels in and around a subject, in an order that does not depend on the scan's.

    Attributes:
        subject: Whose they are.
        voxel_mm: The scan's voxels, enlarged as the subject is to a person's size.
        sampling: The coarse grid.
        cells: Each point's voxel in it, with shape (3, points).
        points: In a person's millimetres from the body's centre, along the axes of `SubjectImage.frame`.
        inside: Whether each point is in the body.
        at_edge: Whether it is on the outside of the coarse grid, which the body reaches only where the view cuts it.
        phases: Those of the scan's phases that are used.
        levels: The body's typical value in each of them.
        logs: `log(value / level + offset)`, with shape (points, phases).
        features: The leading principal components of `logs`.
        sample: The indices of a few thousand points, among which hot ones are favoured.
    """

    subject: SubjectImage
    voxel_mm: Doubles
    sampling: Sampling
    cells: NDArray[np.int64]
    points: Floats
    inside: Mask
    at_edge: Mask
    phases: NDArray[np.int64]
    levels: Floats
    logs: Floats
    features: Floats
    sample: NDArray[np.int64]

    def painted(self, channels: list[Floats], where: Mask) -> tuple[Floats, Sampling]:
        """Some points' values as volumes of shape (x, y, z, channels), on the part of the grid around them."""
        cells = self.cells[:, where]
        low = np.maximum(cells.min(axis=1) - 3, 0)
        high = np.minimum(cells.max(axis=1) + 4, self.sampling.shape)
        volumes = np.zeros((*(high - low), len(channels)), np.float32, order="F")
        volumes[*(cells - low[:, None])] = np.transpose([values[where] for values in channels])
        return volumes, self.sampling.part(tuple(map(slice, low, high)))


def read(subject: SubjectImage, species: Species, scale: float, parameters: Parameters) -> WorkingVoxels | None:
    """The voxels of a subject that is `scale` times a person's size. None if it cannot hold an organ."""
    voxel_mm = subject.bodies.grid.voxel_mm / scale
    sampling = subject.sampling(parameters.coarse_mm, voxel_mm)
    if sampling.shape.min() < _LEAST_SIDE or sampling.shape.prod() > _LARGEST_GRID:
        return None
    volumes, share = subject.sample(sampling)
    frame = subject.frame()
    order, turn = abs(frame).argmax(axis=1), tuple(slice(None, None, sign) for sign in frame.sum(axis=1))
    near = (filters.gaussian(share, 1.5) > 0.04).transpose(order)[turn]
    index = np.arange(share.size).reshape(share.shape, order="F").transpose(order)[turn][near]
    inside = share.ravel("F")[index] > 0.5
    if np.count_nonzero(inside) < _LEAST_VOXELS:
        return None

    values = volumes.T.reshape(volumes.shape[3], -1).take(index, axis=1)
    body = values[:, np.flatnonzero(inside)[::5]]
    means = body.mean(axis=1)
    activity = np.divide(means, subject.bodies.scales, out=np.zeros(len(means)), where=subject.bodies.scales > 0)
    if not activity.max() > 0:
        return None
    # A phase before the tracer arrives holds only noise and the injected vein.
    phases = np.flatnonzero(activity > 0.05 * activity.max())
    levels = np.maximum(np.median(body, axis=1), 0.3 * means)[phases]
    logs = np.log(np.maximum(values[phases] / levels[:, None], -0.1) + np.float32(parameters.offset)).T

    places = np.argwhere(near)
    points = np.ascontiguousarray((places - places[inside].mean(axis=0)) * parameters.coarse_mm, np.float32)
    cells = np.array(np.unravel_index(index, share.shape, order="F"))
    at_edge = ((cells == 0) | (cells == sampling.shape[:, None] - 1)).any(axis=0)
    sample = _sample(logs, parameters.person_favour if species == "human" else parameters.rodent_favour)
    features = _components(logs, sample)
    return WorkingVoxels(
        subject, voxel_mm, sampling, cells, points, inside, at_edge, phases, levels, logs, features, sample
    )


def _components(logs: Floats, sample: NDArray[np.int64]) -> Floats:
    """Scaled so that a like change in every phase is as large as that change in a static scan."""
    phases = logs.shape[1]
    axes = np.eye(phases)
    if phases > _COMPONENTS:
        axes = np.linalg.eigh(np.cov(logs[sample].T))[1][:, -_COMPONENTS:]
    return np.einsum("np,pc->nc", logs, (axes / np.sqrt(phases)).astype(np.float32))


def _sample(logs: Floats, favour: float) -> NDArray[np.int64]:
    """A stratified sample, in which a hot voxel is up to `exp(favour)` times as likely."""
    late = logs[:, logs.shape[1] // 2 :].max(axis=1)
    total = np.cumsum(np.exp(np.clip(late, 0, favour)), dtype=np.float64)
    jitter = np.random.default_rng(0).random(_SAMPLE)
    return np.searchsorted(total, (np.arange(_SAMPLE) + jitter) / _SAMPLE * total[-1])


def quantise(sample: Floats, features: Floats, count: int) -> tuple[Doubles, NDArray[np.uint8]]:
    """The centres of at most `count` k-means clusters of `sample`, and the nearest one for each of `features`."""
    clusters = KMeans(count, max_iter=8, n_init=1, random_state=0).fit(sample)
    return clusters.cluster_centers_, clusters.predict(features).astype(np.uint8)
