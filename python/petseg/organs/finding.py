"""From the bodies in a scan to their named organs."""

import numpy as np

from petseg._base.runtime import stage
from petseg.bodies import Bodies
from petseg.organs import borders, prior, voxels
from petseg.organs.deformation import deform
from petseg.organs.found import Organ, Organs, Pose
from petseg.organs.parameters import Parameters
from petseg.organs.placement import place
from petseg.organs.seeking import seek
from petseg.organs.subject import Sampling, Subject, subjects

__all__ = ["find"]

_NAMES = {"bladder": "urinary_bladder", "lungs": "lung", "kidneys": "kidney"}
DEBUG = {}


def find(bodies: Bodies, parameters: Parameters | None = None) -> Organs:
    """Find and name each subject's brain, heart, lungs, liver, spleen, kidneys and bladder."""
    organs = Organs.none(bodies.grid)
    with stage("Finding the organs"):
        for subject in subjects(bodies):
            _add(organs, subject, parameters or Parameters())
    return organs


def _add(organs: Organs, subject: Subject, parameters: Parameters) -> None:
    species = "human" if subject.girth_mm > 80 else "rodent"
    scale = 1.0 if species == "human" else subject.girth_mm / 260
    if subject.cut_sides > 0.5 or subject.girth_mm < 10 or (cloud := voxels.read(subject, scale, parameters)) is None:
        return
    placement = place(cloud, species, subject.bodies.grid.oriented, parameters)
    placed = placement.apply(cloud.points)
    drawn = seek(cloud, placed, prior.shares(species), parameters) if parameters.seek else prior.shares(species)
    fit = deform(cloud, placed, drawn, parameters)
    DEBUG.update(
        cloud=cloud, placement=placement, fit=fit, subject=subject, scale=scale, placed=placed, drawn=drawn, outlines={}
    )
    if placement.score < 0.2:
        return
    leftness = cloud.painted(fit.places[:, :1] - np.float32(prior.ORIGIN_MM[0]))
    for name in prior.ORGANS[::-1]:
        index = prior.INDEX[name]
        fields = cloud.painted(np.c_[fit.posteriors[:, index], fit.priors[:, index]])
        if (outline := borders.outline(name, fields, cloud, subject, scale, parameters)) is None:
            continue
        DEBUG["outlines"][name] = outline
        fine = outline.sampling
        low, high = np.ceil(fine.start).astype(int), np.floor(fine.start + (fine.shape - 1) * fine.step).astype(int)
        native, box = Sampling(low, np.ones(3), high - low + 1), tuple(map(slice, low, high + 1))
        mask = (native.resampled(outline.score[..., None], fine)[..., 0] > 0) & (
            subject.bodies.subjects[box] == subject.number
        )
        pieces = {_NAMES.get(name, name): mask}
        if name in prior.PAIRED:
            is_left = native.resampled(leftness, cloud.sampling)[..., 0] > 0
            pieces = {f"{_NAMES[name]}_left": mask & is_left, f"{_NAMES[name]}_right": mask & ~is_left}
        for word, piece in pieces.items():
            if piece.any():
                organ = Organ(word, "seen", subject.number)
                organs.labels[box][piece] = organ.number
                organs.found[organ.number] = organ
    left, back, head = (tuple(row) for row in (placement.directions @ subject.frame()).tolist())
    organs.poses[subject.number] = Pose(species, head, back, left, frozenset({"head", "back", "left"}), scale)
