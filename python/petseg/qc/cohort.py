"""Comparing the results of many scans, by the organs that they name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg.model.anatomy import PARTS
from petseg.model.curves import Curves
from petseg.model.editing.picking import centres
from petseg.model.segmentation import Segmentation

BODY = "all regions"
"""The organ that every scan has."""

LEAST_SCANS = 4
"""With fewer, nothing can be called usual."""

_DEVIATIONS = 3.5
_LEAST_RATIO = 1.3
_LEAST_DISTANCE = 0.15
_LEAST_SHIFT = 0.2
_LEAST_LANDMARKS = 4
_SOMETIMES_SEEN = (*PARTS, "aorta", "thyroid_gland", "harderian_glands")


@dataclass(frozen=True, eq=False)
class Member:
    """What the cohort's table and page need of one result.

    Attributes:
        name: The scan's BIDS entities.
        curves: Each region's, as measured.
        corrected: Those that were corrected for partial volume, if any.
        organs: For each column of `curves`, the organ that it is or is part of; None for a region without a name.
        warnings: Those of its report.
        thumbnail: An image, as a data URL.
        group: Its group in the study.
        subjects: For each column of `curves`, the animal that it is in; empty where the scan has one.
        centres: For each column of `curves`, the region's centre of mass in mm; empty if unknown.
        colors: Of the organs and their parts.
    """

    name: str
    curves: Curves
    corrected: Curves | None
    organs: tuple[str | None, ...]
    warnings: tuple[str, ...]
    thumbnail: str
    group: str | None = None
    subjects: tuple[str | None, ...] = ()
    centres: tuple[Sequence[float], ...] = ()
    colors: dict[str, str] = field(default_factory=dict)


class Outlier(NamedTuple):
    scan: str
    organ: str
    reason: str


def part_name(organ: str, part: int) -> str:
    """Of one of the regions that an organ is divided into, from 1 for the largest."""
    return organ if part == 1 else f"{organ}_part{part}"


def organ_of(segmentation: Segmentation, label: int) -> str | None:
    """The organ of a region, or else the name that it shares with other scans' regions. Hot spots share none."""
    name = segmentation.names.get(label, "")
    is_shared = name and (label in segmentation.kept or not re.fullmatch(r"hot_spot_\d+", name))
    return segmentation.organ(label) or (re.sub(r"(?<=.)_part\d+$", "", name) if is_shared else None)


def described(segmentation: Segmentation) -> dict[str, Any]:
    """The fields of a `Member` that come from its labels, as JSON values."""
    labels, subjects = segmentation.sizes, segmentation.columns.get("subject", {})
    organs = [organ_of(segmentation, label) for label in labels]
    names = [segmentation.names.get(label, "") for label in labels]
    shown = [name if name in PARTS else organ for name, organ in zip(names, organs, strict=True)]
    colors = {
        name: segmentation.color(label) for label, name in reversed(list(zip(labels, shown, strict=True))) if name
    }
    return {
        "organs": organs,
        "subjects": [subjects.get(label) for label in labels] if len(set(subjects.values())) > 1 else [],
        "centres": (centres(segmentation)[:, list(labels)].T * segmentation.grid.voxel_mm).round(2).tolist(),
        "colors": dict(reversed(colors.items())),
    }


def animals(member: Member) -> list[Member]:
    """One member for each subject of a scan."""
    found = []
    for subject in dict.fromkeys(filter(None, member.subjects)):
        columns = [column for column, own in enumerate(member.subjects) if own == subject]
        labels = {member.curves.labels[column] for column in columns}
        found.append(
            replace(
                member,
                name=f"{member.name} subject {subject}",
                curves=member.curves.select(labels),
                corrected=member.corrected and member.corrected.select(labels & set(member.corrected.labels)),
                organs=tuple(member.organs[column] for column in columns),
                centres=tuple(member.centres[column] for column in columns),
            )
        )
    return found or [member]


def pooled(member: Member, *, corrected: bool = False) -> Curves:
    """The curves of the body, each organ and each named part: the means of their regions, by volume.

    Of the corrected curves, an organ has one only if all its regions have.
    """
    groups: dict[str, tuple[int, ...]] = {BODY: member.curves.labels}
    for label, name, organ in zip(member.curves.labels, member.curves.names, member.organs, strict=True):
        part = name.partition("_subject")[0]
        for key in filter(None, [organ, part if organ and part in PARTS else None]):
            groups[key] = (*groups.get(key, ()), label)
    curves = member.corrected if corrected and member.corrected else member.curves
    wholes = replace(curves, organs=groups).of_organs()
    return replace(wholes, labels=tuple(range(len(wholes))))


def misplaced(members: Sequence[Member]) -> list[Outlier]:
    """The organs that lie elsewhere among the others than they do in most scans.

    Distances between the organs' centres do not depend on how a subject lies. Each scan's are scaled to the cohort's
    medians, and an organ's shift is the median change of its own, as a share of the usual distance between organs.
    """
    places = {member.name: _organ_centres(member) for member in members if member.centres}
    common = [
        organ for organ, count in Counter(o for own in places.values() for o in own).items() if count >= LEAST_SCANS
    ]
    places = {scan: own for scan, own in places.items() if len(own.keys() & common) >= _LEAST_LANDMARKS}
    if len(places) < LEAST_SCANS:
        return []
    points = np.array([[own.get(organ, np.full(3, np.nan)) for organ in common] for own in places.values()])
    distances = np.ma.masked_less_equal(np.nan_to_num(np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)), 0)
    usual = np.ma.median(distances, axis=0)
    scales = np.ma.median((distances / usual).reshape(len(places), -1), axis=1)
    shifts = np.ma.median(abs(distances / scales[:, None, None] - usual), axis=2) / usual.mean()
    limit = max(float(np.ma.median(shifts)) + _robust_limit(shifts.compressed()), _LEAST_SHIFT)
    return [
        Outlier(scan, organ, f"misplaced by {shift:.0%} of the usual distance between organs")
        for scan, own in zip(places, shifts.filled(0), strict=True)
        for organ, shift in zip(common, own, strict=True)
        if shift > limit
    ]


