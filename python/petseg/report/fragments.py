"""The sections that a result has only after further steps. Each module offers `section` and `sentences`."""

from petseg.report import blood, fits, lesions

FRAGMENTS = (lesions, blood, fits)
