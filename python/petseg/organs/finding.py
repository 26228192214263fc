"""From the bodies in a scan to their named organs."""

import warnings
from typing import NamedTuple

import numpy as np

from petseg.bodies import Bodies
from petseg.features import Mask
from petseg.organs import borders, evidence, prior, voxels
from petseg.organs.deformation import Deformation, deform
from petseg.organs.evidence import Piece, Signs
from petseg.organs.found import Evidence, Organ, Organs, Pose, Species
from petseg.organs.parameters import PARAMETERS, Parameters
from petseg.organs.placement import place
from petseg.organs.subject import Sampling, SubjectImage, subjects
from petseg.organs.voxels import WorkingVoxels

__all__ = ["find"]

_WORDS = {"bladder": "urinary_bladder", "lungs": "lung", "kidneys": "kidney"}


class _Candidate(NamedTuple):
    """The prior as fitted in one pose."""

    fit: Deformation
    signs: dict[Piece, Signs]
    merit: float


def find(bodies: Bodies, parameters: Parameters = PARAMETERS) -> Organs:
    """Find and name each subject's brain, heart, lungs, liver, spleen, kidneys and bladder, as far as they are in view.

    A deformable anatomical prior is fitted together with a Gaussian mixture of this scan's own curves, as in unified
    segmentation. It needs no training, and no knowledge of the tracer or of how the subject lies.

    Example:
        >>> found = find(petseg.bodies.read(scan))
        >>> liver = np.isin(found.labels, found.numbers("liver"))
    """
    organs = Organs.none(bodies.grid)
    for subject in subjects(bodies):
        _add_subject(organs, subject, parameters)
    prior.forget()
    return organs


def _add_subject(organs: Organs, subject: SubjectImage, parameters: Parameters) -> None:
    if not subject.is_outlined or subject.girth_mm < parameters.rodent_girths_mm[0]:
        return
    species: Species = "rodent" if subject.girth_mm < parameters.rodent_girths_mm[1] else "human"
    is_small = subject.girth_mm < parameters.least_adult_girth_mm
    # What is too thin for an adult's trunk and too short for a child can only be a head.
    head_only = species == "human" and is_small and subject.length_mm < 3 * subject.girth_mm
    scale = subject.girth_mm / parameters.usual_girth_mm if is_small and not head_only else 1.0
    if (cloud := voxels.read(subject, species, scale, parameters)) is None:
        return
    best, *rivals = _candidates(cloud, species, head_only, parameters)
    signs = {piece: one for piece, one in best.signs.items() if piece[0] == "brain" or not head_only}
    if not (named := evidence.judge(signs, species == "human", parameters)):
        return
    settled = _settled(best, rivals, organs.grid.oriented, parameters) - ({"back", "left"} if head_only else set())
    if "left" in settled and organs.grid.oriented and best.fit.placement.is_mirrored:
        warnings.warn(
            "The organs lie as the mirror image of what the header says. Left and right are named from the image. "
            "Check the header; in situs inversus, swap the names.",
            stacklevel=3,
        )
    # Later organs take the voxels that they share with earlier ones.
    for name in prior.ORGANS[::-1]:
        if sides := {side: how for (organ, side), how in named.items() if organ == name}:
            _draw(organs, name, sides, "left" in settled, cloud, best.fit, parameters)
    left, back, head = (tuple(row) for row in (best.fit.placement.directions @ subject.frame()).tolist())
    organs.poses[subject.number] = Pose(species, head, back, left, frozenset(settled), scale)


def _candidates(cloud: WorkingVoxels, species: Species, head_only: bool, parameters: Parameters) -> list[_Candidate]:
    """The prior fitted in each pose that comes into question, best first."""
    placements = place(cloud, species, parameters, head_only=head_only)
    has_header = cloud.subject.bodies.grid.oriented
    if has_header and not placements[0].is_mirrored:
        placements = [one for one in placements if not one.is_mirrored]
    elif has_header:
        placements = [placements[0], *sorted(placements[1:], key=lambda one: one.is_mirrored)]
    candidates = []
    for placement in placements[: 1 if head_only else 3]:
        fit = deform(cloud, placement, parameters)
        signs = evidence.measure(cloud, fit, parameters)
        bonus = parameters.header_merit * (has_header and not placement.is_mirrored)
        candidates.append(
            _Candidate(fit, signs, evidence.merit(signs) + parameters.score_merit * placement.score + bonus)
        )
    return sorted(candidates, key=lambda one: -one.merit)


def _settled(best: _Candidate, rivals: list[_Candidate], has_header: bool, parameters: Parameters) -> set[str]:
    """The directions on which every pose that fits nearly as well agrees."""
    settled = {"left", "back", "head"}
    for rival in rivals:
        if rival.merit > best.merit - parameters.pose_merit:
            cosines = np.diag(rival.fit.placement.directions @ best.fit.placement.directions.T)
            settled -= {name for name, cosine in zip(("left", "back", "head"), cosines, strict=True) if cosine < 0.3}
    if has_header and not best.fit.placement.is_mirrored and settled >= {"back", "head"}:
        settled.add("left")
    return settled


def _draw(
    organs: Organs,
    name: str,
    sides: dict[str | None, Evidence],
    name_sides: bool,
    cloud: WorkingVoxels,
    fit: Deformation,
    parameters: Parameters,
) -> None:
    """Add an organ, or those of a pair that are in `sides`, to the label image."""
    if (drawn := borders.outline(name, cloud, fit, parameters)) is None:
        return
    (box, mask), subject, word = drawn, cloud.subject, _WORDS.get(name, name)
    mask = mask & (subject.bodies.subjects[box] == subject.number)
    pieces: dict[str | None, Mask] = {None: mask}
    if name in prior.PAIRED:
        pieces = _halves(mask, Sampling.of(box), cloud, fit)
    # A pair with one name has the weaker evidence of the two.
    weakest = min(sides.values(), key=("cut_off", "inferred", "seen").index)
    for side, how in sides.items():
        if pieces[side].any():
            has_side = side and name_sides
            organ = Organ(f"{word}_{side}" if has_side else word, how if has_side else weakest, subject.number)
            organs.labels[box][pieces[side]] = organ.number
            organs.found[organ.number] = organ


def _halves(mask: Mask, sampling: Sampling, cloud: WorkingVoxels, fit: Deformation) -> dict[str | None, Mask]:
    """A mask divided by the prior's midline."""
    leftness, coarse = cloud.painted([fit.places[:, 0] - prior.ORIGIN_MM[0]], cloud.inside)
    is_left = sampling.resampled(leftness, coarse)[..., 0] > 0
    return {"left": mask & is_left, "right": mask & ~is_left}
