"""Telling the subjects from the air: the body is what lies inside the outermost sharp outline.

The search walks up the component tree of a thumbnail, in the manner of maximally stable extremal regions.
It compares no piece with another's level, so a hot spot cannot hide the body, nor one animal a fainter one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from petseg import filters, regions
from petseg._base.arrays import WHOLE, Box
from petseg.bodies import blocks
from petseg.features import Mask, bounding_box
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.model.scan import Volume

_Value = TypeVar("_Value", np.bool_, np.uint8)

_THUMBNAIL_VOXELS = 400_000

_RISE = 3.0
"""A piece's skin is what it loses when its threshold rises by this factor."""

_LEAST_KEPT = 0.58
"""A piece with an outline keeps this share of its volume without its skin."""

_MOST_RAGGED = 11.0
"""Speckle has more surface voxels than this times its volume to the power 2/3. A ball has 4, and a body 6 to 8."""

_THICKEST_SKIN = 2.5
"""In thumbnail voxels. Scatter fades more slowly."""

_FIELD = 0.6
"""A piece that takes this share of the reconstructed box is the field of view, which has a sharp rim too."""

LEAST_PIECE = 0.02
"""A separate piece is body, not a streak or tubing, from this share of the largest piece's volume."""


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """An image pooled into blocks that are about cubes.

    Attributes:
        smooth: The blocks' means, lightly smoothed.
        samples: One voxel of each block, with all its noise.
        blocks: For each of x, y and z, the block of each voxel.
        voxel_mm: The size of a block.
        axial: Which axis runs along the bed.
    """

    smooth: Volume
    samples: Volume
    blocks: list[NDArray[np.int64]]
    voxel_mm: NDArray[np.float64]
    axial: int

    @classmethod
    def of(cls, image: Volume, grid: Grid) -> "Thumbnail":
        sizes = np.ones(3, int)
        while grid.n_voxels / sizes.prod() > _THUMBNAIL_VOXELS:
            sizes[np.argmin(np.where(sizes < grid.shape, sizes * grid.voxel_mm, np.inf))] += 1
        numbers = [blocks.numbers(length, size) for length, size in zip(grid.shape, sizes, strict=True)]
        sums = blocks.sums(image, numbers)
        x, y, z = np.ix_(*map(np.bincount, numbers))
        firsts = (np.flatnonzero(np.diff(axis, prepend=-1)) for axis in numbers)
        axial = int(abs(grid.affine[2, :3] / grid.voxel_mm).argmax())
        smooth = filters.gaussian(sums / (x * y * z), 1 / np.sqrt(2 * sizes - 1))
        return cls(smooth, image[np.ix_(*firsts)], numbers, sizes * grid.voxel_mm, axial)

    @property
    def noise(self) -> float:
        """How far the noise of a filtered back-projection reaches in the air, as the negative values show."""
        return max(-float(np.quantile(self.smooth.ravel("F"), 0.02)), 0)

    def voxels_of(self, box: Box) -> Box:
        """The box of the image that a box of the thumbnail shows."""
        ends = (np.searchsorted(axis, (part.start, part.stop)) for axis, part in zip(self.blocks, box, strict=True))
        return tuple(slice(*pair) for pair in ends)

    def enlarged(self, values: NDArray[np.uint8], box: Box = WHOLE) -> NDArray[np.uint8]:
        """For each voxel in a box of the image, the value of its block."""
        x, y, z = (axis[part] for axis, part in zip(self.blocks, box, strict=True))
        return values.T[np.ix_(z, y, x)].T

    def millilitres(self, mask: Mask) -> float:
        return np.count_nonzero(mask) * float(self.voxel_mm.prod()) / 1000


class _Piece(NamedTuple):
    """A connected piece of a thresholded image, and the thickness of its skin in voxels."""

    mask: Mask
    size: int
    skin: float


def outlined(thumbnail: Thumbnail) -> Mask:
    """The thumbnail's voxels that lie inside an outline, with a margin of blur. Empty if the image is constant."""
    image = thumbnail.smooth
    if image.max() <= 0 or thumbnail.samples.min() == thumbnail.samples.max():
        return np.zeros(image.shape, bool, order="F")
    lowest = max(thumbnail.noise, float(image[image > 0].min()) / _RISE**2, 1e-9 * float(image.max()))
    field_size = _FIELD * image[bounding_box(thumbnail.samples != 0)].size
    pieces = list(_outlines(image, lowest, field_size))
    fields = [piece.mask for piece in pieces if piece.size > field_size]
    bodies = [piece.mask for piece in pieces if piece.size <= field_size and not _is_scatter(piece, pieces, image)]
    if not bodies:
        return fields[-1] if fields else image > lowest
    found = large_pieces(reduce(np.logical_or, bodies))
    return fields[-1] if fields and not _is_air(fields[-1] & ~found, found, thumbnail) else found


