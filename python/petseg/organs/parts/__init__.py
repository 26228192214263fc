"""The parts of organs and the small organs that only some scans show, found from the whole organs."""

from dataclasses import replace

from petseg.bodies import Bodies
from petseg.model.runs import Runs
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
    labels, found = organs.labels.copy("F"), dict(organs.found)
    for subject in NamedSubject.each(bodies, organs):
        for finder in _FINDERS:
            for part in finder(subject, parameters):
                organ = Organ(part.name, part.evidence, subject.number)
                labels[part.box][part.mask] = organ.number
                found[organ.number] = organ
    present = Runs.of(labels.T[bodies.mask.T]).sizes
    return replace(
        organs, labels=labels, found={number: found[number] for number in sorted(found) if number in present}
    )
