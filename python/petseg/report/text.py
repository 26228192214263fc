"""What a report says in words."""

from typing import Any

import numpy as np

from petseg._base.wording import listed
from petseg.report.findings import Findings

ILL_CONDITIONED = 100
"""From this condition number, an error of 1% in the measured means can become one of 100% in the corrected."""


def warnings_of(result: Findings) -> list[str]:
    """What to know before trusting a result: empty frames, motion, gaps, and the limits of its correction."""
    curves, correction = result.curves, result.correction
    found = list(result.warnings)
    if gappy := [curves.names[column] for column in np.flatnonzero(np.isnan(curves.values).any(axis=0))]:
        found.append(f"Gaps in the curves, where the scan holds mostly or only NaN: {listed(gappy)}.")
    if correction:
        if not correction.condition_number < ILL_CONDITIONED:
            found.append(
                f"The partial-volume correction is ill-conditioned (condition number "
                f"{figure(correction.condition_number)}): it magnifies noise and misplaced borders. "
                "Merge the regions with the highest noise gain, or use fewer."
            )
        found += correction.warnings
    if not result.segmentation.grid.oriented:
        found.append("The scan does not record its orientation, so left and right in the pictures may be swapped.")
    if curves.timing is None and len(curves.values) > 1:
        found.append("The scan has no frame times, so curves are drawn against frame numbers. Give them with --frames.")
    return list(dict.fromkeys(found))


def figure(value: float | None) -> str:
    """Three significant digits, with an exponent only for the extreme; a dash for no value."""
    if value is None or np.isnan(value):
        return "\u2013"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e9 else f"{rounded:.3g}"


def product(values: Any) -> str:
    return " \u00d7 ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)


def duration(seconds: float) -> str:
    return f"{figure(seconds / 60)} min" if seconds >= 120 else f"{figure(seconds)} s"


def tracer(metadata: dict[str, Any]) -> str | None:
    """The tracer's name as the scan records it, with its nuclide."""
    name, nuclide = (shortened(str(metadata.get(key) or "").strip()) for key in ("TracerName", "TracerRadionuclide"))
    name = name.upper() if name == "fdg" else name
    return f"{name} ({nuclide})" if name and nuclide else name or nuclide or None


def shortened(name: str, most: int = 100) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}\u2026"
