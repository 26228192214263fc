"""Telling apart the animals on one bed. An animal is a thick trunk, and all that is nearest to it through the body."""

import numpy as np
from numpy.typing import NDArray

from petseg import morphology, regions
from petseg.bodies.outline import Thumbnail, fill_slices
from petseg.features import Mask, bounding_box

_LARGEST_ANIMAL_ML = 2500
"""A larger piece is part of a person, whose arms and legs may lie apart and are still one subject."""

_MOST_ANIMALS = 32

_NECKS = (0.4, 0.52, 0.64, 0.76, 0.88)
"""The depths, as shares of a piece's greatest, at which it is searched for several trunks."""


def territories(body: Mask, thumbnail: Thumbnail) -> NDArray[np.uint8]:
    """Divide the thumbnail, air included, among the subjects in `body`. They are numbered from 1."""
    whole = np.ones(body.shape, np.uint8, order="F")
    pieces = regions.components(body)
    if thumbnail.millilitres(pieces == np.bincount(pieces.T[body.T]).argmax()) > _LARGEST_ANIMAL_ML:
        return whole
    box = bounding_box(body, 1)
    # An animal's cold lungs or stomach do not make it thinner.
    filled = fill_slices(np.asfortranarray(body[box]), thumbnail.axial)
    if filled.all():
        return whole
    depth = morphology.depths(filled, thumbnail.voxel_mm)
    trunks = [trunk for piece in _animal_pieces(filled, depth) for trunk in _trunks(depth * piece, thumbnail.axial)]
    if not 1 < len(trunks) <= _MOST_ANIMALS or _is_cropped(body, thumbnail.axial):
        return whole
    from scipy import ndimage

    owners = np.zeros(filled.shape, np.uint8)
    for number, trunk in enumerate(_in_order(trunks, thumbnail.voxel_mm, depth.max()), 1):
        owners[trunk] = number
    # The trunks grow through the body, thick parts first, so that a limb stays with its own animal.
    for least in (*np.multiply(_NECKS[::-1], depth.max()), 0):
        while True:
            grown = ndimage.maximum_filter(owners, 3)
            reached = (grown > 0) & (owners == 0) & (depth > least)
            if not reached.any():
                break
            owners[reached] = grown[reached]
    seeds = np.zeros(body.shape, np.uint8)
    seeds[box] = owners
    nearest = ndimage.distance_transform_edt(seeds == 0, thumbnail.voxel_mm, False, True)
    return np.asfortranarray(seeds[tuple(nearest)])


def _is_cropped(body: Mask, axial: int) -> bool:
    """Whether it takes much of a side of the image, as the limbs of a person in a cropped scan do."""
    return any(body.take(end, axis).mean() > 0.3 for axis in {0, 1, 2} - {axial} for end in (0, -1))


def _animal_pieces(body: Mask, depth: NDArray[np.float64]) -> list[Mask]:
    """The separate pieces that are large and thick enough to be animals, unlike a limb, a tail or tubing."""
    pieces = regions.components(body)
    sizes = np.bincount(pieces[body])
    thick = np.unique(pieces[depth >= 0.45 * depth.max()])
    return [pieces == number for number in thick if sizes[number] >= 0.05 * sizes.max()]


def _trunks(depth: NDArray[np.float64], axial: int) -> list[Mask]:
    """The trunks in one piece, given each voxel's distance from its surface."""
    trunks = []
    for core in _main_pieces(depth > _NECKS[0] * depth.max()):
        # Seen along the bed, animals that lie flank to flank are separate peaks, since their heads are apart.
        end_on = (depth * core).sum(axis=axial, keepdims=True)
        splits = ([core & peak for peak in _main_pieces(end_on > neck * end_on.max())] for neck in _NECKS)
        abreast = [split for split in splits if _abreast(split, axial)]
        trunks.extend(sorted([[core], *abreast], key=len, reverse=True)[0])
    return trunks


def _main_pieces(mask: Mask) -> list[Mask]:
    pieces = regions.components(mask)
    sizes = np.bincount(pieces[mask])
    return [pieces == number for number in np.flatnonzero(sizes >= 0.2 * sizes.max())]


def _abreast(trunks: list[Mask], axial: int) -> bool:
    """Whether all the trunks lie side by side, so that some slice holds them all."""
    across = tuple(axis for axis in range(3) if axis != axial)
    slices = np.array([trunk.any(axis=across) for trunk in trunks])
    return bool(slices.all(axis=0).sum() > slices.sum(axis=1).min() / 3)


def _in_order(trunks: list[Mask], voxel_mm: NDArray[np.float64], radius_mm: float) -> list[Mask]:
    """Along x, then y, then z. Trunks that are less than a radius apart along an axis count as level."""
    centres = np.array([np.argwhere(trunk).mean(axis=0) for trunk in trunks]) * voxel_mm
    ranks = []
    for places in centres.T:
        rising = np.sort(places)
        ranks.append(np.searchsorted(rising[1:][np.diff(rising) > radius_mm], places, "right"))
    return [trunks[index] for index in np.lexsort(ranks)]
