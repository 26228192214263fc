"""Following a person's descending aorta through the first pass, by dynamic programming."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from petseg import filters
from petseg.model.scan import Volume
from petseg.organs.parts import first_pass
from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import NamedSubject, Part

_BEHIND_HEART_MM = 65
_REACH_MM = (60, 60, 110)
"""The box that is searched. Its middle lies this far behind the heart, and a little lower."""


def find(subject: NamedSubject, parameters: Parameters) -> Iterator[Part]:
    """The descending aorta, where it stands out in the first pass. A rodent's is too thin to tell from its veins."""
    if subject.pose.species != "human" or not {"head", "back"} <= subject.pose.settled:
        return
    if not (early := first_pass.phases(subject, parameters)):
        return
    heart, scale = subject.points("heart").mean(axis=0), subject.pose.scale
    middle = heart + scale * np.array([-10, _BEHIND_HEART_MM, -50]) @ subject.axes
    if (box := subject.box_around(middle, np.multiply(_REACH_MM, scale))) is None:
        return
    # From here on the body's long axis comes first.
    along = int(np.argmax(abs(subject.axes[2])))
    order = [along, *(axis for axis in range(3) if axis != along)]
    image, voxel_mm = subject.activity(box, early).transpose(order), subject.voxel_mm[order]
    taken = subject.organs.labels[box].transpose(order)
    hearts = np.isin(taken, subject.labels_of("heart"))
    radius = parameters.aorta_radius_mm * scale / voxel_mm

    tube = filters.gaussian(image, 0.55 * radius)
    around = filters.gaussian(np.where(hearts, np.median(image), image), 1.8 * radius)
    path = _brightest_path(np.where(hearts, 0, tube - around))
    slices = np.arange(len(path))
    level, background = tube[slices, *path.T], around[slices, *path.T]
    heart_box, heart_voxels = subject.outline(subject.labels_of("heart")[0], 0)
    blood = np.quantile(subject.activity(heart_box, early)[heart_voxels], 0.8)
    shown = (level > parameters.aorta_contrast * background) & (level > parameters.aorta_recovery * blood)
    if shown.mean() < 0.5:
        return
    across = np.indices(image.shape[1:]) - path[:, :, None, None]
    near = np.linalg.norm(across / radius[1:, None, None], axis=1) < 1.5
    smooth = filters.gaussian(image, parameters.smoothing_mm * scale / voxel_mm)
    peak = smooth[slices, *path.T][:, None, None]
    floor = np.minimum(np.median(image), peak)
    aorta = near & (smooth > (peak + floor) / 2) & ~hearts & shown[:, None, None]
    yield Part("aorta", "seen", box, aorta.transpose(np.argsort(order)))


def _brightest_path(merit: Volume) -> NDArray[np.int64]:
    """For each slice, the two indices of the path with the largest sum that moves at most one voxel a slice."""
    totals = merit.astype(np.float64)
    for before, here in pairwise(totals):
        padded = np.pad(before, 1, constant_values=-np.inf)
        rows = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
        here += np.maximum(np.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])
    path = np.zeros((len(merit), 2), np.int64)
    low, high = np.zeros(2, np.int64), np.array(merit.shape[1:])
    for index in reversed(range(len(merit))):
        reachable = totals[index, low[0] : high[0], low[1] : high[1]]
        path[index] = low + np.unravel_index(np.argmax(reachable), reachable.shape)
        low, high = np.maximum(path[index] - 1, 0), path[index] + 2
    return path
