"""The tables and the page of a whole cohort, gathered from the results that are in its folder."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.paths import natural_order
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import read_table, write_tsv
from petseg.model.scan import Scan
from petseg.prepare.frames import Window
from petseg.prepare.suv import SUV_UNITS
from petseg.qc.cohort import Member
from petseg.spots.thresholds import Threshold
from petseg.store import derivatives, user_columns
from petseg.studies.batch import organ_table
from petseg.studies.batch.jobs import Job
from petseg.studies.batch.listing import Entry
from petseg.studies.batch.records import Record, Summary

FILES = CURVES, ORGANS, LEGEND, LESIONS, STATUS, PAGE = (
    "curves.tsv", "organs.tsv", "organs.json", "lesions.tsv", "status.tsv", "cohort.html",
)  # fmt: skip

_KEYS = ("participant_id", "session_id", "scan")
_SUV_TITLES = {"activity": "suv", "activity_pvc": "suv_pvc"}
_CURVE_COLUMNS = (
    *("index", "name", "organ", "volume-mm3"),
    *("frame", "frame_start", "frame_end", "activity", "activity_pvc", "units", "group"),
)


class Study(NamedTuple):
    """What a cohort's tables are asked to hold. It is kept in `organs.json` for the next run.

    Attributes:
        minutes: The window for the organs and the lesions.
        threshold: That for the lesions; None where they are not looked for.
    """

    minutes: str | None
    threshold: str | None

    @classmethod
    def of(cls, root: Path, minutes: str | Sequence[float] | None, lesions: bool | None, threshold: str | None) -> Self:
        """What is not given is as it was last time in `root`."""
        earlier = _legend(root)
        minutes, threshold = minutes or earlier.get("Minutes"), threshold or earlier.get("LesionThreshold")
        threshold = None if lesions is False else threshold or ("auto" if lesions else None)
        return cls(str(Window.parse(minutes)) if minutes else None, threshold and str(Threshold.parse(threshold)))

    @property
    def lesions(self) -> dict[str, Any] | None:
        """The keywords for `petseg.lesions`."""
        return self._asdict() if self.threshold else None


class _Scan(NamedTuple):
    """`open` is None for a scan that an earlier batch listed, and this one does not."""

    record: Record
    group: str | None
    open: Callable[[], Scan] | None

    @property
    def keys(self) -> dict[str, str | None]:
        entry = Entry(self.record.name, Path())
        return dict(zip(_KEYS, (entry.subject, entry.session, entry.name), strict=True))


def gather(root: Path, jobs: Sequence[Job], study: Study) -> dict[str, Exception]:
    """Write the tables and the page from what is done so far. Returns the results that could not be read.

    Jobs of an array take turns here, each after its own scan is recorded, so the last files lack no scan.
    """
    with outputs.locked(root):
        protocol, scans = jobs[0].settings_digest, _scans(root, jobs)
        statuses = {name: _status(scan, protocol) for name, scan in scans.items()}
        summaries, unreadable = {}, dict[str, Exception]()
        for name in (name for name in scans if statuses[name] in ("done", "outdated")):
            try:
                with warnings.catch_warnings(action="ignore"):
                    summaries[name] = scans[name].record.summary(scans[name].open)
                statuses[name] = "edited" if summaries[name].edited and statuses[name] == "done" else statuses[name]
            except (PetsegError, OSError) as error:
                statuses[name], unreadable[name] = "failed", error
        stale = [root / LESIONS] if _legend(root).get("LesionThreshold") and not study.threshold else []
        with outputs.staged(root, force=True, removing=[file for file in stale if file.exists()]) as scratch:
            _write_curves(scratch, scans, summaries)
            _write_organs(scratch, scans, summaries, statuses, study)
            _write_lesions(scratch, [scans[name] for name in summaries if study.threshold])
            rows = ([*scan.keys.values(), statuses[name]] for name, scan in scans.items())
            write_tsv(scratch / STATUS, [*_KEYS, "status"], rows)
            _write_page(scratch, scans, summaries, statuses, str(jobs[0].protocol.settings.method))
            _keep_users_columns(root, scratch)
    return unreadable


def _scans(root: Path, jobs: Sequence[Job]) -> dict[str, _Scan]:
    """This batch's scans and those of earlier ones, by name. Of several results, that of the present protocol."""
    records = sorted(Record.every(root), key=lambda record: record.read().get("Protocol") == jobs[0].settings_digest)
    scans = {record.name: _Scan(record, record.read().get("Group"), None) for record in records}
    scans |= {job.entry.name: _Scan(job.record, job.entry.group, job.open) for job in jobs if job.owns_its_name}
    return dict(sorted(scans.items(), key=lambda item: natural_order(Path(item[0]))))


