"""One scan of a batch: whether it is to be done, and doing it. The same code runs in every kind of worker."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from petseg._base import notes, runtime
from petseg._base.errors import on_command_line
from petseg._core import PetsegError
from petseg.api.arguments import load_blood_input
from petseg.api.info import memory_needed
from petseg.api.lesions import lesions
from petseg.api.model_settings import model_settings, without_model
from petseg.api.result import Result
from petseg.api.segment import quantify, segment
from petseg.io import outputs
from petseg.io.images.scans import load_scan
from petseg.io.text.protocols import Protocol
from petseg.model.scan import Scan
from petseg.model.settings import Settings, option
from petseg.prepare.suv import SUV_UNITS, in_suv
from petseg.store import derivatives
from petseg.store import folder as store
from petseg.store.manual_work import holds_manual_work
from petseg.studies import fingerprints
from petseg.studies.batch.listing import Entry
from petseg.studies.batch.numbering import Numbering, named_anatomy, renumbered
from petseg.studies.batch.organ_table import NO_FIT
from petseg.studies.batch.records import Record

Status = Literal["done", "skipped", "kept", "failed"]


@dataclass(frozen=True)
class JobReport:
    """What became of one scan.

    Attributes:
        name: Its BIDS entities.
        scan: Where it was read.
        labels: Its `_dseg.nii.gz`, for `petseg.load`.
        status: done; skipped, as it was done before; kept, as a new run would lose its manual edits or an earlier
            version's regions; or failed.
        messages: Its warnings, and last the reason if it failed. They may hold paths, so no file records them.
    """

    name: str
    scan: Path
    labels: Path
    status: Status
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """A scan with all that a worker needs for it.

    Attributes:
        organs: The cohort's numbers and colours for the labels of its anatomy.
        seg: The word after seg- in its files' names. Default: the method's name.
        lesions: The threshold and minutes with which to find its lesions too; None to skip them.
        segments: False where only the lesions are left to do.
        memory: Its predicted peak in bytes.
    """

    entry: Entry
    root: Path
    protocol: Protocol
    organs: dict[str, Numbering]
    report: bool
    seg: str | None = None
    lesions: dict[str, Any] | None = None
    segments: bool = True
    memory: int = 0

    @property
    def record(self) -> Record:
        prefix = derivatives.prefix(self.entry.name, self.seg or str(self.protocol.settings.method))
        return Record(self.root, self.root / self.entry.folder / prefix)

    @property
    def settings_digest(self) -> str:
        return fingerprints.digest(self.protocol.plain())

    @property
    def owns_its_name(self) -> bool:
        """False where the result under its name is another scan's."""
        return not _holds_another_scan(self, self.record.read().get("Input", {}))

    def open(self) -> Scan:
        """The scan as its files have it."""
        reading = self.protocol.overridden(**self.entry.reading).reading
        return load_scan(self.entry.scan, name=self.entry.name, **reading)

    def outcome(self, status: Status, *messages: str) -> JobReport:
        return JobReport(self.entry.name, self.entry.scan, self.record.labels, status, messages)

    def mark(self, status: str, **values: Any) -> None:
        self.record.update(Status=status, Protocol=self.settings_digest, Group=self.entry.group, **values)

    def failure(self, error: BaseException, *warned: str) -> JobReport:
        with suppress(OSError, PetsegError):
            if self.owns_its_name:
                self.mark("failed")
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
    record, known = job.record, job.record.read()
    before = known.get("Input", {})
    if not force and (problem := _conflict(job, before)):
        return job.outcome("failed", problem)
    scan = job.open()
    same = _same_input(job, scan, before)
    whole = store.is_whole(record.base, report=job.report)
    is_done = same and whole and not force
    if before and "Place" not in before and whole and not force:
        job.mark("outdated")
        return job.outcome("kept", "An earlier version of petseg made it, so it stays. --force segments it again.")
    if is_done or holds_manual_work(record.labels):
        job.mark("done" if same else "outdated")
        if job.lesions and (force or not record.has_lesions or known.get("Lesions") != _of_lesions(job, scan)):
            return replace(job, segments=False, memory=memory_needed(scan))
        if is_done:
            return job.outcome("skipped")
        changed = "It has manual edits, so it stays as it is although the input or the settings changed. "
        cure = "To segment it again, give them up with petseg edit --reset."
        return job.outcome("kept", *([] if same else [changed + cure]))
    # Files that no batch began are someone else's.
    outputs.check_free(record.base.parent, record.base.name, force=force or bool(known.get("Begun")))
    job.mark("pending", Begun=True)
    return replace(job, memory=memory_needed(scan))


def _conflict(job: Job, before: dict[str, Any]) -> str | None:
    """Why the result that is there must not be replaced without --force."""
    if not job.record.labels.exists():
        return None
    if _holds_another_scan(job, before):
        return (
            f"The output holds another scan's result as {job.entry.name}. Give this one a name or a session of its "
            "own in a table of scans, or replace that result with --force."
        )
    if lacking := sorted(set(before.get("Guides", ())) - job.entry.guides.keys()):
        return f"Its result was made with {option(lacking[0])}. Give that again, or do without it with --force."
    return None


def _holds_another_scan(job: Job, before: dict[str, Any]) -> bool:
    """A scan may be written anew in its place, or be moved. With another place and other content, it is another."""
    if not before or before.get("Place") == _place(job):
        return False
    try:
        now = _source(job)
    except (PetsegError, OSError):
        return True
    return now["Scan"] != before.get("Scan") and now["Content"] != before["Content"]


