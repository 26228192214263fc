"""The border that follows the image: where a spot ends, whatever its size, contrast and evenness.

1. Extent. A region grows from the peak by a falling threshold. Of its outlines, the one that is steepest, largest and
   most compact is kept: it scores steepness x volume^a x compactness^b.
2. Parting. Its hollows are filled, and whatever hangs on by a neck is cut off.
3. Edge. Blur widens a bright part more than a faint one, so a voxel stays only if it exceeds
   background + share x (highest uptake nearby - background). For a small, bright tumour this is close to the 41% rule.
4. A cold core is filled again.
"""

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg._base.arrays import Floats
from petseg.features import Mask
from petseg.morphology import dilated
from petseg.spots import shapes
from petseg.spots.relief import Relief
from petseg.spots.shapes import Patch

__all__ = ["outline"]

_LEVELS = np.geomspace(0.97, 0.01, 76)
"""The thresholds that are tried, as shares of the peak. Each is 6% below the last."""

_PLATEAU_SHARE = 0.7
"""Above this share of its peak, an even mass has no slope yet."""

_LARGEST_GRAINS = 100_000
"""The volume of the largest spot: 6.4 L in a person."""

_LARGEST_BOX_GRAINS = 300_000
"""That of the box around it. An outline that needs more has run through the body."""

_MARGIN = 3
"""How far a spot's surroundings reach, in grains."""


def outline(relief: Relief, basin: int, closed: NDArray[np.bool_], *, small: bool = False) -> tuple[Patch, float]:
    """The spot around the peak of a basin, and its background.

    It enters no basin that is `closed`, nor that of a hotter peak. If it is to be `small`, no mass is tried.
    """
    constants, peak = relief.parameters, relief.basins.peaks[basin]
    extent = _extent(relief, basin, closed, constants.mass_size if small else _LARGEST_GRAINS)
    smooth, seed = relief.smooth[extent.box], extent.local(peak)

    def whole(mask: Mask) -> Mask:
        rays = shapes.enclosure(mask)
        if np.count_nonzero(rays >= constants.hollow_rays) > (1 + constants.hollow) * np.count_nonzero(mask):
            return shapes.lobe(rays >= constants.enclosing_rays, seed, relief.voxel_mm, constants.neck)
        # Filling would also close the waist between two solid lesions, so they are parted first.
        own = shapes.lobe(rays >= constants.hollow_rays, seed, relief.voxel_mm, constants.solid_neck)
        return shapes.enclosure(own) >= constants.enclosing_rays

    inside = extent.mask & whole(extent.mask)
    level = float(np.median(_surroundings(relief, extent)))
    nearby = dilated(smooth * inside, relief.in_voxels(constants.reach))
    nearby = np.minimum(nearby, constants.nodule * np.quantile(smooth[inside], 0.75))
    above_half = np.count_nonzero(smooth[inside] >= (smooth[seed] + level) / 2)
    # A hot nodule does not make a mass small.
    share = _edge_share(relief, max(float(above_half), float(inside.sum()) / 3))
    inside &= smooth >= level + share * (nearby - level)
    inside[seed] = True
    return Patch(extent.box, whole(inside)), level


def _surroundings(relief: Relief, patch: Patch) -> Floats:
    """The smoothed image in a shell around a patch, beyond the worst of its spill and inside the body."""
    near, far = (dilated(patch.mask, relief.in_voxels(grains)) for grains in (1, _MARGIN - 0.5))
    values = relief.smooth[patch.box][far & ~near & (relief.basins.labels[patch.box] > 0)]
    return values if values.size else np.zeros(1, np.float32)


def _shape_factor(relief: Relief, patch: Patch, closed: NDArray[np.bool_]) -> float:
    """1 for a compact outline that stands out on all sides, and less for one that has run into warm tissue."""
    constants = relief.parameters
    if patch.mask.size * relief.voxel_grains > _LARGEST_BOX_GRAINS:
        return 0
    whole = Patch(patch.box, shapes.enclosure(patch.mask) >= constants.enclosing_rays)
    factor = min(shapes.compactness(whole.mask) / constants.compact, 1) ** constants.shape_weight
    if patch.size * relief.voxel_grains > constants.mass_size:
        # Tissue that wraps around an organ looks compact once it is filled.
        factor *= (1 - float(closed[whole.values(relief.basins.labels)].mean())) ** 4
        inside, outside = np.median(patch.values(relief.smooth)), np.quantile(_surroundings(relief, whole), 0.85)
        excess = inside / max(outside, 1e-6 * relief.unit) - 1
        factor *= float(np.clip(excess / (constants.mass_contrast - 1), 0, 1))
    return factor


def _edge_share(relief: Relief, voxels: float) -> float:
    """A spot that is no wider than the blur looks larger than it is, so its border lies higher."""
    constants = relief.parameters
    diameter = np.cbrt(6 / np.pi * voxels * relief.voxel_grains)
    pointlike = 1 / (1 + (diameter / constants.point_size) ** 4)
    return float(constants.edge_share + pointlike * (constants.point_share - constants.edge_share))


def _extent(relief: Relief, basin: int, closed: NDArray[np.bool_], largest: float) -> Patch:
    constants, basins, shape = relief.parameters, relief.basins, relief.smooth.shape
    is_open = ~closed & (basins.heights[relief.summits] <= constants.hotter * basins.heights[basin])
    is_open[0], is_open[basin] = False, True
    order, outlines = _core.spot_flood(
        relief.smooth.T,
        relief.voxel_mm[::-1].tolist(),
        basins.labels.T,
        is_open,
        int(np.ravel_multi_index(basins.peaks[basin], shape, order="F")),
        (_LEVELS * basins.heights[basin]).tolist(),
        relief.unit,
        min(constants.plateau * relief.unit, _PLATEAU_SHARE * basins.heights[basin]),
        constants.least_steepness,
        (int(constants.mass_size / relief.voxel_grains), constants.mass_steepness / relief.grain_mm),
        int(largest / relief.voxel_grains),
    )
    margin = relief.in_voxels(_MARGIN)
    if not len(order) or not outlines:
        return Patch.of(basins.peaks[basin], shape, margin)
    levels, sizes, steepness = np.transpose(outlines)
    volumes = np.minimum(sizes * relief.voxel_grains, constants.full_size)
    scores = steepness * volumes**constants.size_weight / (1 + (constants.tissue_level * relief.unit / levels) ** 2)

    # Compactness is at most 1 and slow to measure, so only the local maxima that could still win are tried.
    padded = np.pad(scores, 1)
    maxima = np.flatnonzero((scores >= padded[:-2]) & (scores >= padded[2:]))
    best, best_score = None, -1.0
    for index in maxima[np.argsort(-scores[maxima], kind="stable")]:
        if scores[index] <= best_score:
            break
        voxels = np.unravel_index(order[: int(sizes[index])], shape, order="F")
        patch = Patch.of(np.transpose(voxels), shape, margin)
        if (score := scores[index] * _shape_factor(relief, patch, closed)) > best_score:
            best, best_score = patch, score
    assert best is not None
    return best
