"""Dividing each kidney into its cortex and its pelvis."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box, Floats
from petseg.features import Mask
from petseg.organs.found import Evidence
from petseg.organs.parts import first_pass
from petseg.organs.parts.parameters import Parameters
from petseg.organs.parts.subject import NamedSubject, Part

_BLUR_MM = 5
"""The width of the Gaussian that stands for the scanner's blur and the smoothing together."""


def divide(subject: NamedSubject, parameters: Parameters) -> Iterator[Part]:
    """The cortex and the pelvis of each kidney that holds urine, or whose middle stays cold."""
    early = first_pass.phases(subject, parameters)
    count = len(subject.bodies.scales)
    for label in subject.labels_of("kidney_left", "kidney_right", "kidney"):
        box, kidney = subject.outline(label, 4 * _BLUR_MM)

        def values(phases: slice, box: Box = box, kidney: Mask = kidney) -> Floats:
            return subject.smooth(subject.activity(box, phases), parameters.smoothing_mm)[kidney]

        depth = subject.smooth(kidney, _BLUR_MM)[kidney]
        late = values(slice(max(count // 3, early.stop if early else 0), None))
        chosen = _urine(late, values(early) if early else depth, parameters)
        if chosen is None:
            central = subject.smooth(kidney, 3 * _BLUR_MM)[kidney]
            whole_scan = values(slice(None, max(2 * count // 3, 1)))
            chosen = _cold_middle(whole_scan / depth, (central > np.median(central)) & (depth > 0.85), parameters)
        if chosen is not None and parameters.least_share / 2 < chosen.mean() < 0.45:
            pelvis, whole = np.zeros_like(kidney), subject.organs.found[label]
            pelvis[kidney] = chosen
            evidence: Evidence = "cut_off" if whole.evidence == "cut_off" else "seen"
            yield Part(f"{whole.name}_cortex", evidence, box, kidney & ~pelvis)
            yield Part(f"{whole.name}_pelvis", evidence, box, pelvis)


def _urine(late: Floats, tissue: Floats, parameters: Parameters) -> NDArray[np.bool_] | None:
    """The voxels with more late activity than their share of `tissue` explains: the first pass, or an even kidney."""
    solid = tissue >= np.median(tissue)
    if tissue[solid].min() <= 0:
        return None
    factor = np.quantile(late[solid] / tissue[solid], 0.35)
    excess, cortex = late - factor * tissue, factor * np.median(tissue[solid])
    peak = np.quantile(excess, 0.98)
    is_hot = np.quantile(late, 0.98) > parameters.urine_contrast * np.median(late)
    return excess > peak / 2 if is_hot and peak > parameters.urine_excess * cortex > 0 else None


def _cold_middle(levels: Floats, central: NDArray[np.bool_], parameters: Parameters) -> NDArray[np.bool_] | None:
    """The central voxels that lie below half of the dip from the cortex's level."""
    if not central.any():
        return None
    cortex, lowest = np.median(levels), np.quantile(levels[central], 0.05)
    return central & (levels < (cortex + lowest) / 2) if lowest < (1 - parameters.cold_pelvis) * cortex else None
