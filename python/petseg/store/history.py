"""`_history.npz`: a result as petseg wrote it and as it was before its edits.

With it, changes from other tools are noticed, edits are undone, and curves are pooled without the scan.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg.io.images.formats import open_image
from petseg.model.curves import Curves, Measured, Sums
from petseg.model.edits import History, State
from petseg.model.grid import Grid
from petseg.model.label_map import history_of, state_of
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing
from petseg.store import derivatives, edit_lists
from petseg.store.archives import Archive, narrow, read_archive, write_archive
from petseg.store.contents import Contents

_SCAN_ARRAYS = ("slice_times", "suv_factors")


def write_history(base: Path, contents: Contents) -> None:
    """Write `_history.npz` and, if there are edits, `_edits.json`, after the label files."""
    segmentation, curves, measured = contents.segmentation, contents.curves, contents.measured
    history, tree = history_of(segmentation), segmentation.hierarchy
    record = {
        "origin": _plain(history.origin),
        "last": _plain(state_of(segmentation)),
        "edits": list(map(edit_lists.plain, history.edits)),
        "undone": list(map(edit_lists.plain, history.undone)),
        "units": curves.units,
        "metadata": curves.metadata,
        "oriented": segmentation.grid.oriented,
        "files": derivatives.checksums(base),
    }
    arrays = {name: values for name in _SCAN_ARRAYS if (values := getattr(contents, name)) is not None}
    arrays["curves"] = curves.values
    drawings = [edit.arguments["drawing"] for edit in history.edits + history.undone if "drawing" in edit.arguments]
    images = [history.origin.runs, segmentation.runs, *drawings]
    if curves.timing:
        arrays["timing"] = [curves.timing.start, curves.timing.duration]
    if curves.counts is not None:
        arrays["counts"] = narrow(curves.counts)
    if measured and not (tree and measured.totals is tree.totals):
        totals = measured.totals
        record["pieces"] = measured.runs.digest
        arrays |= {"sums": totals.sums, "missing": narrow(totals.sizes - totals.counts.astype(np.int64))}
        images.append(measured.runs)
    write_archive(derivatives.file(base, edit_lists.HISTORY), segmentation.grid, record, arrays, images)
    if history.edits:
        edit_lists.write_edits(derivatives.file(base, edit_lists.ENDING), history)


def read_history(base: Path) -> tuple[Contents, bool] | None:
    """The labels and curves that petseg last wrote, and whether their files are as written. None if it is gone."""
    if not (path := derivatives.file(base, edit_lists.HISTORY)).exists():
        return None
    archive = read_archive(path)
    record, arrays, checksums = archive.record, archive.arrays, derivatives.checksums(base)
    edits, undone = (edit_lists.parse(record.get(key, []), archive.runs, path.name) for key in ("edits", "undone"))
    history = History(_state(archive, "origin"), edits, undone=undone)
    grid = _grid(archive, derivatives.file(base, "dseg.nii.gz") if record["files"][:1] == checksums[:1] else None)
    segmentation = Segmentation(grid=grid, history=history, **_state(archive, "last")._asdict())
    labels = tuple(segmentation.sizes)
    curves = Curves(
        values=arrays["curves"],
        labels=labels,
        names=tuple(map(segmentation.name, labels)),
        volumes_mm3=np.array(list(segmentation.sizes.values())) * grid.voxel_mm3,
        timing=Timing(*arrays["timing"]) if "timing" in arrays else None,
        units=record["units"],
        counts=arrays["counts"].astype(np.uint64) if "counts" in arrays else None,
        metadata=record.get("metadata", {}),
    )
    of_scan: dict[str, Any] = {name: arrays.get(name) for name in _SCAN_ARRAYS}
    measured = _measured(archive) if "pieces" in record else None
    return Contents(segmentation, curves, base.name, measured=measured, **of_scan), record["files"] == checksums


def _grid(archive: Archive, untouched_image: Path | None) -> Grid:
    """The label image's header says most about the grid, unless another program has rewritten it."""
    grid = replace(open_image(untouched_image).grid, affine=archive.grid.affine) if untouched_image else archive.grid
    return replace(grid, oriented=archive.record.get("oriented", grid.oriented))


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
