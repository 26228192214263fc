"""The image-derived input function. `petseg.blood` does the same for files and arrays."""

from petseg.kinetics.input_function.curve import InputFunction, Options
from petseg.kinetics.input_function.derivation import derive, derive_each, from_region

__all__ = ["InputFunction", "Options", "derive", "derive_each", "from_region"]
