"""One scan's rows in the cohort's table of organs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from petseg._core import PetsegError
from petseg.api.result import Result
from petseg.kinetics.fits import Fits
from petseg.model.anatomy import PARTS
from petseg.model.curves import Curves
from petseg.prepare.frames import Window
from petseg.qc import cohort

NO_FIT = "No kinetic model could be fitted."


class OrganRow(NamedTuple):
    """An organ, a named part of one, or another named tissue.

    Attributes:
        organ: Its word or name.
        part_of: For a part, the organ.
        subject: Which animal it is in, where the scan has several.
        labels: Its regions.
        evidence: That of its regions.
        flags: Why its corrected curve or its fit should not be trusted.
        fit: The model's name and parameters, with their standard errors.
        note: Why it has no fit, or what limits the fit.
    """

    organ: str
    part_of: str | None
    subject: str | None
    labels: list[int]
    evidence: str | None
    flags: list[str]
    fit: dict[str, Any]
    note: str | None = None


def organ_rows(result: Result) -> list[OrganRow]:
    """Each whole organ, followed by its parts; then what the user, an anatomy or the classes have named."""
    labels = result.segmentation
    groups: dict[tuple[str | None, str, str], list[int]] = defaultdict(list)
    for label in labels.sizes:
        subject, organ, name = labels.row(label).get("subject"), labels.organ(label), labels.names.get(label, "")
        if organ:
            groups[subject, organ, ""].append(label)
            if name in PARTS:
                groups[subject, organ, name].append(label)
        elif tissue := cohort.organ_of(labels, label):
            groups[subject, tissue, ""].append(label)
    order = sorted(groups, key=lambda key: (min(groups[key[0], key[1], ""]), key[2]))
    return [_row(result, *key, groups[key]) for key in order]


def _row(result: Result, subject: str | None, organ: str, part: str, members: list[int]) -> OrganRow:
    labels = result.segmentation
    evidence = dict.fromkeys(filter(None, (labels.row(label)["evidence"] for label in members)))
    qualities = [result.correction.quality[label] for label in members] if result.correction else []
    flags = list(dict.fromkeys(str(quality.status) for quality in qualities if not quality.reliable))
    fits = result.fits.get(labels.settings.get("model", "")) or next(iter(result.fits.values()), None)
    fit, doubts = _fit_cells(fits, members, labels.sizes) if fits else ({}, [])
    if fits:
        notes = [each.note for each in fits.regions if each.label in members and each.note]
    else:
        notes = [warning.removeprefix(NO_FIT).strip() for warning in result.warnings if warning.startswith(NO_FIT)]
        doubts = ["no fit"] if notes else []
    whole, note = organ if part else None, " ".join(dict.fromkeys(notes)) or None
    return OrganRow(part or organ, whole, subject, members, "; ".join(evidence) or None, flags + doubts, fit, note)


def _fit_cells(fits: Fits, members: list[int], sizes: dict[int, int]) -> tuple[dict[str, Any], list[str]]:
    """The parameters of some regions together, and the flags that they raise.

    Patlak's parameters are linear in the curve, so a whole organ's are the means of its regions' by volume.
    """
    own = [fit for fit in fits.regions if fit.label in members]
    values: dict[str, float] = {}
    if len(own) < len(members) or not all(fit.model for fit in own):
        flags = ["no fit"]
    elif len(own) > 1 and (fits.model != "patlak" or len({fit.input for fit in own}) > 1):
        flags = ["fitted by region"]
    else:
        weights = [sizes[fit.label] for fit in own]
        values = {name: float(np.average([fit[name] for fit in own], weights=weights)) for name in own[0].values}
        flags = [f"{name} at a bound" for fit in own for name in fit.at_bound]
    errors = own[0].errors if values and len(own) == 1 else {}
    cells = {name: values.get(name) for name in fits.parameters}
    cells |= {f"{name}_se": errors.get(name) for name in fits.parameters}
    finite = {title: value if value is not None and np.isfinite(value) else None for title, value in cells.items()}
    return {"model": own[0].model if values else fits.model} | finite, flags


def cells(rows: list[OrganRow], member: cohort.Member, window: Window | None) -> Iterator[dict[str, Any]]:
    """The table's cells by title. A mean weighs the frames by their duration."""
    curves, problems = member.curves, []
    timing = curves.since_injection
    frames = range(len(curves.values))[-1:]
    if window:
        try:
            frames = window.frames(timing) if timing else range(0)
        except PetsegError:
            frames = range(0)
        problems = [] if frames else ["window not scanned"]
    span = (timing.start[frames[0]] / 60, timing.end[frames[-1]] / 60) if timing and frames else (None, None)
    for row in rows:
        measured = _mean(curves, row.labels, frames)
        gaps = ["gaps"] if frames and np.isnan(measured) else []
        yield {
            "subject": row.subject,
            "organ": row.organ,
            "part_of": row.part_of,
            "volume_ml": float(curves.select(row.labels).volumes_mm3.sum() / 1000),
            "start_min": span[0],
            "end_min": span[1],
            "activity": measured,
            "activity_pvc": _mean(member.corrected, row.labels, frames),
            "units": curves.units,
            **row.fit,
            "evidence": row.evidence,
            "quality": "; ".join(dict.fromkeys([*problems, *gaps, *row.flags])) or "ok",
            "note": row.note,
        }


def _mean(curves: Curves | None, labels: list[int], frames: range) -> float:
    """NaN where a region lacks its curve, or a frame its value."""
    if curves is None or not frames or not set(labels) <= set(curves.labels):
        return np.nan
    values = replace(curves, organs={"whole": tuple(labels)}).of_organs().values[frames, 0]
    return float(np.average(values, weights=curves.timing.duration[frames] if curves.timing else None))
