"""Ways to win small organs back from a clustering, on label images: pieces, tiles and several results at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import features, regions
from petseg._base.limits import MAX_PARCELS
from petseg._core import PetsegError
from petseg.cluster.linkage import agglomerate
from petseg.features import Mask
from petseg.model.segmentation import Labels, as_labels

__all__ = ["combine", "split", "stitch", "tiles"]


def split(labels: ArrayLike, min_size: int = 1) -> Labels:
    """Make each connected piece of each region a region of its own.

    A piece under `min_size` voxels joins the piece that it touches most, and becomes 0 if it touches none.
    """
    pieces = regions.components(labels)
    sizes, contacts = np.bincount(pieces.ravel("F")), regions.neighbours(pieces)
    owners: NDArray[np.integer] = np.arange(len(sizes))
    while True:
        ends, faces = _pooled(contacts, owners)
        ends, faces = np.concatenate([ends, ends[:, ::-1]]), np.tile(faces, 2)
        small = np.bincount(owners, sizes, len(sizes)) < min_size
        order = np.argsort(-faces, kind="stable")
        ends = ends[order[small[ends[order, 0]]]]
        if not len(ends):
            return _renumbered(pieces, np.where(small[owners], 0, owners))
        owners = _groups(ends[np.unique(ends[:, 0], return_index=True)[1]], len(sizes))[owners]


def tiles(mask: Mask, voxel_mm: ArrayLike, count: int) -> list[NDArray[np.intp]]:
    """Cut the mask into `count` boxes with equally many voxels, each time across the longest side.

    Returns each tile's rows in `volume.T[mask.T]`.
    """
    places = features.positions(mask, voxel_mm)

    def cut(rows: NDArray[np.intp], parts: int) -> list[NDArray[np.intp]]:
        if parts == 1 or len(rows) < 2:
            return [rows]
        along = places[rows, np.ptp(places[rows], axis=0).argmax()]
        limit = np.quantile(along, parts // 2 / parts, method="lower")
        first = along <= limit if limit < along.max() else along < limit
        return cut(rows[first], parts // 2) + cut(rows[~first], parts - parts // 2)

    return cut(np.arange(len(places)), count)


def stitch(labels: Labels, tile_of: NDArray[np.integer]) -> Labels:
    """Join two regions of different tiles if each has most of its share of their seam against the other.

    `tile_of` gives each label's tile.
    """
    contacts = regions.neighbours(labels)
    contacts = contacts[tile_of[contacts[:, 0]] != tile_of[contacts[:, 1]]]
    ends, faces = contacts[:, :2], contacts[:, 2:]
    sides = np.unique(ends * (tile_of.max() + 1) + tile_of[ends[:, ::-1]], return_inverse=True)[1].reshape(-1, 2)
    seam = np.bincount(sides.ravel(), faces.repeat(2))[sides]
    return _renumbered(labels, _groups(ends[(2 * faces > seam).all(axis=1)], len(tile_of)))


def combine(results: Sequence[Labels], min_size: int, segments: int | None = None) -> Labels:
    """The connected pieces on which all `results` agree, so that a border that any of them found is kept.

    Args:
        results: Label images on one grid.
        min_size: As in `split`.
        segments: Then join the pieces that most results put together, until so many regions are left.
    """
    mask = np.logical_or.reduce([labels.T > 0 for labels in results]).T
    if not mask.any():
        raise PetsegError("The labels hold no region: every voxel is 0. Check that they are the right images.")
    votes = np.column_stack([labels.T[mask.T] for labels in results])
    cells = np.zeros(len(votes), np.int64)
    for vote in votes.T:
        cells = np.unique(cells << 32 | vote, return_inverse=True)[1]
    pieces = split(features.paint(mask, as_labels(cells + 1)), min_size)
    count = int(pieces.max())
    if segments is None or segments >= count:
        return pieces
    if count > MAX_PARCELS:
        raise PetsegError(f"Cannot join {count} pieces, more than {MAX_PARCELS}. Raise --min-size.")
    # A piece votes as its largest cell does.
    owners = pieces.T[mask.T].astype(np.int64)
    _, examples, sizes = np.unique(owners << 32 | cells, return_index=True, return_counts=True)
    examples = examples[np.argsort(-sizes, kind="stable")]
    examples = examples[np.unique(owners[examples], return_index=True)[1][-count:]]
    groups, _ = agglomerate(votes[examples], np.bincount(owners)[1:], segments, "average", "hamming")
    return _renumbered(pieces, np.append(0, groups + 1))


def _pooled(contacts: NDArray[np.int64], owners: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray]:
    """The pairs of different owners that touch, and the faces that they share."""
    low, high = np.sort(owners[contacts[:, :2]].astype(np.int64)).T
    pairs, member = np.unique((low << 32 | high)[low < high], return_inverse=True)
    return np.column_stack(divmod(pairs, 1 << 32)), np.bincount(member, contacts[low < high, 2])


def _groups(pairs: NDArray[np.integer], count: int) -> NDArray[np.int32]:
    """A number for each of `count` labels that is the same for those joined by `pairs`. Label 0 alone gets 0."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]


def _renumbered(labels: Labels, groups: NDArray[np.integer]) -> Labels:
    return np.unique(groups, return_inverse=True)[1].astype(np.uint32).take(labels.T).T
