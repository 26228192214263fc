"""A hierarchy as a NumPy archive of plain arrays, without pickle. docs/lma.md lists them."""

import json
from collections.abc import Callable
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from petseg.model.curves import Sums
from petseg.model.hierarchy import Hierarchy
from petseg.model.legend import Legend
from petseg.model.runs import Runs
from petseg.store.archives import narrow, read_arrays, unpacking

FORMAT_VERSION = 2

T = TypeVar("T")


def write_hierarchy(path: Path, hierarchy: Hierarchy) -> None:
    runs, totals = hierarchy.runs, hierarchy.totals
    whole_numbers = {
        "version": FORMAT_VERSION,
        "shape": hierarchy.shape,
        "run_parcels": runs.values,
        "run_lengths": runs.lengths,
        "merges": hierarchy.merges,
        "missing": totals.sizes - totals.counts.astype(np.int64),
        "default": hierarchy.default,
        "zones": hierarchy.zones,
        "subjects": hierarchy.subjects,
    }
    arrays = {name: narrow(values) for name, values in whole_numbers.items()}
    legend = np.frombuffer(json.dumps(asdict(hierarchy.legend)).encode(), np.uint8)
    np.savez(path, allow_pickle=False, sums=totals.sums, legend=legend, longest_step=hierarchy.longest_step, **arrays)


def read_hierarchy(path: Path, shape: tuple[int, int, int]) -> Hierarchy:
    """The hierarchy of labels that have `shape`."""
    with unpacking(path, "Segment the scan again, or move that file away."):
        return _unpack(read_arrays(path, FORMAT_VERSION), shape)


def _unpack(arrays: dict[str, np.ndarray], shape: tuple[int, int, int]) -> Hierarchy:
    runs, lengths, merges, zones, sums = (
        arrays[name] for name in ["run_parcels", "run_lengths", "merges", "zones", "sums"]
    )
    count = len(zones)
    subjects = arrays.get("subjects", np.ones(count))
    if tuple(arrays["shape"]) != shape or lengths.sum() != np.prod(shape) or {sums.shape[1], len(subjects)} != {count}:
        raise ValueError("the sizes disagree")
    if runs.max() != count or merges.max(initial=0) >= count:
        raise ValueError("a parcel does not exist")
    sizes = np.bincount(runs, lengths)[1:].astype(np.int64)
    parcels = Runs(runs.astype(np.uint32), lengths.cumsum(dtype=np.uint32))
    return Hierarchy(
        runs=parcels,
        shape=shape,
        merges=merges.astype(np.uint32).reshape(-1, 2),
        totals=Sums(tuple(range(1, count + 1)), sizes, sums, (sizes - arrays["missing"]).astype(np.uint64)),
        default=int(arrays["default"]),
        zones=zones.astype(np.uint32),
        subjects=subjects.astype(np.uint32),
        legend=_legend(arrays),
        # Format 1 always took the whole sibling, and the edits that were stored with it must give the same again.
        longest_step=float(arrays.get("longest_step", inf)),
    )


def _legend(arrays: dict[str, np.ndarray]) -> Legend:
    if "legend" not in arrays:  # format 1
        return Legend(dict(zip(arrays["named_zones"].tolist(), arrays["zone_names"].tolist(), strict=True)))
    fields = json.loads(arrays["legend"].tobytes())
    columns = {title: _by_label(texts, str) for title, texts in dict(fields["columns"]).items()}
    names, colors = (_by_label(fields[name], str) for name in ("names", "colors"))
    return Legend(names, colors, columns, _by_label(fields["wholes"], int), int(fields["first_free"]))


def _by_label(values: Any, kind: Callable[[Any], T]) -> dict[int, T]:
    return {int(label): kind(value) for label, value in dict(values).items()}
