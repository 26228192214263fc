"""Segmenting a cohort with one protocol. docs/batch.md describes it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from petseg._base import runtime
from petseg.io.text.protocols import Protocol
from petseg.model.settings import SettingsError
from petseg.studies.batch import derivative, jobs, listing, local, numbering, remote, tables
from petseg.studies.batch.jobs import Job, JobReport


def batch(
    root: str | Path,
    output: str | Path,
    protocol: Protocol | str | Path | None = None,
    *,
    participants: str | Iterable[str] | None = None,
    mask: str | Path | None = None,
    anatomy: str | Path | None = None,
    reference_mask: str | Path | None = None,
    blood: str | Path | None = None,
    minutes: str | Sequence[float] | None = None,
    lesions: bool | None = None,
    lesion_threshold: str | None = None,
    report: bool = True,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    on_scan: Callable[[JobReport], None] | None = None,
    **options: Any,
) -> list[JobReport]:
    """Segment many scans into a BIDS derivative, with a table of organs, a table of curves and a page.

    A scan that fails stops no other and raises nothing: look at each outcome's `status`.

    Args:
        root: A BIDS dataset, a folder of scans, or a table with a column `scan`.
        output: The derivative's folder. What is done there already is skipped.
        protocol: How to segment: a TOML file or a Protocol. Default: that of `output`.
        participants: Segment only these, with or without "sub-".
        mask, anatomy, reference_mask, blood: Each scan's file, with {subject}, {session} or {scan} in its path.
        minutes: The window after the injection for the table of organs, like "40-60". Default: as last time in
            `output`, or else the last frame.
        lesions: Also find and measure each scan's lesions, in the same window. Default: as last time.
        lesion_threshold: The `threshold` of `petseg.lesions`. Default: as last time, or else "auto".
        report: Write each scan's own report.
        workers: The most scans at a time. Default: what the CPUs and the memory allow.
        threads: For all workers together, or on Dask for each scan. Default: every CPU allowed.
        scheduler: The address of a Dask scheduler whose workers see the same files.
        force: Segment again what is done, and replace another scan's result of the same name. Manual edits stay.
        on_scan: Hears each outcome as soon as it is known.
        options: Any field of `Settings`, or an option for reading such as `frames` or `series`.

    Example:
        >>> outcomes = petseg.batch("rats", "rats/derivatives/petseg", suv=True, fwhm="auto", model="patlak")
        >>> [outcome.name for outcome in outcomes if outcome.status == "failed"]
    """
    if workers is not None and (workers < 1 or scheduler):
        raise SettingsError("--workers counts local processes. Give 1 or more, and leave it out with --scheduler.")
    folder = Path(output).expanduser().absolute()
    guides = zip(listing.GUIDES, (mask, anatomy, reference_mask, blood), strict=True)
    patterns = {kind: str(text) for kind, text in guides if text}
    study = tables.Study.of(folder, minutes, lesions, lesion_threshold)
    asked = derivative.protocol_for(folder, protocol, options)
    entries = listing.find_scans(root, patterns, folder)
    files = {kind: path for entry in entries for kind, path in entry.guides.items()}
    whole = derivative.filled_in(asked, anatomy=files.get("anatomy"), reference_mask=files.get("reference_mask"))
    wanted = entries
    if participants is not None:
        wanted = listing.choose(entries, [participants] if isinstance(participants, str) else participants)

    with runtime.threads(threads), closing(remote.Cluster(scheduler) if scheduler else local.Machine(workers)) as pool:
        derivative.begin(folder, whole, entries, force=force)
        organs = numbering.register(folder, entries)
        segs = derivative.distinct_segs(folder, entries, str(whole.settings.method))
        every = {
            entry.name: Job(
                entry, folder, whole, organs.get(entry.name, {}), report, segs.get(entry.name), study.lesions
            )
            for entry in entries
        }
        outcomes: dict[str, JobReport] = {}

        def hear(outcome: JobReport) -> None:
            outcomes[outcome.name] = outcome
            if on_scan:
                on_scan(outcome)

        waiting = []
        for entry in wanted:
            planned = jobs.plan(every[entry.name], force=force)
            if isinstance(planned, Job):
                waiting.append(planned)
            else:
                hear(planned)
        with (
            runtime.stage(f"Segmenting {len(waiting)} of {len(wanted)} scans"),
            closing(pool.run(waiting, threads)) as run,
        ):
            for count, outcome in enumerate(run, 1):
                hear(outcome)
                runtime.advance(count / len(waiting))
        with runtime.stage("Gathering the cohort"):
            for name, error in tables.gather(folder, list(every.values()), study).items():
                if name in outcomes:
                    hear(every[name].failure(error))
    return [outcomes[entry.name] for entry in wanted]


__all__ = ["JobReport", "batch"]