def _status(scan: _Scan, protocol: str) -> str:
    known = scan.record.read()
    status = known.get("Status", "pending")
    if known.get("Protocol") == protocol:
        return status
    return "outdated" if scan.open is None and status in ("done", "outdated") else "pending"


def _legend(root: Path) -> dict[str, Any]:
    return read_json(root / LEGEND) if derivatives.is_signed(root / LEGEND) else {}


def _write_curves(folder: Path, scans: dict[str, _Scan], summaries: dict[str, Summary]) -> None:
    rows = (row for name, summary in summaries.items() for row in _curve_rows(scans[name], summary.member))
    write_tsv(folder / CURVES, [*_KEYS, *_CURVE_COLUMNS], rows)


def _curve_rows(scan: _Scan, member: Member) -> Iterator[tuple[Any, ...]]:
    curves, keys, unknown = member.curves, scan.keys.values(), np.full(len(member.curves.values), np.nan)
    times = (curves.timing.start, curves.timing.end) if curves.timing else (unknown, unknown)
    corrected = dict(zip(member.corrected.labels, member.corrected.values.T, strict=True)) if member.corrected else {}
    regions = zip(curves.labels, curves.names, member.organs, curves.volumes_mm3.tolist(), strict=True)
    for region, values in zip(regions, curves.values.T, strict=True):
        frames = np.column_stack([*times, values, corrected.get(region[0], unknown)]).tolist()
        for number, frame in enumerate(frames, 1):
            yield (*keys, *region, number, *frame, curves.units, scan.group)


def _write_organs(
    folder: Path,
    scans: dict[str, _Scan],
    summaries: dict[str, Summary],
    statuses: dict[str, str],
    study: Study,
) -> None:
    window, rows = Window.parse(study.minutes) if study.minutes else None, []
    for name, (member, organs, _) in summaries.items():
        first = scans[name].keys | {"group": scans[name].group}
        last = {"status": statuses[name], "warnings": len(member.warnings)}
        rows += [first | cells | last for cells in organ_table.cells(organs, member, window)]
    in_suv = bool(rows) and all(row["units"] == SUV_UNITS for row in rows)
    titles = _write_rows(folder / ORGANS, rows, [*_KEYS, "group", "organ"], _SUV_TITLES if in_suv else {})
    legend = derivatives.provenance({}, SUV_UNITS if in_suv else None) | {"Minutes": study.minutes}
    write_json(folder / LEGEND, legend | {"LesionThreshold": study.threshold, "Columns": titles})


def _write_lesions(folder: Path, scans: Sequence[_Scan]) -> None:
    if measured := [scan for scan in scans if scan.record.has_lesions]:
        rows = []
        for scan in measured:
            table = read_table(scan.record.lesion_table, ("index", "name"))
            rows += [
                scan.keys | {"group": scan.group} | dict(zip(table.header, row, strict=True)) for row in table.rows
            ]
        _write_rows(folder / LESIONS, rows, [*_KEYS, "group", "index", "name"], {})


def _write_rows(path: Path, rows: list[dict[str, Any]], least: list[str], renamed: dict[str, str]) -> list[str]:
    """Write a table with every title that a row has, in the order of the fullest row. Returns the titles."""
    titles = list(dict.fromkeys(title for row in sorted(rows, key=len, reverse=True) for title in row)) or least
    header = [renamed.get(title, title) for title in titles]
    write_tsv(path, header, ([row.get(title) for title in titles] for row in rows))
    return header


def _write_page(
    folder: Path, scans: dict[str, _Scan], summaries: dict[str, Summary], statuses: dict[str, str], method: str
) -> None:
    from petseg.report import cohort

    pages = {name: derivatives.file(scans[name].record.base, "report.html") for name in summaries}
    links = {name: page.relative_to(folder.parent).as_posix() for name, page in pages.items() if page.exists()}
    members = [replace(summary.member, group=scans[name].group) for name, summary in summaries.items()]
    (folder / PAGE).write_text(cohort.html(statuses, members, links, method), "utf-8", newline="\n")


def _keep_users_columns(root: Path, scratch: Path) -> None:
    ours = _legend(root).get("Columns", ())
    keys = {
        STATUS: ["scan"],
        CURVES: ["scan", "index", "frame"],
        ORGANS: ["scan", "subject", "organ"],
        LESIONS: ["scan", "index"],
    }
    for name, key in keys.items():
        if (root / name).exists() and (scratch / name).exists():
            user_columns.carry_over(root / name, scratch / name, key, ours if name == ORGANS else ())
