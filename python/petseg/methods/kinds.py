"""The three kinds of method, what they are given and what they return.

A kind's `defaults` names every setting that the method takes besides `COMMON`; None leaves the value to the method.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import features, regions
from petseg._core import PetsegError
from petseg.bodies import Bodies, Outlines
from petseg.features import Mask, Matrix
from petseg.methods.memory import FORGETFUL, Memory
from petseg.model.curves import Curves, Sums
from petseg.model.edits import Columns
from petseg.model.grid import Grid
from petseg.model.hierarchy import Hierarchy
from petseg.model.runs import Runs
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Labels, Segmentation, as_labels
from petseg.model.settings import CorrectionSettings, FitSettings, Settings, names

COMMON = ("method", "preset", "seed", "suv", *names(CorrectionSettings, FitSettings))

PREPROCESSING: dict[str, Any] = {
    "body": "auto",
    "denoise": "gaussian",
    "scale": "zscore",
    "reduce": "pca",
    **dict.fromkeys(("drop_frames", "parcels", "coordinates", "min_size", "tiles")),
}
"""The settings that every clustering takes, besides those that tune its steps."""


class Guides(NamedTuple):
    """The user's own images, on the scan's grid."""

    mask: Mask | None = None
    anatomy: Segmentation | None = None
    reference_mask: Mask | None = None


@dataclass(frozen=True)
class Task:
    """What is to be divided into regions, and how.

    Attributes:
        scan: With all of its frames, from which the curves are measured.
        used: With the frames that decide the regions.
        settings: As `methods.resolve` gave them.
        bodies: Where the subjects are.
        zones: The organs or the user's anatomy, whose borders no region may cross.
        guides: What the user gave.
        memory: What earlier runs on this scan have computed.
        begun: Waits for what the method has computed while the zones were sought, and hands it over.
    """

    scan: Scan
    used: Scan
    settings: Settings
    bodies: Outlines
    zones: Segmentation | None = None
    guides: Guides = Guides()  # noqa: RUF009 - it is a tuple
    memory: Memory = FORGETFUL
    begun: Callable[[], Any] | None = None

    @property
    def pooled(self) -> Bodies:
        """The bodies with their curves, for a method that `pools`."""
        assert isinstance(self.bodies, Bodies)
        return self.bodies


@dataclass(frozen=True)
class Outcome:
    """What a method found.

    Attributes:
        labels: On the scan's grid, as an image or run-length encoded.
        totals: The regions' sums in the scan as it is. Without them the scan is read once more for the curves.
        names: Of the regions that have one.
        chosen: The settings whose values the method took from the data.
        images: Further images on the scan's grid, by the end of their file name, such as "label-grey_probseg".
        curves: Further curves, by the value of their file name's `desc` entity, such as "reference".
        hierarchy: The tree that `labels` is a level of.
        colors: Of the regions that have a fixed one.
        columns: What else is known of the regions, such as their organ.
    """

    labels: Labels | Runs
    totals: Sums | None = None
    names: dict[int, str] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    images: dict[str, Volume] = field(default_factory=dict)
    curves: dict[str, Curves] = field(default_factory=dict)
    hierarchy: Hierarchy | None = None
    colors: dict[int, str] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)

    def segmentation(self, grid: Grid, settings: Settings) -> Segmentation:
        """The regions, with the record of the settings that made them."""
        recorded = replace(settings, **self.chosen).record()
        runs = self.labels if isinstance(self.labels, Runs) else Runs.of(as_labels(self.labels))
        described = self.names, self.colors, recorded, self.hierarchy
        return Segmentation(None, grid, *described, columns=self.columns, runs=runs)


class Clusterer(Protocol):
    def fit_predict(self, X: Matrix, /) -> ArrayLike:
        """A cluster number for each row of `X`; negative for a row that belongs to none."""


class FeatureImage(NamedTuple):
    """What a clustering divides: the `features` of the voxels in `mask`, and the parcels if it runs on those."""

    features: Matrix
    mask: Mask
    voxel_mm: NDArray[np.float64]
    parcels: Labels | None = None


class Points(NamedTuple):
    """Voxels, or parcels: small connected regions that stand in for their voxels.

    Attributes:
        features: Each voxel's features, or each parcel's mean ones.
        sizes: Each parcel's number of voxels; None for voxels.
        neighbours: One row for each two parcels that touch: their row numbers, and the voxel faces they share.
    """

    features: Matrix
    sizes: Any = None
    neighbours: Any = None


@dataclass(frozen=True, kw_only=True)
class _Traits:
    """What a clustering says of itself.

    Attributes:
        needs: The modules of the `methods` extra that it imports.
        counts: The default `segments` for a rodent and for a person. Unless set, those of Jaakkola et al. 2025.
        exact: Whether it makes just `segments` clusters, rather than about as many.
    """

    needs: tuple[str, ...] = ()
    counts: Callable[[Settings], tuple[int, int]] = lambda _: (28, 150)
    exact: bool = True


@dataclass(frozen=True)
class OnPoints(_Traits):
    """Clusters the body's voxels or, with the setting `parcels`, its parcels."""

    cluster: Callable[[Points, Settings], ArrayLike]
    defaults: Mapping[str, Any] = field(default_factory=PREPROCESSING.copy)

    def apply(self, body: FeatureImage, settings: Settings) -> NDArray[np.integer]:
        """Each voxel's cluster; negative for none."""
        points = Points(body.features)
        rows: slice | NDArray[np.intp] = slice(None)
        if body.parcels is not None:
            owners = np.unique(body.parcels.T[body.mask.T], return_inverse=True)[1]
            totals = regions.sums(body.features.T, owners + 1)
            neighbours = regions.neighbours(features.paint(body.mask, as_labels(owners + 1))) - (1, 1, 0)
            points, rows = Points(totals.means.T.astype(np.float32), totals.sizes, neighbours), owners
        clusters = np.asarray(self.cluster(points, settings))
        if clusters.shape != (len(points.features),) or clusters.dtype.kind not in "biu":
            raise PetsegError(
                f"The method gave {clusters.dtype} of shape {clusters.shape}. "
                f"Return a whole number for each of the {len(points.features)} rows."
            )
        return clusters[rows]


