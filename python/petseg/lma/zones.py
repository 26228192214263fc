"""Zones are regions that are known beforehand: organs and their parts, hot spots, or the labels of a CT."""

import warnings
from collections import defaultdict
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.bodies import Outlines
from petseg.model.legend import Legend
from petseg.model.runs import Overlap, Runs
from petseg.model.segmentation import Segmentation
from petseg.organs.names import NAMES, NUMBERS_PER_SUBJECT, number

_LARGEST_USUAL_LABEL = 60_000


class Compartments(NamedTuple):
    """The body divided by subject and by zone.

    Attributes:
        runs: The image of the compartments, which count from 1. The air is 0.
        subjects: The subject of each number in that image.
        zones: Its zone, or 0 for the rest of the body.
        legend: What each zone is.
    """

    runs: Runs
    subjects: NDArray[np.uint32]
    zones: NDArray[np.uint32]
    legend: Legend


def divide(bodies: Outlines, given: Segmentation | None) -> Compartments:
    """Lay the `given` zones over the bodies. A zone that reaches into further subjects gets a new number in each."""
    body = bodies.runs
    if given is None or not given.sizes:
        subjects = np.arange(body.values.max() + 1, dtype=np.uint32)
        return Compartments(body, subjects, np.zeros_like(subjects), Legend())
    if not given.grid.matches(bodies.grid):
        raise PetsegError("The anatomy is not on the scan's grid. Use petseg.segment, which resamples it.")
    pairs = Overlap(body, given.runs)
    inside = pairs.first > 0
    subjects, labels, sizes = (np.append(0, values[inside]) for values in (pairs.first, pairs.second, pairs.sizes))
    if not labels.any():
        raise PetsegError("The anatomy's labels lie outside the body. Register them to the scan first.")
    if lost := sorted(given.sizes.keys() - set(labels.tolist())):
        names = listed([given.name(label) for label in lost])
        warnings.warn(f"Outside the body or the mask, and so in no region: {names}.", stacklevel=2)

    first_free = 1 + max((label for label in given.sizes if label < _LARGEST_USUAL_LABEL), default=1)
    if given.organs:  # those that were not found have numbers too, which stay unused
        first_free = 1 + NUMBERS_PER_SUBJECT * max(ceil((first_free - 1) / NUMBERS_PER_SUBJECT), int(subjects.max()))
    free = (label for label in count(first_free) if label not in given.sizes)
    legend, zones = Legend(first_free=first_free), labels.astype(np.uint32)
    parts = defaultdict(list)
    for index in np.argsort(-sizes, kind="stable").tolist():
        if label := int(labels[index]):
            zones[index] = zone = next(free) if label in legend.names else label
            cells = {title: texts[label] for title, texts in given.columns.items() if label in texts}
            legend.add(zone, given.names.get(label, ""), given.colors.get(label, ""), cells)
            if organ := given.organ(label):
                parts[organ, int(subjects[index])].append(zone)
    for (organ, subject), members in parts.items():
        if len(members) > 1:
            _add_whole(legend, organ, subject, members, next(free))
    return Compartments(pairs.runs(inside.cumsum() * inside), subjects.astype(np.uint32), zones, legend)


def _add_whole(legend: Legend, organ: str, subject: int, parts: list[int], spare: int) -> None:
    """Enter what the `parts` are called when they have merged. The largest comes first, and gives its cells."""
    usual = number(organ, subject) if organ in NAMES else spare
    namesakes = (part for part in parts if legend.names[part] == organ)
    label = next(namesakes, spare if usual in legend.names else usual)
    if label not in legend.names:
        cells = {title: texts[parts[0]] for title, texts in legend.columns.items() if parts[0] in texts}
        legend.add(label, organ, NAMES[organ].color if organ in NAMES else "", cells)
    legend.wholes.update(dict.fromkeys(parts, label))
