"""A cohort as one HTML page."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg.model.curves import Curves
from petseg.qc import cohort
from petseg.report import charts, markup

_TROUBLES = {
    "failed": "Failed, and left out: {}. Run the batch again to see why.",
    "pending": "Not yet run with this protocol: {}.",
    "outdated": "Kept, although their input or the settings have changed since: {}.",
}
_RELATIVE = "Relative to the body's mean"
_GROUP_COLORS = ("#5aa9ff", "#ff7ab6", "#63d68b", "#c9a2ff", "#f4e05c", "#4fd8d8", "#d9a47f", "#c9d1dc")
_MOST_BARS = 20
_ODD_COLOR = "#ff9f2e"


class _Animal(NamedTuple):
    """A subject with the place of its scan among the members, and its pooled curves."""

    scan: int
    member: cohort.Member
    measured: Curves


def html(statuses: Mapping[str, str], members: Sequence[cohort.Member], links: Mapping[str, str], method: str) -> str:
    """The page for the scans in `statuses`, of which `members` have results and `links` reports."""
    animals = [
        _Animal(n, one, cohort.pooled(one)) for n, member in enumerate(members) for one in cohort.animals(member)
    ]
    outliers = cohort.misplaced([animal.member for animal in animals])
    # What a treatment does is no outlier, so groups are judged apart where each is large enough.
    sizes = Counter(animal.member.group for animal in animals)
    apart = min(sizes.values(), default=0) >= cohort.LEAST_SCANS
    for together in [[group] for group in sizes] if apart else [list(sizes)]:
        outliers += cohort.outliers({one.name: curves for _, one, curves in animals if one.group in together})
    scan_of = {animal.member.name: members[animal.scan].name for animal in animals}
    doubts: dict[str, list[cohort.Outlier]] = {}
    for outlier in outliers:
        doubts.setdefault(scan_of[outlier.scan], []).append(outlier)
    groups = dict(zip(dict.fromkeys(member.group for member in members), cycle(_GROUP_COLORS)))
    organs = Counter(organ for animal in animals for organ in animal.measured)
    views = _views(animals, list(organs), groups, {(outlier.scan, outlier.organ) for outlier in outliers})
    return markup.render(
        "cohort.html",
        name="Cohort",
        facts={"Scans": len(statuses), "With results": len(members), "Method": method, "Stand out": len(doubts)},
        warnings=_warnings(statuses, members) + cohort.summary(outliers)[:10],
        members=members,
        statuses=statuses,
        links={name: quote(link) for name, link in links.items()},
        colors={organ: color for member in members for organ, color in member.colors.items()},
        groups=groups,
        doubts=doubts,
        outliers=outliers,
        least=cohort.LEAST_SCANS,
        organs=organs,
        data={"views": views},
    )


def _warnings(statuses: Mapping[str, str], members: Sequence[cohort.Member]) -> list[str]:
    troubled = {status: [name for name, own in statuses.items() if own == status] for status in _TROUBLES}
    warnings = [_TROUBLES[status].format(listed(names)) for status, names in troubled.items() if names]
    if warned := [member.name for member in members if member.warnings]:
        warnings.append(f"With warnings of their own, shown under their pictures: {listed(warned)}.")
    if len({member.curves.units for member in members}) > 1:
        warnings.append("The scans' units differ, so their curves can be compared only relative to the body.")
    return warnings


def _views(
    animals: list[_Animal], organs: list[str], groups: dict[str | None, str], odd: set[tuple[str, str]]
) -> list[dict[str, Any]]:
    """The ways to show the curves, the best first. Each has a chart for each organ."""
    units = {animal.measured.units for animal in animals}
    shown: dict[str, list[Curves | None]] = {}
    if len(units) == 1:
        if any(animal.member.corrected for animal in animals):
            corrected = [one.corrected and cohort.pooled(one, corrected=True) for _, one, _ in animals]
            shown["Corrected for partial volume"] = corrected
        shown["As measured"] = [animal.measured for animal in animals]
    activity = charts.activity_title(next(iter(units), None))
    shown[_RELATIVE] = [replace(own, values=own.values / (own.means[0] or np.nan)) for *_, own in animals]
    times, x_title = _times(animals, list(groups))
    return [
        {
            "title": title,
            "x": x_title,
            "y": _RELATIVE if title == _RELATIVE else activity,
            "charts": [_lines(organ, list(zip(animals, times, curves, strict=True)), groups, odd) for organ in organs],
        }
        for title, curves in shown.items()
    ]


def _times(animals: list[_Animal], groups: list[str | None]) -> tuple[list[Doubles | None], str]:
    """Where each subject's frames are drawn, and the axis's title. Frame numbers do not go on an axis of times."""
    if all(len(animal.measured.values) == 1 for animal in animals):
        return [np.array([groups.index(animal.member.group) + 1.0]) for animal in animals], "Group"
    timings = [animal.measured.since_injection for animal in animals]
    if not any(timings):
        return [np.arange(1.0, len(animal.measured.values) + 1) for animal in animals], "Frame"
    seconds, unit = (60, "min") if max(timing.end[-1] for timing in timings if timing) >= 300 else (1, "s")
    return [timing.middle / seconds if timing else None for timing in timings], f"Time ({unit})"


def _lines(
    organ: str,
    scans: list[tuple[_Animal, Doubles | None, Curves | None]],
    groups: dict[str | None, str],
    odd: set[tuple[str, str]],
) -> list[dict[str, Any]]:
    """Each subject's curve, and over them each group's mean with bars of one SD."""
    lines, by_group = [], defaultdict(list)
    for (scan, member, _), times, curves in scans:
        if times is not None and curves and organ in curves:
            points = charts.thinned(times, 3 * len(scans)), charts.thinned(curves[organ], 3 * len(scans))
            by_group[member.group].append(points)
            is_odd = bool({(member.name, organ), (member.name, cohort.BODY)} & odd)
            color = _ODD_COLOR if is_odd else groups[member.group]
            lines.append(_line(*points, member.name, color, "odd" if is_odd else "single") | {"scan": scan})
    for group, members in by_group.items():
        times, mean, sd = cohort.mean_and_sd(members)
        name = f"{group or 'All'}: mean and SD of {len(members)}"
        sd[~_spaced(times)] = np.nan
        bars = np.column_stack([mean - sd, mean + sd, np.full_like(sd, np.nan)]).ravel()
        lines += [
            _line(times.repeat(3), bars, name, groups[group], "sd"),
            _line(times, mean, name, groups[group], "mean"),
        ]
    return lines


def _spaced(times: Doubles) -> NDArray[np.bool_]:
    """Which times get a bar: those of short frames would run together."""
    slots = np.floor(_MOST_BARS * (times - times[0]) / (np.ptp(times) or 1))
    return np.diff(slots, prepend=-1) > 0


def _line(times: Doubles, values: Doubles, name: str, color: str, kind: str) -> dict[str, Any]:
    return {"times": charts.plain(times), "values": charts.plain(values), "name": name, "color": color, "kind": kind}
