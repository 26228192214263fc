"""`_edits.json`: the list of edits, one a line, for people to read, change and replay."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.io.text.sidecar import read_json
from petseg.model.edits import Edit, History
from petseg.model.grid import Grid
from petseg.model.runs import Runs
from petseg.store import derivatives
from petseg.store.archives import Archive, read_archive

FORMAT_VERSION = 1
ENDING = "edits.json"
HISTORY = "history.npz"


def plain(edit: Edit) -> dict[str, Any]:
    """An edit as JSON values. A drawing goes by its digest, under which the history file holds it."""
    return {"edit": edit.kind} | {key: getattr(value, "digest", value) for key, value in edit.arguments.items()}


def parse(rows: Any, drawing: Callable[[str], Runs], source: str) -> tuple[Edit, ...]:
    if not isinstance(rows, Sequence) or not all(isinstance(row, dict) and "edit" in row for row in rows):
        raise PetsegError(f'{source} needs "Edits": a list like [{{"edit": "cut", "segments": 40}}]. Correct it.')
    edits = []
    for position, row in enumerate(rows, 1):
        try:
            arguments = {key: drawing(str(value)) if key == "drawing" else value for key, value in row.items()}
            edits.append(Edit(str(arguments.pop("edit")), **arguments))
        except PetsegError as error:
            raise PetsegError(f"Edit {position} in {source}: {error}") from None
    return tuple(edits)


def write_edits(path: Path, history: History) -> None:
    rows = ",\n".join(f"    {json.dumps(plain(edit), ensure_ascii=False)}" for edit in history.edits)
    head = f'  "FormatVersion": {FORMAT_VERSION},\n  "Start": "{history.origin.runs.digest}",'
    path.write_text(f'{{\n{head}\n  "Edits": [\n{rows}\n  ]\n}}\n', "utf-8", newline="\n")


def read_edits(source: str | os.PathLike[str], grid: Grid) -> tuple[tuple[Edit, ...], str | None]:
    """The edits in a file or a folder of results, for labels on `grid`, and the digest of those they were made on."""
    path = existing(source)
    path = existing(derivatives.file(derivatives.find(path), ENDING)) if path.is_dir() else path
    content = read_json(path)
    if (version := content.get("FormatVersion")) != FORMAT_VERSION:
        raise PetsegError(
            f'{path.name} has "FormatVersion" {version}, and this petseg reads edit lists of version {FORMAT_VERSION}. '
            f"Give a file like *_{ENDING}, or upgrade petseg."
        )
    opened: list[Archive] = []

    def drawing(digest: str) -> Runs:
        beside = path.with_name(path.name.removesuffix(ENDING) + HISTORY)
        if not beside.is_file():
            raise PetsegError(f"its drawing is in the _{HISTORY} that was written with it. Keep the two together.")
        opened[:] = opened or [read_archive(beside)]
        if not opened[0].grid.matches(grid):
            raise PetsegError("its drawing was made on another grid. Delete that line, and give the image again.")
        return opened[0].runs(digest)

    return parse(content.get("Edits"), drawing, path.name), content.get("Start")
