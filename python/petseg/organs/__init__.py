"""Finding and naming the organs from PET alone."""

from petseg.organs.found import Organ, Organs, Pose
from petseg.organs.names import NAMES

__all__ = ["NAMES", "Organ", "Organs", "Pose"]
