"""The edits as methods, the same on `Segmentation` and `Result`."""

import os
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Self

from petseg._base.readers import reader
from petseg._core import PetsegError
from petseg.model.editing import naming, picking, shapes, steps
from petseg.model.edits import PLACEHOLDER, Edit, Region
from petseg.model.label_map import LabelMap, history_of

LabelSource = Any
"""Anything that `petseg.io.load_labels` takes."""


class Editable:
    """Each edit returns a changed copy. A region is a number, a name, `petseg.mm(x, y, z)` or `petseg.voxel(i, j, k)`.

    Example:
        >>> result.merge(12, 13, name="kidneys").finer(petseg.mm(0, 4, 61)).rename(petseg.mm(0, 4, 61), "thyroid")
    """

    @property
    def _present(self) -> LabelMap:
        raise NotImplementedError

    def _with(self, labels: Any) -> Self:
        """A copy that has these labels, an edited version of `_present`."""
        raise NotImplementedError

    def find(self, region: Region) -> int:
        """The number of the region with this name, or at this point."""
        return picking.one(self._present, Edit("find", region=region).arguments["region"])

    def edit(self, *edits: Edit) -> Self:
        """Carry out several edits, and measure the curves once."""
        return self._with(reduce(steps.apply, edits, self._present))

    def cut(self, segments: int, *, everything: bool = False, keep_numbers: bool = False) -> Self:
        """The level of the hierarchy that has exactly `segments` regions.

        Regions that were named, merged, grown, shrunk, painted or dropped stay so, unless `everything` is cut.
        Until there is another edit the level is numbered as `segment` would number it; after one, or with
        `keep_numbers`, the regions that stay keep their numbers.
        """
        return self.edit(
            Edit("cut", segments=segments, everything=everything or None, keep_numbers=keep_numbers or None)
        )

    def coarser(self, region: Region, steps: int = 1) -> Self:
        """Step one region up the hierarchy: it takes in what it would next be joined with."""
        return self.edit(Edit("coarser", region=region, steps=steps))

    def finer(self, region: Region, steps: int = 1) -> Self:
        """Step one region down the hierarchy. The part at the point, or else the larger, keeps its number and name."""
        return self.edit(Edit("finer", region=region, steps=steps))

    def merge(self, *regions: Region, name: str | None = None) -> Self:
        """Join regions, which need not touch, under the number of the first. A name stands for all that share it."""
        return self.edit(Edit("merge", regions=_flat(regions), name=name))

    def split(self, region: Region, parts: int | None = None) -> Self:
        """Split a region into its separate pieces or, if it has one or `parts` is given, by the hierarchy."""
        return self.edit(Edit("split", region=region, parts=parts))

    def drop(self, *regions: Region) -> Self:
        """Make regions background."""
        return self.edit(Edit("drop", regions=_flat(regions)))

    def grow(self, region: Region, mm: float | None = None) -> Self:
        """Widen a region by `mm`, by default one voxel, at the cost of its neighbours."""
        return self.edit(Edit("grow", region=region, mm=mm))

    def shrink(self, region: Region, mm: float | None = None) -> Self:
        """Make the outer `mm` of a region background; by default one voxel."""
        return self.edit(Edit("shrink", region=region, mm=mm))

    def paint(self, mask: LabelSource, region: Region | None = None) -> Self:
        """Give the voxels of a mask to a region, which is made if the name is new.

        Without `region`, each label in the mask is a region. The mask is a path or an image on any grid, or an array.
        """
        drawn = self._load(mask)
        return self.edit(Edit("paint", drawing=drawn.runs, region=region, titles=None if region else _titles(drawn)))

    def erase(self, mask: LabelSource) -> Self:
        """Make the voxels of a mask background."""
        return self.edit(Edit("erase", drawing=self._load(mask).runs))

    def redraw(self, labels: LabelSource) -> Self:
        """Take over all the labels from a copy that was changed in another tool, by world position."""
        return self.edit(*shapes.from_labels(self._present, self._load(labels)))

    def rename(self, region: Region | Mapping[Region, str] | os.PathLike[str], name: str | None = None) -> Self:
        """Name one region, or several from a dict or from a table with the columns index and name.

        An empty name takes a region's name away.
        """
        if name is not None:
            return self.edit(Edit("name", names={region: name}))
        if isinstance(region, Mapping):
            return self.edit(Edit("name", names=region))
        if not isinstance(region, str | os.PathLike):
            raise PetsegError(f"Region {region} lacks its new name. Give one, as in rename({region}, 'liver').")
        return self.edit(*naming.from_table(self._present, *reader("names")(os.fspath(region))))

    def recolor(self, region: Region, color: str) -> Self:
        """Give a region a colour, as "#rrggbb"."""
        return self.edit(Edit("name", colors={region: color}))

    def annotate(self, region: Region, /, **cells: str | float) -> Self:
        """Fill a region's cells in further columns of `_dseg.tsv`, as in `annotate(7, organ="liver", notes="cyst")`."""
        return self.edit(Edit("annotate", cells={title: {region: text} for title, text in cells.items()}))

    def name_from(self, labels: LabelSource, *, merge: bool = False) -> Self:
        """Name each region after the organ that it overlaps in any label image. `merge` makes one region of each."""
        organs = self._load(labels)
        return self.edit(Edit("overlap", drawing=organs.runs, titles=_titles(organs), merge=merge or None))

    def undo(self, count: int = 1) -> Self:
        """Take back the last edits."""
        return self._with(steps.undo(self._present, count))

    def redo(self, count: int = 1) -> Self:
        """Make again the edits that were last taken back."""
        return self._with(steps.redo(self._present, count))

    def reset(self) -> Self:
        """Take back every edit."""
        return self._with(steps.reset(self._present))

    def replay(self, source: "str | os.PathLike[str] | Editable") -> Self:
        """Repeat the edits in an `_edits.json` file, or those of another result."""
        if isinstance(source, Editable):
            edits, start = source._present.edits, history_of(source._present).origin.runs.digest
            if any("drawing" in edit.arguments for edit in edits) and not source._present.grid.matches(
                self._present.grid
            ):
                raise PetsegError("Those edits have drawings that were made on another grid. Give their images again.")
            return self._with(steps.replay(self._present, edits, start))
        return self._with(steps.replay(self._present, *reader("edits")(source, self._present.grid)))

    def _load(self, source: LabelSource) -> LabelMap:
        return reader("labels")(source, self._present.grid)


def _flat(regions: Sequence[Any]) -> list[Any]:
    """`merge([3, 7])` is `merge(3, 7)`. A tuple is not unpacked: it may be meant as a point."""
    return regions[0] if len(regions) == 1 and isinstance(regions[0], list) else list(regions)


def _titles(labels: LabelMap) -> dict[int, str]:
    names = labels.names.items()
    return {n: name for n, name in names if n in labels.sizes and not (PLACEHOLDER.fullmatch(name) or name.isdecimal())}
