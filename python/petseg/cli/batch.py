import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from petseg.cli.common import Common, Output
from petseg.cli.settings import SettingsOptions
from petseg.io.reading import Reading

if TYPE_CHECKING:
    from petseg.studies.batch import JobReport

_AS_FOUND = Reading()


def run(
    root: Path,
    /,
    *,
    output: Output,
    protocol: Path | None = None,
    participant_label: Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())] = None,
    mask: str | None = None,
    anatomy: str | None = None,
    reference_mask: str | None = None,
    blood: str | None = None,
    frames: str | None = None,
    minutes: str | None = None,
    lesions: Annotated[bool | None, Parameter(show_default=False)] = None,
    lesion_threshold: str | None = None,
    report: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    reading: Annotated[Reading, Parameter(name="*", group="Scan options", negative=())] = _AS_FOUND,
    settings: SettingsOptions = SettingsOptions(),
    common: Common = Common(),
) -> int:
    """Segment a cohort into a BIDS derivative, with a table of organs, a table of curves and a page.

    What is done is skipped, and manual edits are kept. A scan that fails stops no other, and makes the exit status 1.

    Args:
        root: A BIDS dataset, a folder of scans, or a table with a column scan.
        output: The folder for the derivative.
        protocol: A TOML file of settings, as petseg segment --save-protocol writes it. Options override it.
            Default: the one that the output was made with.
        participant_label: Segment only these participants, with or without sub-.
        mask: Each scan's mask, with {subject}, {session} or {scan} in the path.
        anatomy: Each scan's labels from CT or MR, given like the mask. Organs keep their number across the cohort.
        reference_mask: For --method supervised, given like the mask.
        blood: Each scan's blood file for --model, given like the mask. Default: the input function in the image.
        frames: Frame times for all scans, like 30x10,15x60 (count x seconds). Default: those found with each.
        minutes: The window after the injection for the table of organs, like 40-60. Default: as last time, or else
            the last frame.
        lesions: Also find and measure each scan's lesions, in the same window. Default: as last time.
        lesion_threshold: The --threshold of petseg lesions. Default: as last time, or else auto.
        report: Write each scan's own report.
        workers: The most scans at a time. Default: what the CPUs and the memory allow.
        scheduler: Run on the Dask scheduler at this address, like tcp://node1:8786.
    """
    from petseg.studies.batch import batch

    def tell(outcome: "JobReport") -> None:
        common.tell(f"{outcome.name}: {outcome.status} ({outcome.scan})")
        for message in outcome.messages:
            print(
                f"petseg: {'' if outcome.status == 'failed' else 'warning: '}{outcome.name}: {message}", file=sys.stderr
            )

    with common.running():
        outcomes = batch(
            root,
            output,
            protocol,
            frames=frames,
            participants=participant_label,
            mask=mask,
            anatomy=anatomy,
            reference_mask=reference_mask,
            blood=blood,
            minutes=minutes,
            lesions=lesions,
            lesion_threshold=lesion_threshold,
            report=report,
            workers=workers,
            threads=common.threads,
            scheduler=scheduler,
            force=common.force,
            on_scan=tell,
            **reading.given(),
            **settings.given(),
        )
    counts = Counter(outcome.status for outcome in outcomes)
    common.tell(f"{', '.join(f'{count} {status}' for status, count in counts.items())}: {output / 'cohort.html'}")
    return int("failed" in counts)
