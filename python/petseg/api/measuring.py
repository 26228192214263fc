"""The curves of edited regions, without the scan wherever that is possible."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from petseg import _core, regions
from petseg._base.runtime import stage
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.curves import Curves, Measured, Sums
from petseg.model.runs import Overlap
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Segmentation
from petseg.prepare.suv import scaled
from petseg.store.contents import Contents


def first_measured(segmentation: Segmentation, curves: Curves) -> Measured:
    """What is known of a result before any edit."""
    if tree := segmentation.hierarchy:
        return Measured(tree.runs, tree.totals)
    if curves.counts is None:  # means alone cannot be pooled where voxels hold NaN
        nothing = np.zeros((len(curves.values), 0), np.uint64)
        empty = segmentation.runs.mapped(dict.fromkeys(segmentation.sizes, 0))
        return Measured(empty, Sums((), np.zeros(0, np.int64), nothing.astype(np.float64), nothing))
    sizes = np.array([segmentation.sizes[label] for label in curves.labels])
    sums = np.nan_to_num(curves.values) * curves.counts
    return Measured(segmentation.runs, Sums(curves.labels, sizes, sums, curves.counts))


def totals_of(segmentation: Segmentation, known: Measured, scan: Scan | None) -> tuple[Sums, Measured]:
    """The sums of the regions, and what is known afterwards. The scan is read only if a border cuts a known patch."""
    pairs = Overlap(known.runs, segmentation.runs)
    inside = (pairs.first > 0) | (pairs.second > 0)
    divided = inside & ((np.bincount(pairs.first)[pairs.first] > 1) | (pairs.first == 0))
    if divided.any():
        if scan is None:
            names = [segmentation.name(label) for label in np.unique(pairs.second[divided]).tolist() if label]
            raise PetsegError(
                f"The curves of {listed(names, 5)} have to be measured again, because their borders are new. "
                "Give the scan, as in petseg edit DIR --scan SCAN or petseg.load(folder, scan)."
            )
        runs = pairs.runs(inside.cumsum() * inside)
        with stage("Measuring the curves"):
            known = Measured(runs, regions.sums(scan.frames(borrow=True), runs.image(segmentation.grid.shape)))
    labels, member = np.unique(pairs.second[inside], return_inverse=True)
    real = labels > 0
    sums, counts = (
        np.array([np.bincount(member, frame)[real] for frame in table])
        for table in (known.totals.sums, known.totals.counts)
    )
    sizes = np.bincount(member, known.totals.sizes)[real].astype(np.int64)
    return Sums(tuple(labels[real].tolist()), sizes, sums.astype(np.float64), counts.astype(np.uint64)), known


def verified(scan: Scan, saved: Contents) -> Scan:
    """`scan` with the grid, timing and units of a result. Reading it fails unless it gives the result's curves."""
    segmentation, curves, factors = saved.segmentation, saved.curves, saved.suv_factors
    cure = "Give the scan that was segmented, read with the same options."
    if scan.grid.shape != segmentation.shape or scan.n_frames != len(curves.values):
        raise PetsegError(
            f"The scan has {scan.n_frames} frames of {scan.grid.shape} voxels, and the result {len(curves.values)} of "
            f"{segmentation.shape}. {cure}"
        )

    source = scaled(scan, factors) if factors is not None and scan.units != curves.units else scan

    def read() -> Iterator[Volume]:
        measure = _core.Regions(segmentation.labels.ravel("F"))
        for index, (frame, means) in enumerate(zip(source.read(), curves.values, strict=True)):
            sums, counts = measure.sums(np.asarray(frame, np.float32).ravel("F"))
            # A gap has nothing to compare. Results of format 1 count unmeasured slices as zeros.
            errors = np.abs(sums / np.array([counts.clip(1), measure.sizes]) - means).min(axis=0)
            # Loose enough for a copy of the scan in another format, which rounds the values anew.
            if np.nan_to_num(errors).max() > 1e-3 * np.abs(np.nan_to_num(means)).max():
                raise PetsegError(f"Frame {index + 1} of the scan does not give the curves in this result. {cure}")
            yield frame

    facts: dict[str, Any] = {
        "timing": curves.timing,
        "units": curves.units,
        "metadata": curves.metadata or scan.metadata,
    }
    return replace(source, read=read, grid=segmentation.grid, **facts)
