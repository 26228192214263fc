"""A hierarchy as a NumPy archive of plain arrays, without pickle. docs/lma.md lists them."""

from pathlib import Path

import numpy as np

from petseg.model.curves import Sums
from petseg.model.hierarchy import Hierarchy
from petseg.model.runs import Runs
from petseg.store.archives import narrow, read_arrays, unpacking

FORMAT_VERSION = 1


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
        "named_zones": list(hierarchy.zone_names),
    }
    arrays = {name: narrow(values) for name, values in whole_numbers.items()}
    names = np.array(list(hierarchy.zone_names.values()), str)
    np.savez(path, allow_pickle=False, sums=totals.sums, zone_names=names, **arrays)


def read_hierarchy(path: Path, shape: tuple[int, int, int]) -> Hierarchy:
    """The hierarchy of labels that have `shape`."""
    with unpacking(path, "Segment the scan again, or move that file away."):
        return _unpack(read_arrays(path, FORMAT_VERSION), shape)


def _unpack(arrays: dict[str, np.ndarray], shape: tuple[int, int, int]) -> Hierarchy:
    runs, lengths, merges, zones, sums = (
        arrays[name] for name in ["run_parcels", "run_lengths", "merges", "zones", "sums"]
    )
    count = len(zones)
    if tuple(arrays["shape"]) != shape or lengths.sum() != np.prod(shape) or sums.shape[1] != count:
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
        zone_names=dict(zip(arrays["named_zones"].tolist(), arrays["zone_names"].tolist(), strict=True)),
    )
