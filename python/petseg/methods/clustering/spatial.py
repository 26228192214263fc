"""The methods that work on the features as an image: SLIC, watershed and active contours."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg import features, regions
from petseg._base.extras import require
from petseg.cluster import KMeans
from petseg.features import Matrix
from petseg.methods.clustering import contours
from petseg.methods.kinds import PREPROCESSING, FeatureImage, OnGrid
from petseg.model.scan import Volume
from petseg.model.segmentation import Labels
from petseg.model.settings import Settings

_COMPACTNESS = 0.1
"""SLIC counts the spacing of its seeds as equal to this share of the features' standard deviation."""

_CORE_POSITION = 0.4
"""Position's share of the variance in the k-means that places the seeds of the watershed and the geodesic contours."""

_FLAT = 0.6
"""A geodesic contour inflates wherever the gradient is below this quantile of the body's gradients."""

_STEPS = 6
"""Iterations of a Chan-Vese contour. Few are needed, because it starts from a threshold."""


def _slic(body: FeatureImage, count: int, _: Settings) -> Labels:
    # scikit-image scales the values to 0..1 before it weighs them against distance.
    compactness = _COMPACTNESS * np.sqrt(body.features.var(axis=0).sum()) / np.ptp(body.features)
    channels = np.stack([features.paint(body.mask, column).T for column in body.features.T], axis=-1)
    options = {"mask": body.mask.T, "spacing": body.voxel_mm[::-1] / body.voxel_mm.mean(), "convert2lab": False}
    slic = require("skimage.segmentation").slic
    if count == 1:  # SLIC's search radius is the spacing of its seeds, which one seed does not have
        return body.mask.astype(np.uint32)
    return slic(channels, count, compactness, max_num_iter=5, min_size_factor=0.05, **options).T


def _watershed(body: FeatureImage, count: int, settings: Settings) -> Labels:
    edges = _edges(body)
    cores = _cores(body, edges, count, settings.seed or 0)
    return require("skimage.segmentation").watershed(edges.T, cores.T.astype(np.int32), mask=body.mask.T).T


def _geodesic(body: FeatureImage, count: int, settings: Settings) -> Labels:
    edges = _edges(body)
    usual = np.quantile(edges.T[body.mask.T], _FLAT) or 1
    speed = (1 / (1 + edges / usual)).astype(np.float32)
    return contours.geodesic(speed, body.mask, _cores(body, edges, count, settings.seed or 0), 0.5)


def _chan_vese(body: FeatureImage, count: int, _: Settings) -> Labels:
    """Repeatedly split the region with the largest sum of squares in two, by a Chan-Vese contour."""
    places = features.positions(body.mask, (1, 1, 1)).astype(np.intp)
    numbers, made = np.ones(len(places), np.uint32), 1
    waiting: list[tuple[float, int, NDArray[np.intp], Matrix]] = [(0, 1, np.arange(len(places)), body.features)]
    while waiting and made < count:
        number, rows, values = heapq.heappop(waiting)[1:]
        local = places[rows] - places[rows].min(axis=0)
        mask = np.zeros(local.max(axis=0) + 1, bool, order="F")
        mask[*local.T] = True
        phase = contours.chan_vese(values, mask, features.pca(values, 1)[:, 0] > 0, _STEPS)
        if phase.any() and not phase.all():
            made += 1
            numbers[rows[phase]] = made
            for label, part in ((made, phase), (number, ~phase)):
                kept = np.compress(part, values.T, axis=1).T
                heapq.heappush(waiting, (-float(kept.var(axis=0).sum()) * len(kept), label, rows[part], kept))
    return features.paint(body.mask, numbers)


def _edges(body: FeatureImage) -> Volume:
    """The magnitude of the features' gradient. Steps across the body's surface are left out."""
    squares = np.zeros(body.mask.shape, np.float32, order="F")
    for column in body.features.T:
        volume = features.paint(body.mask, column)
        for axis, mm in enumerate(body.voxel_mm.tolist()):
            along, inside, out = volume.swapaxes(0, axis), body.mask.swapaxes(0, axis), squares.swapaxes(0, axis)
            step = np.square((along[1:] - along[:-1]) / mm) * (inside[1:] & inside[:-1])
            out[1:] += step
            out[:-1] += step
    return np.sqrt(squares)


def _cores(body: FeatureImage, edges: Volume, count: int, seed: int) -> Labels:
    """Seeds: in each of `count` k-means clusters of features and position, the largest patch of low gradient."""
    points = features.with_coordinates(body.features, body.mask, body.voxel_mm, _CORE_POSITION)
    clusters = KMeans(count, random_state=seed).fit_predict(points).astype(np.uint32)
    steepness = edges.T[body.mask.T]
    usual = np.bincount(clusters, steepness) / np.maximum(np.bincount(clusters), 1)
    flat = steepness <= usual[clusters].astype(np.float32)
    patches = regions.components(features.paint(body.mask, (clusters + 1) * flat)).T[body.mask.T]
    sizes = np.bincount(patches)
    sizes[0] = 0
    owners = np.zeros(len(sizes), np.uint32)
    owners[patches] = clusters
    order = np.argsort(-sizes, kind="stable")
    largest = np.isin(patches, order[np.unique(owners[order], return_index=True)[1]]) & flat
    return features.paint(body.mask, (clusters + 1) * largest)


def _method(
    segment: Callable[[FeatureImage, int, Settings], Labels],
    most_voxels: int,
    needs: tuple[str, ...] = (),
    **defaults: Any,
) -> OnGrid:
    def run(body: FeatureImage, settings: Settings) -> Labels:
        from scipy.ndimage import distance_transform_edt

        if not np.ptp(body.features, axis=0).any():
            return body.mask.astype(np.uint32)
        labels = segment(body, min(settings.segments or 1, len(body.features)), settings)
        if (body.mask & (labels == 0)).any():  # voxels that no region reached join the nearest
            labels = labels[*distance_transform_edt(labels == 0, body.voxel_mm, False, True)]
        return labels

    taken = {name: value for name, value in PREPROCESSING.items() if name != "parcels"}
    return OnGrid(
        run,
        most_voxels,
        taken | {"segments": None, "scale": "log"} | defaults,
        needs=needs,
        counts=lambda _: (100, 200),
        exact=False,
    )


SLIC = _method(_slic, 2_000_000, ("skimage",))
WATERSHED = _method(_watershed, 2_000_000, ("skimage",))
CHAN_VESE = _method(_chan_vese, 1_000_000)
GEODESIC = _method(_geodesic, 1_000_000)
