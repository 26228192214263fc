"""Drawing an organ's border at the scan's resolution, where the curve is halfway between inside and outside."""

from typing import NamedTuple

import numpy as np

from petseg import _core, filters, regions
from petseg._base.arrays import Box, Doubles, Floats
from petseg.features import Mask, bounding_box
from petseg.organs import prior
from petseg.organs.deformation import Deformation
from petseg.organs.parameters import Parameters
from petseg.organs.subject import Sampling
from petseg.organs.voxels import WorkingVoxels

__all__ = ["outline"]

_SAMPLE = 4000

_EVEN = ("brain", "liver")
"""The organs that have about one curve throughout."""


class _Tissue(NamedTuple):
    """The whole organ's share of the mean curve inside, and the percentile at which its values are capped."""

    evenness: float
    ceiling: float | None


def outline(name: str, voxels: WorkingVoxels, fit: Deformation, parameters: Parameters) -> tuple[Box, Mask] | None:
    """A box of the scan and the organ's voxels in it, or None if nothing is left of it."""
    pieces = 2 if name in prior.PAIRED else 1
    fields, coarse = voxels.painted([fit.posteriors[name], fit.priors[name]], fit.priors[name] > 0.002)
    rough = _largest(filters.gaussian(fields[..., 0], 0.8) > 0.4, pieces)
    if name == "bladder" or not rough.any():
        rough |= fields[..., 1] > 0.3
    if not rough.any():
        return None
    scan = coarse.part(bounding_box(rough, 3)).in_scan(voxels.subject.bodies.grid.shape)
    step = parameters.fine_mm / voxels.voxel_mm
    fine = Sampling.covering(scan.start, scan.start + scan.shape - 1, np.where(step < 1.5, 1, step))
    step_mm = fine.step * voxels.voxel_mm
    values = np.asfortranarray(voxels.subject.sample(fine)[0][..., voxels.phases])
    values /= voxels.levels
    fields[..., 0] *= filters.gaussian(rough, 1) > 0.1
    posterior, expected = np.moveaxis(fine.resampled(fields, coarse), 3, 0)
    mask = _largest(filters.gaussian(posterior, 4 / step_mm) > 0.5, pieces)

    score = _urine(values[..., -1], mask | (expected > 0.3), parameters) if name == "bladder" else None
    if score is None:
        if not mask.any():
            return None
        is_person = fit.placement.species == "human"
        ceiling = parameters.person_kidney_ceiling if is_person else parameters.rodent_kidney_ceiling
        evenness = parameters.rodent_brain_evenness if name == "brain" and not is_person else parameters.evenness
        tissue = _Tissue(evenness if name in _EVEN else 0, ceiling if name == "kidneys" else None)
        score = _half_height(tissue, mask, values, np.reciprocal(voxels.levels), step_mm, parameters)
    kept = _filled(_largest(score > 0, pieces))
    if fine.step.max() > 1:
        score = np.where(kept == (score > 0), score, np.where(kept, 1, -1))
        kept = scan.resampled(score[..., None], fine)[..., 0] > 0
    return scan.box, kept


def _urine(late: Floats, around: Mask, parameters: Parameters) -> Floats | None:
    """A hot bladder has any size and a huge contrast, so a threshold draws it best. None if it is not so hot."""
    if late[around].any() and (peak := np.percentile(late[around], 97)) > 4 * np.median(abs(late[late != 0])):
        return late / (parameters.urine_level * peak) - 1
    return None


def _half_height(
    tissue: _Tissue, mask: Mask, values: Floats, noise: Floats, step_mm: Doubles, parameters: Parameters
) -> Floats:
    """A score that is positive inside: the voxels' votes, plus the fitted shape where they have no contrast."""
    # A blur of less than a voxel would pin the border to where it starts.
    sigma, weight = np.maximum(parameters.border_blur_mm / step_mm, 1), parameters.border_prior
    soft = filters.gaussian(mask, sigma)
    # Blurring shrinks what is convex, and the shape must not: add back what two more blurs would take.
    shape = 3 * soft - 2 * filters.gaussian(soft, sigma)
    reach = (sigma * parameters.border_reach_mm / parameters.border_blur_mm)[::-1].tolist()
    variance = noise.tolist(), parameters.unevenness, parameters.offset
    for _ in range(parameters.border_rounds):
        members = np.flatnonzero(mask.T)
        inside = values.T.reshape(len(noise), -1)[:, members[:: 1 + len(members) // _SAMPLE]]
        typical = np.median(inside, axis=1).tolist(), tissue.evenness
        capped = values
        if tissue.ceiling is not None:
            capped = np.minimum(values, np.percentile(inside, tissue.ceiling, axis=1).astype(np.float32))
        soft = filters.gaussian(mask, 0.85 * sigma)
        votes = _core.organs_votes(capped.T, soft.T, reach, typical, variance).T
        # The phases share part of their errors, so they count for less than their number. Several phases may
        # overrule the shape to remove a voxel; one may not, since a heart's blood is far colder than its wall.
        votes = np.clip(votes * len(noise) ** 0.5, -weight * len(noise) ** (1 / 3), weight)
        score = filters.gaussian(votes + weight * (soft + shape - 1), sigma / 2)
        mask = score > 0
        if not mask.any():
            break
    return score


def _largest(mask: Mask, count: int) -> Mask:
    """The `count` largest pieces of a mask, unless they are specks beside the largest."""
    pieces = regions.components(mask)
    sizes = np.bincount(pieces.T[mask.T], minlength=1)
    keep = (sizes >= np.sort(sizes)[-count:][0]) & (sizes > 0.15 * sizes.max())
    return keep.take(pieces.T).T


def _filled(mask: Mask) -> Mask:
    gaps = regions.components(~mask)
    is_hole = np.ones(gaps.max() + 1, bool)
    for axis in range(3):
        is_hole[np.moveaxis(gaps, axis, 0)[[0, -1]]] = False
    is_hole[0] = True
    return is_hole.take(gaps.T).T
