"""The lesions of a result with their figures, as a plain value that follows edits."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petseg._core import PetsegError
from petseg.model.label_map import LabelMap
from petseg.model.scan import Scan, Volume
from petseg.prepare import frames
from petseg.prepare.suv import scaled
from petseg.spots import percist
from petseg.spots.measures import Measures, Samples, voxels_of
from petseg.spots.percist import Conditions, Response, Visit
from petseg.spots.references import Reference, measurable_level

__all__ = ["METHOD", "NOTICE", "SITE", "Lesion", "Lesions", "Recipe"]

METHOD = "lesions"
SITE = "site"
"""The column of a segmentation that holds the organ in which each lesion lies."""

NOTICE = "For research only. This is no medical device, and every finding needs a reader's check."


class Lesion(NamedTuple):
    """A row of the table. `organ` is the one that it lies in; `doubt` says why a focus is not counted as a lesion."""

    name: str
    organ: str | None
    measures: Measures
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the image that is measured comes from the result's scan.

    Attributes:
        frames: Those that are averaged, by their durations.
        factors: What turns the scan's values into SUV, shape (frames, z); None if they stay as they are.
        missing: Why the image is not in SUV, with the cure; empty if it is.
    """

    frames: range
    factors: np.ndarray | None = None
    missing: str = ""

    def image(self, scan: Scan) -> Volume:
        in_suv = scan if self.factors is None else scaled(scan, self.factors)
        (image,) = frames.mean(frames.select(in_suv, self.frames)).frames()
        return image


@dataclass(frozen=True, eq=False, repr=False)
class Lesions:
    """The figures of a result's lesions, in SUV unless `recipe.missing` says why not.

    Attributes:
        found: The lesions by their labels.
        doubtful: Foci that may be normal. They are in neither the label image nor the totals.
        set_aside: The doubtful foci, with those that an edit has made lesions.
        references: Those of "liver" and "blood" that could be placed.
        conditions: How the scan was taken.
        baseline: The earlier scan that `response` compares with, if any.
    """

    recipe: Recipe
    samples: Samples = field(default_factory=Samples)
    found: dict[int, Lesion] = field(default_factory=dict)
    doubtful: tuple[Lesion, ...] = ()
    set_aside: tuple[Lesion, ...] = ()
    references: dict[str, Reference] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    baseline: Visit | None = None

    def __repr__(self) -> str:
        return f"<Lesions: {len(self.found)} of {self.volume_ml:.4g} mL in all, and {len(self.doubtful)} doubtful>"

    @property
    def is_suv(self) -> bool:
        return not self.recipe.missing

    @property
    def volume_ml(self) -> float:
        """The total metabolic tumour volume."""
        return sum(lesion.measures.volume_ml for lesion in self.found.values())

    @property
    def tlg(self) -> float | None:
        """The total lesion glycolysis of all lesions, in grams; None without SUV."""
        return sum(lesion.measures.total for lesion in self.found.values()) if self.is_suv else None

    @property
    def dmax_mm(self) -> float | None:
        """The greatest distance between two lesions' centroids: 0 for one lesion, and None for none."""
        centres = np.array([lesion.measures.centre_mm for lesion in self.found.values()])
        return max((float(np.linalg.norm(centres - centre, axis=1).max()) for centre in centres), default=None)

    @property
    def visit(self) -> Visit:
        """This scan, as the baseline of a later one."""
        lesions = {lesion.name: lesion.measures for lesion in self.found.values()}
        return Visit(lesions, [focus.measures for focus in self.doubtful], self.references, self.conditions)

    @cached_property
    def response(self) -> Response | None:
        """The PERCIST response since the baseline, if there is one."""
        return percist.response(self.baseline, self.visit) if self.baseline else None

    @property
    def table(self) -> list[dict[str, Any]]:
        """The rows of `_stats.tsv`."""
        return [{"index": label} | self.row(lesion) for label, lesion in self.found.items()]

    def row(self, lesion: Lesion) -> dict[str, Any]:
        """A lesion's cells by the column's title. A figure that cannot be had is None."""
        measures, level = lesion.measures, measurable_level(self.references)
        uptake = {"max": measures.max, "peak": measures.peak, "mean": measures.mean}
        row: dict[str, Any] = {"name": lesion.name, "organ": lesion.organ}
        row |= {f"suv_{kind}": value if self.is_suv else None for kind, value in uptake.items()}
        row |= {"volume_ml": measures.volume_ml, "tlg": measures.total if self.is_suv else None}
        if not self.is_suv:
            row |= {f"activity_{kind}": value for kind, value in uptake.items()}
        elif lean := self.conditions.lean_share:
            row |= {f"sul_{kind}": lean * value for kind, value in uptake.items()} | {"tlg_lean": lean * measures.total}
        row["measurable"] = None if level is None else "yes" if measures.peak >= level else "no"
        return row | {"point": f"voxel:{','.join(map(str, measures.voxel))}"}

    def following(self, labels: LabelMap, scan: Scan | None) -> "Lesions":
        """The figures of edited labels. The scan is read only if they hold a voxel that was never in a lesion."""

        def image() -> Volume:
            if scan is None:
                raise PetsegError("The lesions have new voxels, so their figures need the scan. Give it with --scan.")
            return self.recipe.image(scan)

        regions, sites = voxels_of(labels.runs), labels.columns.get(SITE, {})
        samples = self.samples.including(list(regions.values()), image, labels.grid)
        found = {
            label: Lesion(labels.name(label), sites.get(label), samples.measure(voxels, labels.grid))
            for label, voxels in regions.items()
        }
        places = [int(np.ravel_multi_index(focus.measures.voxel, labels.shape, order="F")) for focus in self.set_aside]
        doubtful = (focus for focus, place in zip(self.set_aside, places, strict=True) if not labels.runs.at(place))
        return replace(self, samples=samples, found=found, doubtful=tuple(doubtful))
