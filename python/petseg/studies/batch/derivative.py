"""The files of a batch that belong to the whole cohort."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError, __version__
from petseg.api.segment import resolve
from petseg.io import outputs
from petseg.io.text.protocols import Protocol
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import write_tsv
from petseg.qc.cohort import Member
from petseg.store import derivatives
from petseg.studies.batch.jobs import Job
from petseg.studies.batch.organs import TABLE

_DESCRIPTION, _PROTOCOL = "dataset_description.json", "code/protocol.toml"
_CURVES, _SCANS, _PAGE = "curves.tsv", "status.tsv", "cohort.html"
_COLUMNS = [
    *("participant_id", "session_id", "scan", "index", "name", "organ", "volume-mm3"),
    *("frame", "frame_start", "frame_end", "activity", "activity_pvc", "units"),
]
# What BIDS has no rule for yet.
_IGNORED = [_CURVES, _SCANS, "*.html", "*.npz", "*_tacs.*", "*_morph.tsv", "*_quality.tsv", "*_edits.*"]


def begin(root: Path, protocol: Protocol, *, force: bool) -> None:
    """Make `root` a derivative of petseg's, unless it is something else."""
    file = root / _PROTOCOL
    changed = not file.exists() or _differs(file, protocol)
    if (root / _DESCRIPTION).exists():
        if "petseg" not in str(read_json(root / _DESCRIPTION).get("GeneratedBy")):
            raise PetsegError(f"{root} holds another dataset. Choose a folder of its own, like derivatives/petseg.")
    else:
        for path in (root / name for name in (_CURVES, _SCANS, _PAGE, TABLE, *[_PROTOCOL] * changed)):
            # Another job of an array may have begun the derivative meanwhile.
            outputs.check_free(
                path.parent, path.stem, force=force or not path.exists() or (root / _DESCRIPTION).exists()
            )
        with outputs.staged(root, force=True) as scratch:
            made = {"Name": "petseg", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
            write_json(scratch / _DESCRIPTION, made | {"GeneratedBy": [{"Name": "petseg", "Version": __version__}]})
            if not (root / ".bidsignore").exists():
                (scratch / ".bidsignore").write_text("\n".join(_IGNORED) + "\n", "utf-8", newline="\n")
    if changed:  # the user's comments stay for as long as the settings do
        protocol.save(file, force=True)


def filled_in(asked: Protocol, **guides: Any) -> Protocol:
    """With its files read and its defaults written out, so that it tells a change in either from a rerun."""
    return Protocol().overridden(**asked.overridden(**resolve(asked.settings, **guides)[1].given()).plain())


def _differs(file: Path, protocol: Protocol) -> bool:
    try:
        return filled_in(Protocol.load(file)).plain() != protocol.plain()
    except PetsegError:
        return True


def gather(root: Path, jobs: Sequence[Job]) -> dict[str, Exception]:
    """Write the tables and the page from what is done so far. Returns the results that could not be read.

    Jobs of an array may end together. Each looks again after writing, so the last files lack no scan.
    """
    protocol, written = jobs[0].settings_digest, None
    while (statuses := {job.entry.name: _status(job, protocol) for job in jobs}) != written:
        written, unreadable = statuses, _write(root, jobs, dict(statuses))
    return unreadable


def _status(job: Job, protocol: str) -> str:
    known = job.record.read()
    return known.get("Status", "pending") if known.get("Protocol") == protocol else "pending"


def _write(root: Path, jobs: Sequence[Job], statuses: dict[str, str]) -> dict[str, Exception]:
    from petseg.report import cohort

    members, links, unreadable = {}, {}, dict[str, Exception]()
    for job in jobs:
        name, page = job.entry.name, derivatives.file(job.base, "report.html")
        if statuses[name] not in ("done", "outdated"):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                members[name], edited = job.record.member(job.open)
        except (PetsegError, OSError) as error:
            statuses[name], unreadable[name] = "failed", error
            continue
        statuses[name] = "edited" if edited and statuses[name] == "done" else statuses[name]
        if page.exists():
            links[name] = page.relative_to(root).as_posix()
    keys = {job.entry.name: (job.entry.subject, job.entry.session, job.entry.name) for job in jobs}
    with outputs.staged(root, force=True) as scratch:
        write_tsv(scratch / _CURVES, _COLUMNS, (row for name, m in members.items() for row in _rows(keys[name], m)))
        write_tsv(scratch / _SCANS, [*_COLUMNS[:3], "status"], ((*keys[name], statuses[name]) for name in keys))
        html = cohort.html(statuses, list(members.values()), links, str(jobs[0].protocol.settings.method))
        (scratch / _PAGE).write_text(html, "utf-8", newline="\n")
    return unreadable


def _rows(keys: tuple[str | None, ...], member: Member) -> Iterator[tuple[Any, ...]]:
    curves, unknown = member.curves, np.full(len(member.curves.values), np.nan)
    times = (curves.timing.start, curves.timing.end) if curves.timing else (unknown, unknown)
    corrected = dict(zip(member.corrected.labels, member.corrected.values.T, strict=True)) if member.corrected else {}
    regions = zip(curves.labels, curves.names, member.organs, curves.volumes_mm3.tolist(), strict=True)
    for region, values in zip(regions, curves.values.T, strict=True):
        frames = np.column_stack([*times, values, corrected.get(region[0], unknown)]).tolist()
        for number, frame in enumerate(frames, 1):
            yield (*keys, *region, number, *frame, curves.units)
