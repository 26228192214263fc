"""The options that commands share."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from petseg._base import runtime

Output = Annotated[Path, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Common options", negative=())
@dataclass(frozen=True, kw_only=True)
class Common:
    """How a command runs.

    Attributes:
        threads: Threads to use; results do not depend on it. Default: every CPU allowed.
        force: Overwrite earlier results.
        quiet: Show no progress.
    """

    threads: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None
    force: bool = False
    quiet: bool = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Apply the options to the work inside a `with` block."""
        with runtime.threads(self.threads), _progress(self.quiet) as listener, runtime.progress(listener):
            yield

    def tell(self, message: str) -> None:
        """Say what was done, unless asked to be quiet."""
        if not self.quiet:
            print(message, file=sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table on a terminal, and tab-separated values otherwise."""
    from petseg.io.text.tables import print_tsv

    if not sys.stdout.isatty():
        print_tsv(sys.stdout, header, rows)
        return
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    # Wider than any terminal, so that no value is cut off.
    Console(markup=False, highlight=False, emoji=False, width=100_000).print(table)


@contextmanager
def _progress(quiet: bool) -> Iterator[runtime.Listener | None]:
    """A bar on a terminal, and a line per stage in a log."""
    if quiet:
        yield None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True, markup=False, highlight=False), transient=True) as bar:
            task = bar.add_task("")
            yield lambda stage, done: bar.update(task, description=stage, total=1, completed=done or 0)
    else:
        yield lambda stage, done: print(stage, file=sys.stderr) if done is None else None
