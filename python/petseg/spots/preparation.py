"""From a scan to the static image in SUV that lesions are measured in, and to the facts that PERCIST checks."""

import re
from dataclasses import replace
from itertools import product

import numpy as np

from petseg.model.scan import Scan
from petseg.model.settings import SettingsError
from petseg.organs.found import Organs
from petseg.prepare import frames
from petseg.prepare.suv import SUV_UNITS, in_suv, suv_facts
from petseg.spots.findings import Recipe
from petseg.spots.percist import Conditions

__all__ = ["conditions", "prepared", "with_subject"]

_LAST_S = 600
"""Of a dynamic scan, so much of the end is averaged unless a window is given."""

_FDG = re.compile("fdg|deoxyglucose", re.IGNORECASE)
_SCANNER = ("Manufacturer", "ManufacturersModelName", "ReconMethodName")


def with_subject(scan: Scan, height_cm: float | None, sex: str | None) -> Scan:
    """The scan with this height and sex in place of its own."""
    if height_cm is not None and not 30 <= height_cm <= 260:
        raise SettingsError(f"A height of {height_cm:g} cm is no person's. Give --height in centimetres, like 172.")
    letter = {"m": "M", "male": "M", "f": "F", "female": "F"}.get(str(sex).strip().lower())
    if sex is not None and letter is None:
        raise SettingsError(f"Lean mass has no formula for the sex {sex!r}. Give --sex M or F.")
    subject = scan.subject
    height_m = subject.height_m if height_cm is None else height_cm / 100
    return replace(scan, subject=replace(subject, height_m=height_m, sex=letter or subject.sex))


def prepared(
    scan: Scan, minutes: str | tuple[float, float] | None = None, weight: float | None = None, dose: float | None = None
) -> tuple[Recipe, Scan]:
    """How to make the image, and the scan in SUV, or as it is if it states too little for that."""
    chosen = range(scan.n_frames)
    if minutes is not None:
        chosen = frames.Window.parse(minutes).frames(scan.since_injection("--minutes"), scan.name)
    elif scan.n_frames > 1:
        timing = scan.require_timing("Choosing the last minutes of a dynamic scan")
        chosen = chosen[min(int(np.searchsorted(timing.middle, timing.end[-1] - _LAST_S)), scan.n_frames - 1) :]
    if (weight, dose) == (None, None) and (missing := suv_facts(scan).missing):
        return Recipe(chosen, missing=" ".join(dict.fromkeys(missing))), scan
    suv = in_suv(scan, weight_kg=weight, dose_mbq=dose)
    if scan.units == SUV_UNITS:
        # The weight and the dose are in the values already, and serve only for lean mass and PERCIST's checks.
        for option, value in (("--weight", weight), ("--dose", dose)):
            if value is not None and not 0 < value < np.inf:
                raise SettingsError(f"{option} must be a positive number, not {value:g}.")
        stated = {"InjectedRadioactivity": dose, "InjectedRadioactivityUnits": "MBq"} if dose else {}
        subject = replace(scan.subject, weight_kg=weight or scan.subject.weight_kg)
        return Recipe(chosen), replace(scan, subject=subject, metadata=scan.metadata | stated)
    return Recipe(chosen, suv.suv_factors), suv


def conditions(scan: Scan, recipe: Recipe, organs: Organs, *, searched: bool) -> Conditions:
    facts = suv_facts(frames.select(scan, recipe.frames))
    scanner = " ".join(str(scan.metadata[key]) for key in _SCANNER if scan.metadata.get(key))
    tracer = str(scan.metadata.get("TracerName") or "")
    edges = product(*((-0.5, length - 0.5) for length in scan.grid.shape), [1])
    corners = (np.array(list(edges)) @ scan.grid.affine.T)[:, :3]
    return Conditions(
        lean_share=facts.lean_mass_kg / facts.weight_kg if facts.lean_mass_kg and facts.weight_kg else None,
        uptake_min=None if facts.uptake_s is None else facts.uptake_s / 60,
        dose_mbq=facts.dose_mbq,
        tracer="FDG" if _FDG.search(tracer) else tracer or None,
        scanner=scanner or None,
        landmarks=_landmarks(organs),
        searched=searched,
        view_mm=[corners.min(axis=0).tolist(), corners.max(axis=0).tolist()],
    )


def _landmarks(organs: Organs) -> dict[str, list[float]]:
    step = 3
    coarse = organs.labels[::step, ::step, ::step]
    voxels, labels = np.argwhere(coarse) * step, coarse[coarse > 0]
    landmarks = {}
    for organ in sorted({one.organ for one in organs.found.values() if one.evidence != "cut_off"}):
        if len(own := voxels[np.isin(labels, organs.numbers(organ, subject=1))]):
            landmarks[organ] = (organs.grid.affine @ (*own.mean(axis=0), 1))[:3].round(1).tolist()
    return landmarks