def _same_input(job: Job, scan: Scan, before: dict[str, Any]) -> bool:
    if before.get("Facts") != _facts(job, scan):
        return False
    if (before.get("Stamp"), before.get("Place")) == (fingerprints.stamp(chain(*_files(job))), _place(job)):
        return True
    # Copying gives files new times.
    if same := before.get("Content") == (now := _source(job))["Content"]:
        job.record.update(Input=before | now)
    return same


def _facts(job: Job, scan: Scan) -> str:
    """Of the settings, and of what sidecars and options add to the files."""
    entry, settings = job.entry, job.protocol.settings
    times = scan.timing and [scan.timing.start.tolist(), scan.timing.duration.tolist()]
    facts = [job.settings_digest, times, scan.units, entry.reading.get("series"), sorted(entry.guides), job.organs]
    return fingerprints.digest([*facts, scan.metadata, settings.suv and _of_suv(job, scan)])


def _of_suv(job: Job, scan: Scan) -> list[float | None]:
    return [job.entry.weight_kg, job.entry.dose_mbq, scan.subject.weight_kg]


def _of_lesions(job: Job, scan: Scan) -> str:
    scan_digest = job.record.read().get("Input", {}).get("Scan")
    return fingerprints.digest([job.lesions, _facts(job, scan), _of_suv(job, scan), scan_digest])


def _place(job: Job) -> str:
    return fingerprints.digest([str(job.entry.scan.resolve()), job.entry.reading.get("series")])


def _files(job: Job) -> tuple[list[Path], list[Path]]:
    """Those of the scan, and those of its guides."""
    guides = [file for _, path in sorted(job.entry.guides.items()) for file in fingerprints.files_of(path)]
    return fingerprints.files_of(job.entry.scan), guides


def _source(job: Job) -> dict[str, Any]:
    """Digests of where the input lies and of what it holds."""
    own, guides = _files(job)
    stamp, sums = fingerprints.stamp(own + guides), fingerprints.checksums(own + guides)
    return {
        "Place": _place(job),
        "Stamp": stamp,
        "Scan": fingerprints.digest([sums[: len(own)], job.entry.reading.get("series")]),
        "Content": fingerprints.digest(sums),
        "Guides": sorted(job.entry.guides),
    }


def run(job: Job, threads: int | None) -> JobReport:
    """Segment, save and record one scan. No error escapes."""
    heard: list[str] = []
    # A worker is another process, and its reasons are stored and printed, so they name the command's options.
    with on_command_line():
        try:
            with warnings.catch_warnings(action="ignore"), notes.recorded() as heard, runtime.threads(threads):
                warned = _segment(job).warnings if job.segments else ()
                if job.lesions:
                    _find_lesions(job, job.lesions)
        except Exception as error:
            return job.failure(error, *heard)
    return job.outcome("done", *notes.joined(heard, warned))


def _find_lesions(job: Job, options: dict[str, Any]) -> None:
    scan, entry = job.open(), job.entry
    facts = _of_lesions(job, scan)
    if holds_manual_work(job.record.lesion_labels):
        warnings.warn("Its lesions have manual edits, so they stay as they are.", stacklevel=1)
        return
    given: dict[str, Any] = {} if scan.units == SUV_UNITS else {"weight": entry.weight_kg, "dose": entry.dose_mbq}
    found = lesions(scan, report=job.report, **options, **given)
    found.save(job.record.base.parent, force=True)
    job.record.update(Lesions=facts)


def _segment(job: Job) -> Result:
    source = _source(job)  # first, so that a file that changes during the work counts as changed
    entry, opened, settings = job.entry, job.open(), job.protocol.settings
    scan = in_suv(opened, weight_kg=entry.weight_kg, dose_mbq=entry.dose_mbq) if settings.suv else opened
    result = _with_fit(_measured(job, scan), settings, entry.guides.get("blood"))
    job.record.update(Input=source)
    result.save(job.record.base.parent, force=True)
    job.record.summarise(result, edited=False)
    job.mark("done", Input=source | {"Facts": _facts(job, opened)})
    return result


def _measured(job: Job, scan: Scan) -> Result:
    """The regions with their curves, corrected but not fitted."""
    unfitted = without_model(job.protocol.settings)
    guides: dict[str, Any] = {kind: path for kind, path in job.entry.guides.items() if kind != "blood"}
    if "anatomy" not in guides:
        return replace(segment(scan, unfitted, report=job.report, **guides), seg=job.seg)
    with notes.recorded() as heard:
        guides["anatomy"] = named_anatomy(guides["anatomy"], scan.grid)
    # The numbering comes before the correction, which speaks of the names.
    found = segment(scan, replace(unfitted, fwhm=None, pvc=None, inner_percent=None), report=job.report, **guides)
    found = replace(found, seg=job.seg, warnings=notes.joined(heard, found.warnings))
    return quantify(renumbered(found, job.organs), unfitted)


def _with_fit(result: Result, settings: Settings, blood_file: Path | None) -> Result:
    """A scan that shows no usable blood keeps its organs and their uptake, and says why it has no fit."""
    if settings.model is None:
        return result
    labels = replace(result.segmentation, settings=result.segmentation.settings | model_settings(settings))
    result, blood = replace(result, segmentation=labels), load_blood_input(settings, blood_file, None, None, None)
    try:
        return quantify(result, settings, blood, result.correction_options)
    except PetsegError as error:
        if blood_file:
            raise
        return replace(result, warnings=(*result.warnings, f"{NO_FIT} {error}"))
