"""The response between two scans by PERCIST 1.0 (Wahl et al. 2009), and its checks that they can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from petseg._base.arrays import Doubles
from petseg.spots.measures import Measures
from petseg.spots.references import Reference, measurable_level

__all__ = ["Check", "Conditions", "Response", "Visit", "is_near", "response"]

Category = Literal["complete_response", "partial_response", "stable_disease", "progression", "not_assessable"]

_LEAST_PERCENT, _LEAST_SUL, _TLG_RISE_PERCENT = 30, 0.8, 75
_SAME_PLACE_MM = 40.0
"""How far a lesion may seem to move between scans that are aligned by their organs alone."""


@dataclass(frozen=True)
class Conditions:
    """How a scan was taken and read. Each is None where it is not known.

    Attributes:
        lean_share: Lean mass over weight, which turns SUV into SUL.
        uptake_min: From the injection to the start of the frames that were used.
        dose_mbq: At the injection.
        tracer: Its name.
        scanner: Maker, model and reconstruction.
        landmarks: The centroid of each organ that is wholly in view, in millimetres (RAS).
        searched: Whether the whole scan was searched for lesions, rather than only some points.
        threshold: The rule of the borders.
        view_mm: The lowest and the highest corner of the field of view.
    """

    lean_share: float | None = None
    uptake_min: float | None = None
    dose_mbq: float | None = None
    tracer: str | None = None
    scanner: str | None = None
    landmarks: dict[str, list[float]] = field(default_factory=dict)
    searched: bool = True
    threshold: str | None = None
    view_mm: list[list[float]] | None = None


@dataclass(frozen=True)
class Visit:
    """What PERCIST needs of one scan, in SUV: its lesions by name, its other foci, references and conditions."""

    lesions: dict[str, Measures]
    others: list[Measures]
    references: dict[str, Reference]
    conditions: Conditions

    @property
    def peak(self) -> float:
        """That of the hottest lesion; 0 if there is none."""
        return max((lesion.peak for lesion in self.lesions.values()), default=0)

    @property
    def tlg(self) -> float:
        return sum(lesion.total for lesion in self.lesions.values())


@dataclass(frozen=True)
class Check:
    """One condition of a comparison. `passed` is None if the scans do not state what it needs."""

    name: str
    passed: bool | None
    detail: str


@dataclass(frozen=True)
class Response:
    """The change from a baseline scan.

    Attributes:
        category: "not_assessable" if a check failed, and otherwise `by_the_figures`.
        by_the_figures: The category without regard to the checks.
        reason: What decided that.
        basis: "SUL", or "SUV" if the lean mass is unknown in either scan.
        baseline_peak: The peak of the baseline's hottest lesion, on that basis.
        peak: The same in this scan; None if it has no lesion.
        peak_change_percent: From the one to the other.
        tlg_change_percent: Of all lesions together; None unless both scans were outlined in the same way.
        new_lesions: The measurable ones with no focus near their place in the baseline.
        checks: Whether the scans can be compared.
    """

    category: Category
    by_the_figures: Category
    reason: str
    basis: Literal["SUL", "SUV"]
    baseline_peak: float | None
    peak: float | None
    peak_change_percent: float | None
    tlg_change_percent: float | None
    new_lesions: tuple[str, ...]
    checks: tuple[Check, ...]

    def __str__(self) -> str:
        failed = "; ".join(check.detail for check in self.checks if check.passed is False)
        figures = f"{self.by_the_figures.replace('_', ' ')} ({self.reason})"
        return f"not assessable ({failed}); by the figures alone, {figures}" if failed else figures


def response(before: Visit, after: Visit) -> Response:
    """Compare the hottest lesion of each scan, which need not be the same one."""
    first, second = before.conditions.lean_share, after.conditions.lean_share
    basis: Literal["SUL", "SUV"] = "SUL" if first and second else "SUV"
    scales = (first, second) if first and second else (1.0, 1.0)
    normal, peak = _normal_level(after), after.peak
    if peak <= (normal or 0):
        peak = max(peak, _residual_peak(before, after))
    was, now = scales[0] * before.peak, scales[1] * peak
    peak_change = _percent(was, now) if peak else None
    ways = {(visit.conditions.threshold, visit.conditions.searched) for visit in (before, after)}
    tlg_change = _percent(scales[0] * before.tlg, scales[1] * after.tlg) if len(ways) == 1 else None
    new = _new_lesions(before, after)

    category: Category
    if new:
        category, reason = "progression", f"new: {', '.join(new)}"
    elif not before.lesions:
        category, reason = "not_assessable", "the baseline has no lesion"
    elif normal is None and not peak:
        category, reason = "not_assessable", "no lesion is found, but neither is the liver or blood. Give --liver"
    elif normal is not None and peak < normal:
        category, reason = "complete_response", "no lesion is left above the liver and the blood"
    else:
        category, reason = _by_peak(was, now), f"{basis}peak {was:.2f} to {now:.2f}, {peak_change:+.0f}%"
        if category != "progression" and tlg_change is not None and tlg_change >= _TLG_RISE_PERCENT:
            category, reason = "progression", f"TLG {tlg_change:+.0f}%"

    checks = (
        _measurable(before),
        _liver(before, after, scales),
        _coverage(before, after),
        *_alike(before.conditions, after.conditions),
        Check("lean_mass", basis == "SUL" or None, "PERCIST compares SUL, which needs height and sex"),
    )
    final = "not_assessable" if any(check.passed is False for check in checks) else category
    return Response(final, category, reason, basis, was or None, now or None, peak_change, tlg_change, new, checks)


def _percent(was: float, now: float) -> float | None:
    """The change, rounded so that one of exactly 30% counts as that."""
    return round(100 * (now / was - 1), 6) if was > 0 else None


def _by_peak(was: float, now: float) -> Category:
    if abs(_percent(was, now) or 0) < _LEAST_PERCENT or abs(now - was) < _LEAST_SUL:
        return "stable_disease"
    return "progression" if now > was else "partial_response"


def is_near(centre_mm: ArrayLike, now: Conditions, earlier: Iterable[Measures], then: Conditions) -> bool:
    """Whether a point lies where a focus of an earlier scan did, once the organs of both are aligned."""
    place = _aligned(centre_mm, now, then)
    return any(np.linalg.norm(place - other.centre_mm) <= _SAME_PLACE_MM + other.radius_mm for other in earlier)


def _aligned(point_mm: ArrayLike, source: Conditions, target: Conditions) -> Doubles:
    """Where a point of one scan lies in another, by the organs that they share."""
    shared = source.landmarks.keys() & target.landmarks.keys()
    shifts = [np.subtract(target.landmarks[organ], source.landmarks[organ]) for organ in sorted(shared)]
    return np.add(point_mm, np.median(shifts, axis=0) if shifts else 0)


def _coverage(before: Visit, after: Visit) -> Check:
    then, now = before.conditions, after.conditions
    if then.searched != now.searched:
        return Check("coverage", False, "only one scan was read with --at, which must serve both or neither")
    if now.view_mm is None or not then.landmarks.keys() & now.landmarks.keys():
        return Check("coverage", None, "the scans share no organ by which to align them")
    low, high = now.view_mm
    places = [_aligned(lesion.centre_mm, then, now) for lesion in before.lesions.values()]
    in_view = sum(bool(((place >= low) & (place <= high)).all()) for place in places)
    return Check("coverage", in_view == len(places), f"{in_view} of the baseline's {len(places)} lesions are in view")


def _new_lesions(before: Visit, after: Visit) -> tuple[str, ...]:
    """None can be told unless the baseline was searched and the two scans share an organ by which to align them."""
    if not (before.conditions.searched and before.conditions.landmarks.keys() & after.conditions.landmarks.keys()):
        return ()
    earlier, level = [*before.lesions.values(), *before.others], measurable_level(after.references) or 0
    return tuple(
        name
        for name, lesion in after.lesions.items()
        if lesion.peak >= level and not is_near(lesion.centre_mm, after.conditions, earlier, before.conditions)
    )


def _residual_peak(before: Visit, after: Visit) -> float:
    """The highest peak of the doubtful foci that lie where a lesion was; 0 if there is none."""
    was_lesion = partial(is_near, now=after.conditions, earlier=before.lesions.values(), then=before.conditions)
    return max((focus.peak for focus in after.others if was_lesion(focus.centre_mm)), default=0)


def _normal_level(visit: Visit) -> float | None:
    """A peak under this level is below the liver's mean, and like the blood pool."""
    liver, blood = visit.references.get("liver"), visit.references.get("blood")
    limits = [*([liver.mean] if liver else []), *([blood.mean + 2 * blood.sd] if blood else [])]
    return min(limits, default=None)


