"""`_history.npz`: a result as petseg wrote it and as it was before its edits.

With it, changes from other tools are noticed, edits are undone, and curves are pooled without the scan.
"""

from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petseg.api.measuring import Measured
from petseg.model.curves import Curves, Sums
from petseg.model.edits import History, State
from petseg.model.label_map import history_of, state_of
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing
from petseg.store import derivatives, edit_lists
from petseg.store.archives import Archive, narrow, read_archive, write_archive


class Saved(NamedTuple):
    """`measured` is None where it is the hierarchy's parcels. `intact` is whether the label files are as written."""

    segmentation: Segmentation
    curves: Curves
    measured: Measured | None
    intact: bool = True


def write_history(base: Path, saved: Saved) -> None:
    """Write `_history.npz` and, if there are edits, `_edits.json`, after the label files."""
    segmentation, curves, measured, _ = saved
    origin, edits, *_ = history_of(segmentation)
    record = {
        "origin": _plain(origin),
        "last": _plain(state_of(segmentation)),
        "edits": [edit_lists.plain(edit) for edit in edits],
        "units": curves.units,
        "files": _checksums(base),
    }
    arrays: dict[str, Any] = {"curves": curves.values}
    images = [origin.runs, segmentation.runs, *(e.arguments["drawing"] for e in edits if "drawing" in e.arguments)]
    if curves.timing:
        arrays["timing"] = [curves.timing.start, curves.timing.duration]
    if measured:
        totals = measured.totals
        record["pieces"] = measured.runs.digest
        arrays |= {"sums": totals.sums, "missing": narrow(totals.sizes - totals.counts.astype(np.int64))}
        images.append(measured.runs)
    write_archive(derivatives.file(base, edit_lists.HISTORY), segmentation.grid, record, arrays, images)
    if edits:
        edit_lists.write_edits(derivatives.file(base, edit_lists.ENDING), history_of(segmentation))


def read_history(base: Path) -> Saved | None:
    """What petseg last wrote, without its settings and hierarchy; None where the file is gone."""
    if not (path := derivatives.file(base, edit_lists.HISTORY)).exists():
        return None
    archive = read_archive(path)
    record, arrays = archive.record, archive.arrays
    history = History(_state(archive, "origin"), edit_lists.parse(record["edits"], archive.runs, path.name))
    segmentation = Segmentation(grid=archive.grid, history=history, **_state(archive, "last")._asdict())
    labels = tuple(segmentation.sizes)
    curves = Curves(
        values=arrays["curves"],
        labels=labels,
        names=tuple(map(segmentation.name, labels)),
        volumes_mm3=np.array(list(segmentation.sizes.values())) * archive.grid.voxel_mm3,
        timing=Timing(*arrays["timing"]) if "timing" in arrays else None,
        units=record["units"],
    )
    measured = _measured(archive) if "pieces" in record else None
    return Saved(segmentation, curves, measured, record["files"] == _checksums(base))


def _checksums(base: Path) -> list[str]:
    files = (derivatives.file(base, ending) for ending in ("dseg.nii.gz", "dseg.tsv"))
    return [sha256(file.read_bytes()).hexdigest() for file in files if file.exists()]


def _plain(state: State) -> dict[str, Any]:
    texts = {"names": state.names, "colors": state.colors, "columns": state.columns}
    return {"labels": state.runs.digest, "kept": sorted(state.kept), **texts}


def _state(archive: Archive, key: str) -> State:
    stored = archive.record[key]
    names, colors = _by_label(stored["names"]), _by_label(stored["colors"])
    columns = {title: _by_label(cells) for title, cells in stored.get("columns", {}).items()}
    return State(archive.runs(stored["labels"]), names, colors, frozenset(stored["kept"]), columns)


def _by_label(texts: dict[str, str]) -> dict[int, str]:
    return {int(label): text for label, text in texts.items()}


def _measured(archive: Archive) -> Measured:
    runs = archive.runs(archive.record["pieces"])
    sizes = np.array(list(runs.sizes.values()), np.int64)
    counts = (sizes - archive.arrays["missing"]).astype(np.uint64)
    return Measured(runs, Sums(tuple(runs.sizes), sizes, archive.arrays["sums"], counts))