@dataclass(frozen=True)
class OnGrid(_Traits):
    """Segments the image of the features, in blocks of voxels where the body has more than `most_voxels`."""

    segment: Callable[[FeatureImage, Settings], Labels]
    most_voxels: int
    defaults: Mapping[str, Any]

    def apply(self, body: FeatureImage, settings: Settings) -> NDArray[np.integer]:
        """Each voxel's cluster; negative for none."""
        mask, block = np.asfortranarray(body.mask[features.bounding_box(body.mask)]), np.ones(3, np.intp)
        while len(body.features) / block.prod() > self.most_voxels:
            block[np.argmin(block * body.voxel_mm)] += 1
        values, rows = body.features, np.s_[:]
        if block.prod() > 1:
            cells = tuple(indices // size for indices, size in zip(np.nonzero(mask.T), block[::-1], strict=True))
            mask = np.zeros(-(-np.array(mask.shape) // block), bool, order="F")
            mask.T[cells] = True
            rows = mask.T.cumsum(dtype=np.uint32).reshape(mask.T.shape)[cells] - 1
            values = regions.sums(values.T, rows + 1).means.T.astype(np.float32)
        labels = self.segment(FeatureImage(values, mask, block * body.voxel_mm), settings)
        return labels.T[mask.T].astype(np.int64)[rows] - 1


@dataclass(frozen=True)
class OnImage:
    """Does all its own work, from the scan. `begin` does the part that needs no zones, while those are sought."""

    run: Callable[[Task], Outcome]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    begin: Callable[[Any, Settings], Any] | None = None


Clustering = OnPoints | OnGrid
Method = OnPoints | OnGrid | OnImage