def _measurable(before: Visit) -> Check:
    level, peak = measurable_level(before.references), before.peak
    if level is None:
        return Check("measurable", None, "the baseline has no liver or blood reference")
    return Check("measurable", peak >= level, f"the baseline's SUVpeak is {peak:.2f}, and must reach {level:.2f}")


def _liver(before: Visit, after: Visit, scales: tuple[float, float]) -> Check:
    name = next((name for name in ("liver", "blood") if name in before.references and name in after.references), None)
    if name is None:
        return Check("reference", None, "the scans share no liver or blood reference")
    first, second = (visit.references[name].mean * scale for visit, scale in zip((before, after), scales, strict=True))
    passed = abs(first - second) <= min(0.2 * max(first, second), 0.3)
    return Check("reference", passed, f"the {name} is {first:.2f} and {second:.2f}, and may differ by 20% and 0.3")


def _alike(before: Conditions, after: Conditions) -> list[Check]:
    checks = [Check("uptake_time", None, "an uptake time is not stated"), Check("dose", None, "a dose is not stated")]
    if (first := before.uptake_min) is not None and (second := after.uptake_min) is not None:
        passed = 50 <= first <= 70 and second >= 50 and abs(first - second) <= 15
        detail = f"uptake was {first:.0f} and {second:.0f} min, and must be 50 to 70 at first and within 15 later"
        checks[0] = Check("uptake_time", passed, detail)
    if (first := before.dose_mbq) and (second := after.dose_mbq):
        detail = f"the doses were {first:.0f} and {second:.0f} MBq, and may differ by 20%"
        checks[1] = Check("dose", abs(second - first) <= 0.2 * first, detail)
    for name, was, now in (("tracer", before.tracer, after.tracer), ("scanner", before.scanner, after.scanner)):
        if was and now:
            checks.append(Check(name, was.casefold() == now.casefold(), f"the {name}s are {was} and {now}"))
        else:
            checks.append(Check(name, None, f"a {name} is not stated"))
    return checks
