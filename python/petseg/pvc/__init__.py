"""Partial-volume correction of regions' curves and of images. `petseg.correct` does the same for files and arrays."""

from petseg.pvc.correction import Correction, correct, inner_labels
from petseg.pvc.options import SETTINGS, Algorithm, Options
from petseg.pvc.quality import Quality
from petseg.pvc.resolution import measure_fwhm

__all__ = ["SETTINGS", "Algorithm", "Correction", "Options", "Quality", "correct", "inner_labels", "measure_fwhm"]
