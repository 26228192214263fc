"""Supervised clustering as a method."""

import warnings
from typing import Any

import numpy as np

from petseg import regions, supervised
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.features import Mask
from petseg.methods.kinds import OnImage, Outcome, Task
from petseg.model.curves import Curves
from petseg.model.settings import SettingsError, choose
from petseg.supervised import Classes


def _run(task: Task) -> Outcome:
    scan, settings = task.scan, task.settings
    if settings.classes is None:
        raise SettingsError("--method supervised needs --classes FILE. Make one with petseg classes.")
    classes, threshold = Classes(**settings.classes), settings.threshold or 0.0
    if threshold >= 1:
        raise SettingsError(f"No weight ratio exceeds --threshold {threshold:g}. Give less than 1.")
    reference = classes.names[0] if settings.reference is None else settings.reference
    index = choose({name: index for index, name in enumerate(classes.names)}, "reference", reference)
    rule = choose({"threshold": threshold, "weighted": None}, "reference_rule", settings.reference_rule)

    scan.require_timing("Supervised clustering")
    _check_mask(task.guides.mask, classes)
    with stage("Fitting the classes"):
        fit = supervised.fit(scan, task.bodies.mask, classes)
    curve, voxels = fit.reference(index, rule, task.guides.reference_mask)
    labels = fit.labels(threshold)
    if not labels.any():
        raise PetsegError(f"No voxel has a weight ratio above {threshold:g} for any class. Lower --threshold.")
    totals = regions.sums(fit.raw.T, labels.T[fit.mask.T])
    if unused := [name for label, name in enumerate(classes.names, 1) if label not in totals.labels]:
        warnings.warn(f"No voxel has a weight ratio above {threshold:g} for {', '.join(unused)}.", stacklevel=2)

    images = {
        f"label-{word}_probseg": fit.image(ratios) for word, ratios in zip(_words(classes), fit.ratios.T, strict=True)
    }
    images["desc-residual_mimap"] = fit.image(fit.residual)
    volume = np.array([voxels * scan.grid.voxel_mm3])
    curves = {"reference": Curves(curve[:, None], (index + 1,), (reference,), volume, scan.timing, scan.units)}
    chosen: dict[str, Any] = {"reference": reference}
    return Outcome(labels, totals, dict(enumerate(classes.names, 1)), chosen, images, curves)


def _check_mask(given: Mask | None, classes: Classes) -> None:
    """Z-scores over the brain and over the body are different numbers, so the kind of mask is never guessed."""
    if given is not None and classes.mask == "body":
        warnings.warn("The classes were z-scored over the body, so --mask must be the body too.", stacklevel=3)
    if given is None and classes.mask != "body":
        raise SettingsError(
            "These classes do not record that they were made over the whole body. Give --mask with the same kind of "
            "mask that they were z-scored over, such as the brain."
        )


def _words(classes: Classes) -> list[str]:
    """The classes' names as a file name may hold them, or their numbers where that would not tell them apart."""
    words = ["".join(filter(lambda letter: letter.isascii() and letter.isalnum(), name))[:40] for name in classes.names]
    distinct = len({word.lower() for word in words} - {""}) == len(words)
    return words if distinct else [str(number) for number in range(1, len(words) + 1)]


SUPERVISED = OnImage(
    _run, {"classes": None, "threshold": supervised.THRESHOLD, "reference": None, "reference_rule": "threshold"}
)