def _organ_centres(member: Member) -> dict[str, NDArray[np.float64]]:
    organs, points = np.array(member.organs), np.array(member.centres)
    return {
        organ: np.average(points[organs == organ], axis=0, weights=member.curves.volumes_mm3[organs == organ])
        for organ in dict.fromkeys(filter(None, member.organs))
    }


def mean_and_sd(lines: Sequence[tuple[Doubles, Doubles]]) -> tuple[Doubles, Doubles, Doubles]:
    """The times of the longest of some curves, and their mean and sample SD there; NaN where too few have a value.

    Each curve is a pair of times and values. It is interpolated linearly, and never beyond its ends.
    """
    times = max((own for own, _ in lines), key=len)
    values = np.ma.masked_invalid([np.interp(times, *line, left=np.nan, right=np.nan) for line in lines])
    spread = np.ma.masked_where(values.count(axis=0) < 2, values.std(axis=0, ddof=min(len(lines) - 1, 1)))
    return times, values.mean(axis=0).filled(np.nan), spread.filled(np.nan)


def outliers(scans: dict[str, Curves]) -> list[Outlier]:
    """Where the `pooled` curves of a scan, by its name, are unlike most others'.

    An organ's volume and uptake are taken relative to the body's, so that size and dose do not count twice.
    """
    found = _unusual(scans, "units", [curves.units or "not stated" for curves in scans.values()])
    found += _unusual(scans, "frames", [f"{curves.timing or len(curves.values)}" for curves in scans.values()])
    if len(scans) < LEAST_SCANS:
        return found
    means = {scan: curves.means for scan, curves in scans.items()}
    for organ, count in Counter(name for curves in scans.values() for name in curves.names).items():
        columns = {scan: curves.names.index(organ) for scan, curves in scans.items() if organ in curves.names}
        if count >= 0.75 * len(scans) and organ not in _SOMETIMES_SEEN:
            found += [Outlier(scan, organ, "missing") for scan in scans if scan not in columns]
        volumes = {scan: scans[scan].volumes_mm3 for scan in columns}
        for what, measured in (("volume", volumes), ("uptake", means)):
            values = {s: measured[s][at] / (measured[s][0] or np.nan if at else 1) for s, at in columns.items()}
            words = what if organ == BODY else f"relative {what}"
            found += [Outlier(s, organ, f"{words} {ratio:.2g} times the median") for s, ratio in _far(values)]
        shapes = _shape_distances({scan: (scans[scan], at) for scan, at in columns.items()})
        found += [Outlier(s, organ, f"curve's shape {distance:.0%} from the median") for s, distance in shapes]
    return found


def summary(found: list[Outlier]) -> list[str]:
    """One sentence for each scan that has outliers."""
    reasons: dict[str, list[str]] = {}
    for scan, organ, reason in found:
        reasons.setdefault(scan, []).append(f"{organ}: {reason}" if organ else reason)
    return [f"{scan} stands out ({listed(own, 3)})." for scan, own in reasons.items()]


def _unusual(scans: dict[str, Curves], what: str, values: list[str]) -> list[Outlier]:
    usual = Counter(values).most_common(1)[0][0] if values else ""
    pairs = zip(scans, values, strict=True)
    odd = [Outlier(scan, "", f"{what} {value}, not {usual}") for scan, value in pairs if value != usual]
    # Scanners that note the clock give each scan its own times.
    return odd if what == "units" or 3 * len(odd) <= len(scans) else []


def _robust_limit(values: NDArray[np.float64]) -> float:
    """How far from their median values may lie, by the median absolute deviation."""
    return _DEVIATIONS * 1.4826 * float(np.median(abs(values - np.median(values))))


def _far(values: dict[str, float]) -> list[tuple[str, float]]:
    """The ratios to the median that are both rare and large."""
    logs = {scan: np.log(value) for scan, value in values.items() if value > 0}
    if len(logs) < LEAST_SCANS:
        return []
    known = np.array(list(logs.values()))
    middle, limit = np.median(known), max(_robust_limit(known), np.log(_LEAST_RATIO))
    return [(scan, float(np.exp(log - middle))) for scan, log in logs.items() if abs(log - middle) > limit]


def _shape_distances(columns: dict[str, tuple[Curves, int]]) -> list[tuple[str, float]]:
    """The curves that, scaled to a mean of 1 over the time that all share, lie far from the median curve."""
    points = {
        scan: (curves.timing.middle, curves.values[:, at])
        for scan, (curves, at) in columns.items()
        if curves.timing and len(curves.values) > 2 and np.isfinite(curves.values[:, at]).all()
    }
    if len(points) < LEAST_SCANS:
        return []
    first, last = max(times[0] for times, _ in points.values()), min(times[-1] for times, _ in points.values())
    shapes = np.array([np.interp(np.linspace(first, last, 60), *curve) for curve in points.values()])
    if last <= first or not shapes.any(axis=1).all():
        return []
    shapes /= abs(shapes).mean(axis=1, keepdims=True)
    distances = abs(shapes - np.median(shapes, axis=0)).mean(axis=1)
    limit = max(np.median(distances) + _robust_limit(distances), _LEAST_DISTANCE)
    return [(scan, float(distance)) for scan, distance in zip(points, distances, strict=True) if distance > limit]
