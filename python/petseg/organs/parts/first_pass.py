"""Which phases show the tracer's first pass through the heart."""

import numpy as np

from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import NamedSubject


def phases(subject: NamedSubject, parameters: Parameters) -> slice | None:
    """The phases of the first pass. None if the scan starts after it, is too coarse in time, or shows no heart."""
    timing, hearts = subject.bodies.timing, subject.labels_of("heart")
    if timing is None or len(timing) < 2 or not hearts:
        return None
    box, heart = subject.outline(hearts[0], 0)
    curve = np.array([subject.activity(box, slice(n, n + 1))[heart].mean() for n in range(len(timing))])
    arrival = int(np.argmax(curve > 0.1 * curve.max()))
    for_person, for_rodent = parameters.first_pass_s
    seconds = for_person if subject.pose.species == "human" else for_rodent
    starts_late = timing.start[0] > seconds / 2
    if starts_late or timing.duration[arrival] > parameters.longest_first_frame_s:
        return None
    count = max(int(np.searchsorted(timing.middle[arrival:], timing.start[arrival] + seconds)), 1)
    return slice(arrival, arrival + count) if arrival + count < len(timing) else None
