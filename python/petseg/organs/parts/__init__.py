"""The parts of organs and the small organs that only some scans show, found from the whole organs."""

from dataclasses import replace

import numpy as np

from petseg.bodies import Bodies
from petseg.features import bounding_box
from petseg.organs.found import Organ, Organs
from petseg.organs.parts import aorta, glands, heart, kidneys
from petseg.organs.parts.parameters import PARAMETERS, Parameters
from petseg.organs.parts.subject import NamedSubject

__all__ = ["PARAMETERS", "Parameters", "add"]

_FINDERS = (heart.divide, kidneys.divide, aorta.find, glands.thyroid, glands.harderian)


def add(bodies: Bodies, organs: Organs, parameters: Parameters = PARAMETERS) -> Organs:
    """Divide the heart and the kidneys, and add the aorta, thyroid and Harderian glands, where the scan shows them."""
    if not organs.found:
        return organs
    # Most of a large image is air, which takes no memory as long as nothing is written to it.
    labels, found = np.zeros(organs.labels.shape, np.uint32, order="F"), dict(organs.found)
    box = bounding_box(bodies.mask)
    np.copyto(labels[box], organs.labels[box], where=organs.labels[box] > 0)
    for subject in NamedSubject.each(bodies, organs):
        for finder in _FINDERS:
            for part in finder(subject, parameters):
                organ = Organ(part.name, part.evidence, subject.number)
                labels[part.box][part.mask] = organ.number
                found[organ.number] = organ
    present = np.bincount(labels[box].T[bodies.mask[box].T], minlength=max(found) + 1) > 0
    return replace(organs, labels=labels, found={number: found[number] for number in sorted(found) if present[number]})
