"""A cohort as one HTML page."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from petseg._base.wording import listed
from petseg.model.curves import Curves
from petseg.qc import cohort
from petseg.report import charts, markup

_TROUBLES = {
    "failed": "Failed, and left out: {}. Run the batch again to see why.",
    "pending": "Not yet run with this protocol: {}.",
    "outdated": "Kept for their manual edits, although the input or the settings have changed since: {}.",
}


def html(statuses: Mapping[str, str], members: Sequence[cohort.Member], links: Mapping[str, str], method: str) -> str:
    """The page for the scans in `statuses`, of which `members` have results and `links` reports."""
    scans = {member.name: cohort.pooled(member) for member in members}
    outliers = cohort.outliers(scans)
    troubled = {status: [name for name, own in statuses.items() if own == status] for status in _TROUBLES}
    warnings = [_TROUBLES[status].format(listed(names)) for status, names in troubled.items() if names]
    if warned := [member.name for member in members if member.warnings]:
        warnings.append(f"With warnings of their own, shown under their pictures: {listed(warned)}.")
    units = {curves.units for curves in scans.values()}
    if len(units) > 1:
        warnings.append("The scans' units differ, so their curves can be compared only relative to the body.")
    organs = _organs(scans, outliers)
    timed = [curves.timing.end[-1] for curves in scans.values() if curves.timing and len(curves.values) > 1]
    static = all(len(curves.values) == 1 for curves in scans.values())
    minutes = max(timed, default=0) >= 300
    odd = {outlier.scan for outlier in outliers}

    def line(number: int, name: str, curves: Curves) -> dict[str, Any]:
        times = np.array([number + 1.0]) if static else charts.time_axis(curves, minutes=minutes).values
        # Frame numbers do not belong on an axis of times.
        shown = charts.thinned(times, len(scans)) if curves.timing or not timed else np.empty(0)
        return {"name": name, "times": charts.plain(shown), "body": charts.plain(curves.means[:1])[0]}

    data = {
        "x": "Scan" if static else "Frame" if not timed else "Time (min)" if minutes else "Time (s)",
        "y": charts.activity_title(next(iter(units)) if len(units) == 1 else None),
        "scans": [line(number, *scan) for number, scan in enumerate(scans.items())],
        "organs": organs,
    }
    return markup.render(
        "cohort.html",
        name="Cohort",
        facts={"Scans": len(statuses), "With results": len(members), "Method": method, "Stand out": len(odd)},
        warnings=warnings + cohort.summary(outliers)[:10],
        members=members,
        statuses=statuses,
        links={name: quote(link) for name, link in links.items()},
        odd=odd,
        outliers=outliers,
        least=cohort.LEAST_SCANS,
        organs=organs,
        mixed_units=len(units) > 1,
        data=data,
    )


def _organs(scans: dict[str, Curves], outliers: list[cohort.Outlier]) -> list[dict[str, Any]]:
    odd = {(outlier.scan, outlier.organ) for outlier in outliers}
    organs: dict[str, list[dict[str, Any]]] = {}
    for number, (scan, curves) in enumerate(scans.items()):
        for organ, values in zip(curves.names, charts.thinned(curves.values, len(scans)).T, strict=True):
            organs.setdefault(organ, []).append(
                {
                    "scan": number,
                    "values": charts.plain(values),
                    "odd": bool({(scan, organ), (scan, cohort.BODY)} & odd),
                }
            )
    return [{"name": name, "curves": curves} for name, curves in organs.items()]
