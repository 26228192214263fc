"""Scoring regions against the true organs of a case.

A case is CASE_pet.nii, and CASE_organs.nii.gz with the organs' names in CASE_organs.tsv.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from petseg.io.labels.loading import load_labels

SMALL = ("thyroid", "pituitary", "lesion")
"""The names of small organs begin so."""

WORDS = {
    "brain": ("brain",),
    "heart": ("heart",),
    "lungs": ("lung_left", "lung_right"),
    "liver": ("liver",),
    "spleen": ("spleen",),
    "kidneys": ("kidney_left", "kidney_right"),
    "bladder": ("urinary_bladder",),
}
"""The words in petseg's column `organ` that each true organ goes by."""

_CANDIDATES = 25
_PICKS = np.array([(*pick, -1, -1)[:3] for count in (1, 2, 3) for pick in combinations(range(_CANDIDATES), count)])


class Overlaps(NamedTuple):
    """The voxels that each true organ (rows) shares with each region (columns), and the sizes of both."""

    names: list[str]
    shared: np.ndarray
    organ_sizes: np.ndarray
    region_sizes: np.ndarray

    @classmethod
    def of(cls, labels, truth):
        """Column `i` is the region with label `i + 1`."""
        count = int(labels.max()) + 1
        shared = [np.bincount(labels.T[organ == truth.labels.T], minlength=count)[1:] for organ in truth.sizes]
        region_sizes = np.bincount(labels.ravel("F"))[1:]
        return cls([*map(truth.name, truth.sizes)], np.array(shared), np.array([*truth.sizes.values()]), region_sizes)

    def grouped(self, groups):
        """After joining the regions that have the same value in `groups`."""
        member = np.unique(groups, return_inverse=True)[1]
        shared = np.array([np.bincount(member, row) for row in self.shared])
        return self._replace(shared=shared, region_sizes=np.bincount(member, self.region_sizes))

    def pick3(self):
        """For each organ, the Jaccard index of the best union of at most three regions."""
        scores = {}
        for name, hits, size in zip(self.names, self.shared, self.organ_sizes, strict=True):
            misses = self.region_sizes - hits
            best = np.argsort(-hits / (size + misses))[:_CANDIDATES]
            hits, misses = (np.pad(values[best], (0, _CANDIDATES + 1 - len(best))) for values in (hits, misses))
            scores[name] = float((hits[_PICKS].sum(axis=1) / (size + misses[_PICKS].sum(axis=1))).max())
        return scores

    def dice_by_name(self, segmentation):
        """For each organ that petseg can name, the Dice coefficient of the regions that it named so."""
        scores = {}
        for name, hits, size in zip(self.names, self.shared, self.organ_sizes, strict=True):
            if name in WORDS:
                named = [label - 1 for label in segmentation.sizes if segmentation.organ(label) in WORDS[name]]
                scores[name] = float(2 * hits[named].sum() / (size + self.region_sizes[named].sum()))
        return scores


def cases(folders, pattern="*"):
    """The scans in these folders that have true organs."""
    scans = (scan for folder in folders for scan in sorted(folder.glob(f"{pattern}_pet.nii")))
    return [scan for scan in scans if _organs_file(scan).exists()]


def name_of(scan):
    return scan.name.removesuffix("_pet.nii")


def kind_of(name):
    """The group of a case: its name up to the first hyphen, and "named" apart from the numbered ones."""
    kind, _, rest = name.partition("-")
    return kind if rest.isdigit() or not rest else f"{kind} (named)"


def truth_of(scan, grid):
    return load_labels(_organs_file(scan), grid)


def large_and_small(scores):
    """The mean over the large organs and that over the small ones; NaN where there are none."""
    both = ([score for name, score in scores.items() if name.startswith(SMALL) == small] for small in (False, True))
    return [float(np.mean(some)) if some else np.nan for some in both]


def _organs_file(scan):
    return scan.with_name(f"{name_of(scan)}_organs.nii.gz")
