"""The files of a comparison: the table of its scans, the runs that it has finished, and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import write_tsv
from petseg.metrics import Score
from petseg.qc.comparison import Cell, Row
from petseg.store.derivatives import FORMAT_VERSION
from petseg.studies.scan_tables import read_scan_table

PREFIX = "compare"


def read_cases(path: Path) -> list[dict[str, Any]]:
    """The columns scan, truth and, if there, mask, group and frames. Paths start from the table's folder."""
    return read_scan_table(path, ["scan", "truth"], ["mask"], ["group"])


class Journal:
    """The finished runs in an output folder, one file each, by a digest of all that decides their result."""

    def __init__(self, output: Path, *, force: bool) -> None:
        self._folder, self._force = output / f"{PREFIX}_cells", force
        # Tables beside a journal can be made again from it, so replacing them loses nothing.
        outputs.check_free(output, PREFIX, force=force or self._folder.is_dir())
        self._folder.mkdir(parents=True, exist_ok=True)

    def read(self, digest: str) -> Cell | None:
        """None if the run is to be done: it is new, or its file is damaged."""
        try:
            content = {} if self._force else read_json(self._folder / f"{digest}.json")
            scores = tuple(Score(**score | {"segments": tuple(score["segments"])}) for score in content["Scores"])
            return Cell(scores, content["Found"], content["Seconds"])
        except (PetsegError, KeyError, TypeError):
            return None

    def write(self, digest: str, cell: Cell) -> None:
        content = {"Found": cell.found, "Seconds": cell.seconds, "Scores": list(map(asdict, cell.scores))}
        with outputs.staged(self._folder, force=True) as scratch:
            write_json(scratch / f"{digest}.json", {"FormatVersion": FORMAT_VERSION} | content)


def write(output: Path, tables: Mapping[str, Sequence[Row]], figures: Mapping[str, Any], about: dict[str, Any]) -> None:
    """Write the tables that have rows and the figures, in place of those of an earlier grid."""
    earlier = [*output.glob(f"{PREFIX}_heatmap-*.png"), output / f"{PREFIX}_curves.png"]
    earlier += (output / f"{PREFIX}_{name}.tsv" for name in tables)
    stale: list[Path] = []
    with outputs.staged(output, force=True, removing=stale) as scratch:
        write_json(scratch / f"{PREFIX}.json", about)
        for name, rows in tables.items():
            if rows:
                write_tsv(scratch / f"{PREFIX}_{name}.tsv", list(rows[0]), (row.values() for row in rows))
        for name, figure in figures.items():
            figure.savefig(scratch / f"{PREFIX}_{name}.png")
        stale += [file for file in earlier if file.exists() and not (scratch / file.name).exists()]
