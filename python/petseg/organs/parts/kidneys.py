"""Dividing each kidney into its cortex and its pelvis."""

from collections.abc import Iterator

import numpy as np

from petseg._base.arrays import Box
from petseg.features import Mask
from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import Part, Subject

_BLUR_MM = 5
"""The width of the Gaussian that stands for the scanner's blur and the smoothing together."""


def divide(subject: Subject, parameters: Parameters) -> Iterator[Part]:
    """The cortex and the pelvis of each kidney whose middle has a curve of its own, whether hotter or colder."""
    for label in subject.labels_of("kidney_left", "kidney_right", "kidney"):
        box, kidney = subject.outline(label, 4 * _BLUR_MM)
        if (pelvis := _pelvis(subject, box, kidney, parameters)) is not None:
            whole = subject.organs.found[label]
            evidence = "cut_off" if whole.evidence == "cut_off" else "seen"
            yield Part(f"{whole.name}_cortex", evidence, box, kidney & ~pelvis)
            yield Part(f"{whole.name}_pelvis", evidence, box, pelvis)


def _pelvis(subject: Subject, box: Box, kidney: Mask, parameters: Parameters) -> Mask | None:
    """The voxels that depart most from an even kidney, along the first principal component of the departures."""
    depth = subject.smooth(kidney, _BLUR_MM)[kidney]
    centrality = subject.smooth(kidney, 3 * _BLUR_MM)[kidney]
    rim = centrality <= np.median(centrality)
    phases = (subject.activity(box, slice(n, n + 1)) for n in range(len(subject.bodies.scales)))
    curves = np.array([subject.smooth(phase, parameters.smoothing_mm)[kidney] for phase in phases], np.float64)
    cortex = np.median(curves[:, rim] / depth[rim], axis=1)
    if rim.all() or cortex.max() <= 0:
        return None
    # Faint phases are mostly noise, and would win if each phase were divided by its own level alone.
    levels = np.maximum(cortex, 0.3 * cortex.max())
    departures = (curves - np.outer(cortex, depth)) / levels[:, None] / np.sqrt(len(cortex))
    central = departures[:, ~rim]
    component = np.linalg.eigh(central @ central.T).eigenvectors[:, -1]
    scores = component @ departures
    scores *= np.sign(np.sum(scores[~rim] ** 3))
    peak = np.quantile(scores[~rim], 0.95)
    chosen = scores > peak / 2
    lies_within = chosen.any() and np.mean(rim[chosen]) < 0.3
    if peak < parameters.pelvis_contrast or not lies_within or chosen.mean() < parameters.least_share / 2:
        return None
    pelvis = np.zeros_like(kidney)
    pelvis[kidney] = chosen
    return pelvis
