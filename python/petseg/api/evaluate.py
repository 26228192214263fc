"""Scoring labels against reference organs."""

import numpy as np

from petseg import metrics
from petseg.io.labels.loading import LabelSource, load_labels


def evaluate(labels: LabelSource, truth: LabelSource) -> list[metrics.Score]:
    """Each organ's overlap with the best single segment, the best three and the best union.

    Args:
        labels: A path, an image, a Segmentation or a Result; it is resampled to the grid of `truth`.
        truth: The reference organs. Either may be a bare array on the grid of the other.

    Example:
        >>> {s.organ: s.dice for s in petseg.evaluate(result, "organs.nii.gz") if s.selection == "three"}
    """
    if isinstance(truth, np.ndarray):
        found = load_labels(labels)
        return metrics.scores(found, load_labels(truth, found.grid))
    organs = load_labels(truth)
    return metrics.scores(load_labels(labels, organs.grid), organs)
