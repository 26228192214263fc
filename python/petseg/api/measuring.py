"""The curves of edited regions, without the scan wherever that is possible."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from petseg import _core, regions
from petseg._base.runtime import stage
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.model.curves import Curves, Sums
from petseg.model.runs import Overlap, Runs
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Segmentation


class Measured(NamedTuple):
    """The smallest pieces whose sums are known: at first the parcels, or else the regions.

    An edit that goes through a piece divides it for good, so the edit can be undone without the scan.
    """

    runs: Runs
    totals: Sums

    @classmethod
    def of(cls, segmentation: Segmentation, curves: Curves) -> "Measured":
        if tree := segmentation.hierarchy:
            return cls(tree.runs, tree.totals)
        if curves.counts is None:  # means alone cannot be pooled where voxels hold NaN
            nothing = np.zeros((len(curves.values), 0), np.uint64)
            empty = segmentation.runs.mapped(dict.fromkeys(segmentation.sizes, 0))
            return cls(empty, Sums((), np.zeros(0, np.int64), nothing.astype(np.float64), nothing))
        sizes = np.array([segmentation.sizes[label] for label in curves.labels])
        sums = np.nan_to_num(curves.values) * curves.counts
        return cls(segmentation.runs, Sums(curves.labels, sizes, sums, curves.counts))

    def totals_of(self, segmentation: Segmentation, scan: Scan | None) -> tuple[Sums, "Measured"]:
        """The sums of the regions, and what is known afterwards. The scan is read only if they go through a piece."""
        pairs = Overlap(self.runs, segmentation.runs)
        inside = (pairs.first > 0) | (pairs.second > 0)
        divided = inside & ((np.bincount(pairs.first)[pairs.first] > 1) | (pairs.first == 0))
        known = self
        if divided.any():
            if scan is None:
                names = [segmentation.name(label) for label in np.unique(pairs.second[divided]).tolist() if label]
                raise PetsegError(
                    f"The curves of {listed(names, 5)} have to be measured again, because their borders are new. "
                    "Give the scan with --scan, or in Python as petseg.load(folder, scan)."
                )
            runs = pairs.runs(inside.cumsum() * inside)
            with stage("Measuring the curves"):
                known = Measured(runs, regions.sums(scan.frames(), runs.image(segmentation.grid.shape)))
        labels, member = np.unique(pairs.second[inside], return_inverse=True)
        real = labels > 0
        sums, counts = (
            np.array([np.bincount(member, frame)[real] for frame in table])
            for table in (known.totals.sums, known.totals.counts)
        )
        sizes = np.bincount(member, known.totals.sizes)[real].astype(np.int64)
        return Sums(tuple(labels[real].tolist()), sizes, sums.astype(np.float64), counts.astype(np.uint64)), known


def verified(scan: Scan, segmentation: Segmentation, curves: Curves) -> Scan:
    """`scan` with the timing of `curves`. Reading it fails unless it is the scan that they were measured in."""
    cure = "Give the scan that was segmented, read with the same options."
    if not scan.grid.matches(segmentation.grid) or scan.n_frames != len(curves.values):
        raise PetsegError(
            f"The scan has {scan.n_frames} frames of {scan.grid.shape} voxels, and the result {len(curves.values)} of "
            f"{segmentation.grid.shape}, or they lie in different places. {cure}"
        )

    def read() -> Iterator[Volume]:
        measure = _core.Regions(segmentation.labels.ravel("F"))
        for number, (frame, means) in enumerate(zip(scan.read(), np.nan_to_num(curves.values), strict=True), 1):
            sums, counts = measure.sums(np.asarray(frame, np.float32).ravel("F"))
            # Loose enough for a copy of the scan in another format, which rounds the values anew.
            if np.abs(sums / counts.clip(1) - means).max() > 1e-3 * np.abs(means).max():
                raise PetsegError(f"Frame {number} of the scan does not give the curves in this result. {cure}")
            yield frame

    return replace(scan, read=read, timing=curves.timing, units=curves.units)
