"""Dividing the heart into its wall and the blood inside it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.found import Evidence
from petseg.organs.parts import first_pass
from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import NamedSubject, Part


class _Division(NamedTuple):
    """The blood's voxels, and an image that is proportional to the wall's share of each voxel."""

    blood: Mask
    wall_signal: Volume


def divide(subject: NamedSubject, parameters: Parameters) -> Iterator[Part]:
    """`myocardium` and `blood_pool`, if the first pass or a bright wall tells them apart.

    Much of a person's wall is thinner than the blur. Those voxels would dilute either curve, and become `heart_mixed`.
    """
    for label in subject.labels_of("heart"):
        box, heart = subject.outline(label, 12)
        early = first_pass.phases(subject, parameters)
        last_half = slice(max(len(subject.bodies.scales) // 2, early.stop if early else 0), None)
        late = subject.smooth(subject.activity(box, last_half), parameters.smoothing_mm)
        found = None
        if early:
            passing = subject.smooth(subject.activity(box, early), parameters.smoothing_mm)
            found = _by_first_pass(passing, late, heart, parameters)
        found = found or _inside_bright_wall(subject, late, heart, parameters)
        if not found or not parameters.least_share < found.blood.sum() / heart.sum() < 1 - parameters.least_share:
            continue
        wall = heart & ~found.blood
        evidence: Evidence = "cut_off" if subject.organs.found[label].evidence == "cut_off" else "seen"
        yield Part("blood_pool", evidence, box, found.blood)
        # A wall that is never brighter than the blood is known only as the part that the first pass leaves out.
        shows = np.quantile(late[wall], 0.9) > np.median(late[found.blood])
        yield Part("myocardium", evidence if shows else "inferred", box, wall)
        if subject.pose.species == "human":
            full = np.quantile(found.wall_signal[wall], 0.9)
            yield Part("heart_mixed", "inferred", box, wall & (found.wall_signal < parameters.wall_purity * full))


def _by_first_pass(early: Volume, late: Volume, heart: Mask, parameters: Parameters) -> _Division | None:
    """Write each voxel's two values as a mix of blood and wall, and take the voxels that hold more blood.

    The whole first pass has the same area in both sides of the heart, so one pair of values serves for all blood.
    """
    values = np.array([early[heart], late[heart]], np.float64)
    if values.sum(axis=1).min() <= 0:
        return None
    # A wall that takes the tracer up fast is bright early too, so half of the late image is taken away.
    cleared = values[0] / values[0].mean() - 0.5 * values[1] / values[1].mean()
    blood = values[:, cleared >= np.quantile(cleared, 0.9)].mean(axis=1)
    if blood.min() <= 0:
        return None
    retained = late - early * np.float32(blood[1] / blood[0])
    wall = values[:, retained[heart] >= np.quantile(retained[heart], 0.85)].mean(axis=1)
    if blood[0] * wall[1] <= parameters.blood_clearance * abs(wall[0]) * blood[1]:
        return None
    blood_share, wall_share = np.linalg.solve(np.column_stack([blood, wall]), values)
    found = np.zeros_like(heart)
    found[heart] = blood_share > wall_share
    return _Division(found, retained)


def _inside_bright_wall(subject: NamedSubject, late: Volume, heart: Mask, parameters: Parameters) -> _Division | None:
    """The voxels below half height, less the thin rim outside the wall."""
    deep = heart & (subject.smooth(heart, 6) > 0.85)
    if not deep.any():
        return None
    cavity, wall = np.quantile(late[deep], 0.1), np.quantile(late[heart], 0.85)
    if wall <= parameters.wall_contrast * abs(cavity):
        return None
    faint = heart & (late < (cavity + wall) / 2)
    cores = subject.smooth(faint, 4) > 0.6
    return _Division(faint & (subject.smooth(cores, 4) > 0.1), late - np.float32(cavity))
