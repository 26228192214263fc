"""Partial-volume correction of regions' curves and of images. `petseg.correct` does the same for files and arrays."""

from petseg.pvc.correction import Correction, Quality, correct, inner_labels
from petseg.pvc.options import SETTINGS, Algorithm, Options

__all__ = ["SETTINGS", "Algorithm", "Correction", "Options", "Quality", "correct", "inner_labels"]
