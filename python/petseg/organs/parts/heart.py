"""Dividing the heart into its wall and the blood inside it."""

from collections.abc import Iterator

import numpy as np

from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.parts import first_pass
from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import Part, Subject


def divide(subject: Subject, parameters: Parameters) -> Iterator[Part]:
    """`myocardium` and `blood_pool`, if the first pass or a bright wall tells them apart."""
    for label in subject.labels_of("heart"):
        box, heart = subject.outline(label, 12)
        early = first_pass.phases(subject, parameters)
        last_half = slice(max(len(subject.bodies.scales) // 2, early.stop if early else 0), None)
        late = subject.smooth(subject.activity(box, last_half), parameters.smoothing_mm)
        blood = None
        if early:
            passing = subject.smooth(subject.activity(box, early), parameters.smoothing_mm)
            blood = _by_first_pass(passing, late, heart, parameters)
        if blood is None:
            blood = _inside_bright_wall(subject, late, heart, parameters)
        if blood is not None and parameters.least_share < blood.sum() / heart.sum() < 1 - parameters.least_share:
            evidence = "cut_off" if subject.organs.found[label].evidence == "cut_off" else "seen"
            yield Part("myocardium", evidence, box, heart & ~blood)
            yield Part("blood_pool", evidence, box, blood)


def _by_first_pass(early: Volume, late: Volume, heart: Mask, parameters: Parameters) -> Mask | None:
    """Write each voxel's two values as a mix of blood and wall, and take the voxels that hold more blood.

    The whole first pass has the same area in both sides of the heart, so one pair of values serves for all blood.
    """
    values = np.array([early[heart], late[heart]], np.float64)
    blood = values[:, values[0] >= np.quantile(values[0], 0.9)].mean(axis=1)
    if blood.min() <= 0:
        return None
    retained = values[1] - values[0] * blood[1] / blood[0]
    wall = values[:, retained >= np.quantile(retained, 0.85)].mean(axis=1)
    if blood[0] * wall[1] <= parameters.blood_clearance * abs(wall[0]) * blood[1]:
        return None
    blood_share, wall_share = np.linalg.solve(np.column_stack([blood, wall]), values)
    found = np.zeros_like(heart)
    found[heart] = blood_share > wall_share
    return found


def _inside_bright_wall(subject: Subject, late: Volume, heart: Mask, parameters: Parameters) -> Mask | None:
    """The voxels below half height, less the thin rim outside the wall."""
    deep = heart & (subject.smooth(heart, 6) > 0.85)
    if not deep.any():
        return None
    cavity, wall = np.quantile(late[deep], 0.2), np.quantile(late[heart], 0.85)
    if wall <= parameters.wall_contrast * abs(cavity):
        return None
    faint = heart & (late < (cavity + wall) / 2)
    cores = subject.smooth(faint, 4) > 0.6
    return faint & (subject.smooth(cores, 4) > 0.1)
