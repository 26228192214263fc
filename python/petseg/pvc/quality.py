"""How far a corrected curve can be trusted.

A correction is exact only for a Gaussian blur of known width, true borders and even regions. What it gets wrong
otherwise grows with two things that can be measured, each as a share of the region's corrected activity:

    sensitivity   the change when the FWHM is 10% larger
    surroundings  the activity within a few FWHM, which reaches it by scatter and by the tails of the blur

Their weighted sum is the curve's uncertainty. An outline that petseg found adds to it, the more the thinner it is.
It is the worse of the whole scan and its last quarter, since a curve that falls may be sound at its peak and
mostly spill at its end.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg.model.timing import Timing

__all__ = [
    "BUDGET",
    "FWHM_STEP",
    "PROBLEMS",
    "Doubts",
    "Quality",
    "Status",
    "contradicts_name",
    "doubts",
    "outline_doubt",
]

Status = Literal["ok", "empty", "gaps", "inseparable", "negative", "tiny", "misnamed", "unreliable"]

PROBLEMS: dict[Status, str] = {
    "empty": "No corrected curve, for lack of voxels with a value: {}.",
    "gaps": "No corrected curve, because some frames hold only NaN there: {}.",
    "inseparable": "Too small or too interwoven to tell from a neighbour, so corrected only for spill from farther "
    "away: {}. Merge them, or use fewer regions.",
    "negative": "Corrected to below zero: {}. The FWHM may be too large, or a neighbour's border misplaced.",
    "tiny": "Smaller than the resolution, so the correction depends much on the outline and the FWHM: {}.",
    "misnamed": "Named as blood or urine, but with the curve of a tissue: {}. Check the outline.",
    "unreliable": "Unreliable even after correction, because of spill from brighter tissue or a thin shape: {}.",
}

FWHM_STEP = 0.1


class Budget(NamedTuple):
    """How doubt is weighed. `python benchmarks/trust.py quality` shows how well it marks the curves that are off.

    Attributes:
        sensitivity: Its weight.
        surroundings: Their weight.
        seen: The weight of (1 - recovery)² for an outline that petseg found in the image.
        inferred: The same for one that only follows from its neighbours.
        limit: The uncertainty above which a curve is unreliable.
    """

    sensitivity: float = 0.5
    surroundings: float = 0.1
    seen: float = 0.45
    inferred: float = 0.9
    limit: float = 0.175


BUDGET = Budget()


@dataclass(frozen=True)
class Quality:
    """How far one region's corrected curve can be trusted. The figures are None where it has no curve.

    Attributes:
        label: The region's number.
        name: Its name.
        status: "ok", or a key of `PROBLEMS`. With any of those the curve is unreliable.
        recovery: The share of its own activity that the blur leaves inside it.
        noise_gain: How many times noisier correction makes its mean, if noise were white.
        inseparable_from: The name of the neighbour that it had to be solved with, if any.
        spill: The share of the area under its measured curve that came from other tissue.
        late_spill: The same for the last quarter of the scan.
        fwhm_sensitivity: The relative change of its corrected area when the FWHM is 10% larger.
        uncertainty: A rough size for its relative error, over the whole scan or late, whichever is worse.
    """

    label: int
    name: str
    status: Status
    recovery: float | None = None
    noise_gain: float | None = None
    inseparable_from: str | None = None
    spill: float | None = None
    late_spill: float | None = None
    fwhm_sensitivity: float | None = None
    uncertainty: float | None = None

    @property
    def reliable(self) -> bool:
        return self.status == "ok"

    @property
    def reason(self) -> str | None:
        """Why the curve is unreliable, as a clause; None if it is not."""
        if self.status == "unreliable" and self.uncertainty is not None:
            return (
                f"it may be off by {min(self.uncertainty, 1):.0%} or more after correction, with {self.spill:.0%} "
                f"of its signal spill ({self.late_spill:.0%} late)"
            )
        return {
            "empty": "it has no voxel with a value",
            "gaps": "some frames hold only NaN there",
            "inseparable": f"it cannot be told from {self.inseparable_from}",
            "negative": "it is corrected to below zero",
            "tiny": "it is smaller than the resolution",
            "misnamed": "it is named as blood or urine, but has the curve of a tissue",
            "unreliable": "spill has spoilt it",
        }.get(self.status)


class Doubts(NamedTuple):
    """The figures of `Quality` with the same names, each with one value for every domain."""

    spill: Doubles
    late_spill: Doubles
    fwhm_sensitivity: Doubles
    uncertainty: Doubles


def doubts(
    levels: Doubles, own: Doubles, spilt: Doubles, change: Doubles, surroundings: Doubles, timing: Timing | None
) -> Doubts:
    """Weigh what a correction leaves in doubt. All arrays have shape (frames, domains).

    Args:
        levels: The corrected activities.
        own: The part of each measured mean that the domain itself gave.
        spilt: The part that other domains gave.
        change: That of the levels, when the FWHM grows by `FWHM_STEP`.
        surroundings: The mean activity within a few FWHM.
        timing: Without it, all frames weigh alike.
    """
    timing = timing or Timing.from_durations(np.ones(len(levels)))
    last_quarter = np.maximum(timing.end - np.maximum(timing.start, 0.25 * timing.start[0] + 0.75 * timing.end[-1]), 0)
    windows = np.array([timing.duration, last_quarter])
    levels, own, spilt, change, surroundings = (windows @ part for part in (levels, own, spilt, change, surroundings))

    spill = np.clip(_share(spilt, own + spilt), 0, 1)
    sensitivity = _share(change, levels)
    uncertainty = BUDGET.sensitivity * abs(sensitivity) + BUDGET.surroundings * abs(_share(surroundings, levels))
    return Doubts(spill[0], spill[1], sensitivity[0], uncertainty.max(axis=0))


def outline_doubt(evidence: str | None, recovery: float) -> float:
    """What a region's outline adds to its uncertainty. One that the user gave is taken to be right."""
    weights = {"seen": BUDGET.seen, "cut_off": BUDGET.seen, "inferred": BUDGET.inferred}
    return weights.get(evidence or "", 0) * (1 - recovery) ** 2


def contradicts_name(name: str, curve: Doubles, timing: Timing | None) -> bool:
    """Whether blood is highest after the first three minutes, or urine in them. `timing` counts from the injection."""
    if timing is None or timing.start[0] > 30:
        return False
    early = timing.start < 180
    if early.all():
        return False
    if name.startswith("urinary_bladder"):
        lasting = np.average(curve[~early], weights=timing.duration[~early])
        return bool(np.average(curve[early], weights=timing.duration[early]) > 1.2 * lasting)
    return name.startswith(("blood_pool", "aorta")) and bool(curve[~early].max() > curve[early].max())


def _share(part: Doubles, whole: Doubles) -> Doubles:
    """`part / whole`, kept finite: at most a thousand in size, and 0 where both are."""
    return part / np.maximum(np.maximum(abs(whole), abs(part) / 1000), np.finfo(float).tiny)
