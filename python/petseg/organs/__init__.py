"""Finding and naming the organs from PET alone. docs/organs.md explains the method."""

from petseg.organs.finding import find
from petseg.organs.found import Organ, Organs, Pose
from petseg.organs.names import NAMES
from petseg.organs.parameters import PARAMETERS, Parameters

__all__ = ["NAMES", "PARAMETERS", "Organ", "Organs", "Parameters", "Pose", "find"]
