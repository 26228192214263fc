"""Drawing each organ's border at the scan's resolution, where the curve is halfway between inside and outside."""

from dataclasses import dataclass

import numpy as np

from petseg import filters, regions
from petseg._base.arrays import Doubles, Floats
from petseg.features import Mask, bounding_box
from petseg.organs import prior
from petseg.organs.parameters import Parameters
from petseg.organs.subject import Sampling, Subject
from petseg.organs.voxels import Voxels

__all__ = ["Outline", "outline"]


@dataclass(frozen=True, eq=False)
class Outline:
    """An organ on a fine grid around it: it is where `score` is positive. `values` are relative to the body's."""

    sampling: Sampling
    step_mm: Doubles
    score: Floats
    values: Floats
    expected: Floats


def outline(
    name: str, fields: Floats, voxels: Voxels, subject: Subject, scale: float, parameters: Parameters
) -> Outline | None:
    """`fields` holds the organ's posterior and its prior on the coarse grid."""
    pieces = 2 if name in prior.PAIRED else 1
    rough = largest(filters.gaussian(fields[..., 0], 0.8) > 0.4, pieces)
    if name == "bladder" or not rough.any():
        rough |= fields[..., 1] > 0.3
    if not rough.any():
        return None
    voxel_mm = subject.bodies.grid.voxel_mm / scale
    box, coarse = bounding_box(rough, 3), voxels.sampling
    ends = coarse.start + np.array([(side.start, side.stop - 1) for side in box]).T * coarse.step
    low, high = np.clip([np.floor(ends[0]), np.ceil(ends[1])], 0, np.array(subject.bodies.grid.shape) - 1)
    step = parameters.fine_mm / voxel_mm
    fine = Sampling.covering(low, high, np.where(step < 1.5, 1, step))
    step_mm = fine.step * voxel_mm
    values = subject.sample(fine)[0][..., voxels.phases] / voxels.levels
    near = filters.gaussian(rough, 1) > 0.1
    posterior, expected = np.moveaxis(fine.resampled(fields * near[..., None], coarse), 3, 0)
    mask = largest(filters.gaussian(posterior, 4 / step_mm) > 0.5, pieces)
    late = values[..., -1]
    around = (expected > 0.3) | mask
    if name == "bladder" and around.any() and (peak := np.percentile(late[around], 97)) > 4 * np.median(late):
        score = late / (parameters.urine_level * peak) - 1
    elif mask.any():
        score = _half_height(mask, values, step_mm, parameters)
    else:
        return None
    kept = largest(score > 0, pieces, fill=True)
    return Outline(
        fine, step_mm, np.where(kept == (score > 0), score, np.where(kept, 1, -1)).astype(np.float32), values, expected
    )


def largest(mask: Mask, count: int, *, fill: bool = False) -> Mask:
    """The `count` largest pieces of a mask, if they are not specks, and with `fill` the holes in them too."""
    pieces = regions.components(mask)
    sizes = np.bincount(pieces.T[mask.T], minlength=1)
    keep = (sizes >= np.sort(sizes)[-count:][0]) & (sizes > 0.15 * sizes.max())
    mask = keep.take(pieces.T).T
    if not fill:
        return mask
    gaps = regions.components(~mask)
    is_hole = np.ones(gaps.max() + 1, bool)
    for axis in range(3):
        is_hole[np.moveaxis(gaps, axis, 0)[[0, -1]]] = False
    is_hole[0] = True
    return is_hole.take(gaps.T).T


def _half_height(mask: Mask, values: Floats, step_mm: Doubles, parameters: Parameters) -> Floats:
    first = filters.gaussian(mask, 6 / step_mm)
    smooth = filters.gaussian(values, 4 / step_mm)
    noise = np.percentile((values - smooth)[mask] ** 2 / (abs(smooth[mask]) + 0.3), 68, axis=0).astype(np.float32)
    for _ in range(parameters.border_rounds):
        soft, means = filters.gaussian(mask, 5 / step_mm), []
        for weights in (np.square(soft * soft) * mask, np.square(np.square(1 - soft)) * ~mask):
            total = filters.gaussian(weights, 11 / step_mm)[..., None] + 1e-9
            means.append(filters.gaussian(values * weights[..., None], 11 / step_mm) / total)
        inside, outside = means
        middle = (inside + outside) / 2
        level = abs(middle) + 0.3
        votes = (
            (values - middle) * (inside - outside) / ((parameters.border_contrast * level) ** 2 + noise * level)
        ).mean(axis=3)
        score = filters.gaussian(np.clip(votes, -4, 4) + parameters.border_prior * (soft + first - 1), 3.2 / step_mm)
        mask = score > 0
    return score
