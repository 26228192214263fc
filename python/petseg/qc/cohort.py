"""Comparing the results of many scans, by the organs that they name."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._base.wording import listed
from petseg.model.curves import Curves
from petseg.model.segmentation import Segmentation

BODY = "all regions"
"""The organ that every scan has."""

LEAST_SCANS = 4
"""With fewer, nothing can be called usual."""

_DEVIATIONS = 3.5
_LEAST_RATIO = 1.3
_LEAST_DISTANCE = 0.15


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
    """

    name: str
    curves: Curves
    corrected: Curves | None
    organs: tuple[str | None, ...]
    warnings: tuple[str, ...]
    thumbnail: str


class Outlier(NamedTuple):
    scan: str
    organ: str
    reason: str


def part_name(organ: str, part: int) -> str:
    """Of one of the regions that an organ is divided into, from 1 for the largest."""
    return organ if part == 1 else f"{organ}_part{part}"


def organ_of(segmentation: Segmentation, label: int) -> str | None:
    name = segmentation.names.get(label)
    return re.sub(r"(?<=.)_part\d+$", "", name) if name else None


def pooled(member: Member) -> Curves:
    """The measured curves of the body and of each organ: the means of their regions, by volume."""
    curves = member.curves
    names = tuple(dict.fromkeys([BODY, *filter(None, member.organs)]))
    weights = np.array([[name in (organ, BODY) for name in names] for organ in member.organs], float)
    weights *= curves.volumes_mm3[:, None]
    seen = np.isfinite(curves.values) @ weights
    values = np.divide(np.nan_to_num(curves.values) @ weights, seen, out=np.full_like(seen, np.nan), where=seen > 0)
    return Curves(values, tuple(range(len(names))), names, weights.sum(axis=0), curves.timing, curves.units)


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
        if count >= 0.75 * len(scans):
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
