"""One scan of a batch: whether it is to be done, and doing it. The same code runs in every kind of worker."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from petseg import pvc
from petseg._base import runtime
from petseg._core import PetsegError
from petseg.api.info import memory_needed
from petseg.api.segment import segment
from petseg.io import outputs
from petseg.io.images.scans import load_scan
from petseg.io.text.protocols import Protocol
from petseg.model.scan import Scan
from petseg.store import derivatives
from petseg.store.manual_work import holds_manual_work
from petseg.studies import fingerprints
from petseg.studies.batch import records
from petseg.studies.batch.listing import Entry
from petseg.studies.batch.organs import Organ, renumbered

Status = Literal["done", "skipped", "kept", "failed"]


@dataclass(frozen=True)
class JobReport:
    """What became of one scan.

    Attributes:
        name: Its BIDS entities.
        scan: Where it was read.
        labels: Its `_dseg.nii.gz`, for `petseg.load`.
        status: done; skipped, as it was done before; kept, as it has manual edits that a new run would lose; or failed.
        messages: Its warnings, and last the reason if it failed. They may hold paths, so no file records them.
    """

    name: str
    scan: Path
    labels: Path
    status: Status
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """A scan with all that a worker needs for it. `memory` is its predicted peak in bytes."""

    entry: Entry
    root: Path
    protocol: Protocol
    organs: dict[str, Organ]
    report: bool
    memory: int = 0

    @property
    def base(self) -> Path:
        return self.root / self.entry.folder / derivatives.prefix(self.entry.name, str(self.protocol.settings.method))

    @property
    def labels(self) -> Path:
        return derivatives.file(self.base, "dseg.nii.gz")

    @property
    def record(self) -> records.Record:
        return records.Record(self.root, self.base)

    @property
    def settings_digest(self) -> str:
        return fingerprints.digest(self.protocol.plain())

    def open(self) -> Scan:
        return load_scan(
            self.entry.scan, name=self.entry.name, **self.protocol.overridden(**self.entry.reading).reading
        )

    def outcome(self, status: Status, *messages: str) -> JobReport:
        return JobReport(self.entry.name, self.entry.scan, self.labels, status, messages)

    def failure(self, error: BaseException, *warned: str) -> JobReport:
        with suppress(OSError, PetsegError):
            self.record.update(Status="failed", Protocol=self.settings_digest)
        expected = isinstance(error, PetsegError | OSError)
        return self.outcome("failed", *warned, str(error) if expected else f"{type(error).__name__}: {error}")


def plan(job: Job, *, force: bool) -> Job | JobReport:
    """The job with its memory if it is to be run, and otherwise what stands in its way."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the worker reports them
            return _plan(job, force)
    except Exception as error:
        return job.failure(error)


def _plan(job: Job, force: bool) -> Job | JobReport:
    scan, known = job.open(), job.record.read()
    needed = ["dseg.nii.gz", "dseg.tsv", "dseg.json", "tacs.tsv", "tacs.json", *["report.html"] * job.report]
    whole = all(derivatives.file(job.base, ending).is_file() for ending in needed)
    same = _same_input(job, scan, known.get("Input", {}))
    if same and whole and not force:
        job.record.update(Status="done", Protocol=job.settings_digest)
        return job.outcome("skipped")
    if holds_manual_work(job.labels):
        job.record.update(Status="done" if same else "outdated", Protocol=job.settings_digest)
        changed = "It has manual edits, so it stays as it is although the input or the settings changed. "
        cure = "To segment it again, give them up with petseg edit --reset."
        return job.outcome("kept", *([] if same else [changed + cure]))
    # Files that no batch began are someone else's.
    outputs.check_free(job.base.parent, job.base.name, force=force or bool(known.get("Begun")))
    job.record.update(Begun=True, Status="pending", Protocol=job.settings_digest)
    return replace(job, memory=memory_needed(scan))


def _same_input(job: Job, scan: Scan, before: dict[str, Any]) -> bool:
    if before.get("Facts") != _facts(job, scan):
        return False
    files = _files(job)
    if before.get("Stamp") == (stamp := fingerprints.stamp(files)):
        return True
    # Copying gives files new times.
    if same := before.get("Content") == fingerprints.content(files):
        job.record.update(Input=before | {"Stamp": stamp})
    return same


def _facts(job: Job, scan: Scan) -> str:
    """Of the settings, and of what sidecars and options add to the files."""
    times = scan.timing and [scan.timing.start.tolist(), scan.timing.duration.tolist()]
    guides = sorted(job.entry.guides)
    return fingerprints.digest(
        [job.settings_digest, times, scan.units, job.entry.reading.get("series"), guides, job.organs]
    )


def _files(job: Job) -> list[Path]:
    guides = (path for _, path in sorted(job.entry.guides.items()))
    return [file for path in (job.entry.scan, *guides) for file in fingerprints.files_of(path)]


def run(job: Job, threads: int | None) -> JobReport:
    """Segment, save and record one scan. No error escapes."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            with runtime.threads(threads):
                found = _run(job)
        except Exception as error:
            return job.failure(error, *(str(warning.message) for warning in caught or ()))
    return job.outcome("done", *dict.fromkeys([*(str(warning.message) for warning in caught or ()), *found]))


def _run(job: Job) -> tuple[str, ...]:
    # Taken first, so that a file that changes during the work counts as changed.
    files = _files(job)
    source = {"Stamp": fingerprints.stamp(files), "Content": fingerprints.content(files)}
    scan, settings = job.open(), job.protocol.settings
    # The correction comes after the numbering, so that it speaks of the final names.
    correction = pvc.Options.from_settings(settings)
    guides: dict[str, Any] = job.entry.guides
    result = segment(scan, replace(settings, fwhm=None, pvc=None, inner_percent=None), report=job.report, **guides)
    if "anatomy" in guides:
        result = renumbered(result, job.organs)
    result = result.corrected(correction)
    job.record.update(Input={})
    result.save(job.base.parent, force=True)
    job.record.summarise(result, edited=False)
    job.record.update(Input=source | {"Facts": _facts(job, scan)}, Status="done", Protocol=job.settings_digest)
    return result.overview.warnings if result.overview else ()