def _outlines(image: Volume, lowest: float, field_size: float) -> Iterator[_Piece]:
    """The smooth pieces whose skin is thin, at the levels from which it thickens again. The outermost come first."""
    count = int(2 * np.log(image.max() / lowest) / np.log(_RISE)) + 1
    heights = np.digitize(image.T, lowest * _RISE ** (np.arange(count) / 2), right=True).astype(np.uint8).T
    lowest_around, least = erode(heights), 0.0
    for level in range(count):
        inside = heights > level
        if np.count_nonzero(inside) <= least:
            break
        pieces = regions.components(inside)
        labels, height, around = (values.T[inside.T] for values in (pieces, heights, lowest_around))
        size, lost, surface, next_lost, next_surface = (
            np.bincount(labels[chosen], minlength=labels.max() + 1)
            for chosen in (
                slice(None),
                height <= level + 2,
                around <= level,
                (height > level + 1) & (height <= level + 3),
                (height > level + 1) & (around <= level + 1),
            )
        )
        skin = lost / np.maximum(surface, 1)
        sharpest = skin <= next_lost / np.maximum(next_surface, 1)
        is_field = size > field_size
        outline = sharpest & (surface < _MOST_RAGGED * size ** (2 / 3)) & (size > max(least, LEAST_PIECE * size.max()))
        for label in np.flatnonzero((lost < (1 - _LEAST_KEPT) * size) & (outline | is_field)):
            yield _Piece(pieces == label, size[label], skin[label])
            least = least if is_field[label] else max(least, LEAST_PIECE * size[label])


def _is_scatter(piece: _Piece, pieces: list[_Piece], image: Volume) -> bool:
    """Whether it fades slowly, or is only a faint layer around another piece of much the same size."""
    inner = (other for other in pieces if piece.size / 5 < other.size < piece.size)
    return piece.skin > _THICKEST_SKIN or any(
        piece.mask[other.mask].all() and 25 * np.median(image[piece.mask & ~other.mask]) < np.median(image[other.mask])
        for other in inner
    )


def _is_air(field: Mask, inner: Mask, thumbnail: Thumbnail) -> bool:
    """Whether the field of view is air around subjects, and not tissue around a hot organ in an image with no air."""
    image = thumbnail.smooth
    if not field.any() or image[inner].sum(dtype=np.float64) < image[field].sum(dtype=np.float64) / 2:
        return False
    low, high = np.quantile(thumbnail.samples[field], (0.25, 0.75))
    contrast = np.quantile(image[inner], 0.75) / np.median(image[field])
    if high > 4 * low:  # speckled, or fading away from the subject, as no tissue is
        return bool(contrast > 8)
    return bool(contrast > 20) and _is_subject(inner, thumbnail)


def _is_subject(inner: Mask, thumbnail: Thumbnail) -> bool:
    """Whether the largest piece is unlike a bladder: long, or cut off by the view, or larger than any organ."""
    pieces = regions.components(inner)
    largest = pieces == np.bincount(pieces.T[inner.T]).argmax()
    core = largest & (thumbnail.smooth > np.median(thumbnail.smooth[largest]) / _RISE)
    _, width, length = np.linalg.eigvalsh(np.cov((np.argwhere(core) * thumbnail.voxel_mm).T, ddof=0))
    cut_off = core.take([0, -1], thumbnail.axial).any()
    volume = thumbnail.millilitres(core)
    # Less than 1.5 mL is a tail's vein.
    return bool(volume > 2500 or (volume > 1.5 and (cut_off or length > 1.8**2 * width)))


def erode(image: NDArray[_Value]) -> NDArray[_Value]:
    """The least of each voxel and its six neighbours."""
    least = image.copy("F")
    for axis in range(3):
        source, target = np.moveaxis(image, axis, 0), np.moveaxis(least, axis, 0)
        np.minimum(target[1:], source[:-1], out=target[1:])
        np.minimum(target[:-1], source[1:], out=target[:-1])
    return least


def large_pieces(mask: Mask) -> Mask:
    """A mask that is not empty, less its specks."""
    pieces = Runs.of(regions.components(mask))
    sizes = np.bincount(pieces.values, pieces.lengths * (pieces.values > 0))
    return _chosen(pieces, sizes >= LEAST_PIECE * sizes.max(), mask.shape)


def fill_slices(mask: Mask, axis: int) -> Mask:
    """Fill the holes of each transaxial slice: lungs are open to the air along the body, but never across it."""
    slices = np.expand_dims(np.arange(1, mask.shape[axis] + 1, dtype=np.uint32), [a for a in range(3) if a != axis])
    gaps = regions.components((~mask.T * slices.T).T)
    filled = np.ones(gaps.max() + 1, bool)
    for across in {0, 1, 2} - {axis}:
        filled[np.moveaxis(gaps, across, 0)[[0, -1]]] = False
    filled[0] = True
    return _chosen(Runs.of(gaps), filled, mask.shape)


def _chosen(pieces: Runs, choice: Mask, shape: tuple[int, ...]) -> Mask:
    """The voxels of the chosen pieces. Looking them up by runs is far quicker than by voxels."""
    return Runs(choice[pieces.values].astype(np.uint32), pieces.ends).image(shape, bool)
