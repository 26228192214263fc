"""A result as projections and slices, upright and at the true aspect, whatever the order of the scan's axes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from petseg import _core
from petseg.features import bounding_box
from petseg.io.labels.label_tables import rgb_color
from petseg.model.runs import Runs
from petseg.qc.overview import block_step
from petseg.report import colours
from petseg.report.findings import Findings, overview_of
from petseg.report.listing import RegionRows
from petseg.report.orientation import PLANES, Plane, orientation

OUTLINE = "#ffffff"
"""The colour, in a projection, of hot spots and of other named regions beside the organs."""

_PIXELS = 300_000
_SAMPLED_VOXELS = 6_000_000
_UNLISTED_NUMBERS = 60_000


@dataclass(frozen=True)
class Panel:
    """One picture, with square pixels.

    Attributes:
        image: In colour or grey.
        caption: What it shows.
        sides: What to write at its left and its right.
        size_mm: Its width and height.
    """

    image: Image.Image
    caption: str
    sides: tuple[str, ...]
    size_mm: tuple[float, float]


class Blocks(NamedTuple):
    """An upright image whose cells are `step` voxels long, and begin `start` voxels from the corner of the scene."""

    values: NDArray
    start: NDArray[np.float64]
    step: NDArray[np.int64]

    def sampled(self, every: NDArray[np.int64]) -> "Blocks":
        """Only every so many cells, each of which stands for those around it."""
        values = self.values[tuple(slice(None, None, size) for size in every)]
        return Blocks(values, self.start - self.step * (every - 1) / 2, self.step * every)


class Scene:
    """The subject, cropped and turned as radiologists view it: its right is on the left of the picture.

    Attributes:
        labels: The cropped and turned labels.
        indices: For each of its axes, the scan's index of each voxel.
        voxel_mm: Along its axes.
        images: The codes of each picture of the overview.
        planes: Those in which there is something to see.
        views: Those of them in which projections are drawn.
    """

    def __init__(self, result: Findings, pixels: int = _PIXELS, *, only_organs: bool = False) -> None:
        """`pixels` is the area of the largest picture. `only_organs` draws no other region, if there are organs."""
        self.segmentation, self.listing = result.segmentation, RegionRows(result)
        self._featured = sorted(e.labels[0] for e in (self.listing.charted if only_organs else self.listing.featured))
        self._is_main = np.isin(self._featured, [entry.labels[0] for entry in self.listing.charted])
        grid, labels, overview = self.segmentation.grid, self.segmentation.narrow_labels, overview_of(result)
        self.orientation = orientation(grid, overview)
        order, flips = self.orientation[:2]
        # An edit may have taken a region beyond the overview's crop.
        if np.count_nonzero(labels[overview.box]) < sum(self.segmentation.sizes.values()):
            overview = overview.covering(bounding_box(labels > 0))
        self.overview = overview
        self.labels = labels[overview.box].transpose(order)[flips]
        self.indices = [range(grid.shape[a])[overview.box[a]][flip] for a, flip in zip(order, flips, strict=True)]
        self.voxel_mm, step = np.take(grid.voxel_mm, order), np.take(overview.step, order)

        codes = [picture.codes.transpose(order)[flips] for picture in overview.pictures]
        # The scan's last block may be short, and a flip brings that to the front.
        overhang = step * codes[0].shape - self.labels.shape
        start = np.where([flip.step == -1 for flip in flips], -overhang, 0.0)
        self.images = [Blocks(values, start, step) for values in codes]

        self._mm = self.voxel_mm * self.labels.shape
        areas = {plane: self._mm[plane.axes[0]] * self._mm[plane.axes[2]] for plane in PLANES}
        wide = [plane for plane in PLANES if min(np.delete(self.labels.shape, plane.axes[1])) > 3]
        self.planes = wide or [max(PLANES, key=areas.__getitem__)]
        self.views = self.planes[:2]
        self._pixels_per_mm = min(np.sqrt(pixels / max(areas[p] for p in self.planes)), 2000 / self._mm.max())

    @cached_property
    def rows(self) -> Blocks:
        """Each voxel's place among the listed regions, from 1. Those that are not listed have higher numbers."""
        sampled = self._sampled
        runs = Runs.of(sampled.values.T)
        listed = {entry.labels[0]: row for row, entry in enumerate(self.listing.regions, 1)} | {0: 0}
        present = np.array([0, *self.segmentation.sizes])
        numbers = [listed.get(label, len(listed) + label % _UNLISTED_NUMBERS) for label in present.tolist()]
        values = np.array(numbers, np.uint16)[present.searchsorted(runs.values)]
        return sampled._replace(values=values.repeat(runs.lengths).reshape(sampled.values.shape))

    @cached_property
    def colours(self) -> dict[int, str]:
        """Of the listed regions, by label. No two neighbours have the same."""
        labels = [entry.labels[0] for entry in self.listing.regions]
        return colours.distinct(self.segmentation, labels, self.rows.values)

    def projections(self) -> list[Panel]:
        """The mean image's maximum along each ray, and then the regions, from the front and the side."""
        return [draw(plane) for draw in (self.maximum, self.glass) for plane in self.views]

    def maximum(self, plane: Plane) -> Panel:
        codes = self.images[0].values.transpose(plane.axes).max(axis=1)
        return self._panel(plane, self._grey(plane, codes), f"Maximum, {plane.view}")

    def glass(self, plane: Plane) -> Panel:
        """The organs as tinted glass over the maximum, the smaller in front. Other named regions are only outlined."""
        image = self.maximum(plane).image.point(lambda grey: 0.62 * grey).convert("RGB")
        counts = self._thickness[plane]
        areas, subject = (counts > 0).sum(axis=(0, 2)), np.asarray(image)[..., 0] > 25
        # The lungs wrap around the heart, and would hide it.
        is_lung = [(self.segmentation.organ(label) or "").startswith("lung") for label in self._featured]
        blur = ImageFilter.GaussianBlur(0.45 * image.width / counts.shape[2])
        for region in sorted(np.flatnonzero(areas), key=lambda region: (not is_lung[region], -areas[region])):
            depth = np.sqrt(counts[:, region] / counts[:, region].max())
            inside = self._enlarged(plane, self._sampled, (255 * (depth > 0)).astype(np.uint8)).filter(blur)
            shade = self._enlarged(plane, self._sampled, (255 * depth).astype(np.uint8)).filter(blur)
            cover = np.asarray(inside, np.float32) / np.asarray(inside).max(initial=1)
            # What fills much of the body stays nearly clear.
            clarity = 0.25 if np.count_nonzero(cover > 0.5) > 0.4 * np.count_nonzero(subject) else 1
            body, rim = np.clip(8 * (cover - 0.42), 0, 1), np.clip(4 * (0.85 - cover), 0, 1)
            tint = clarity * (0.3 + np.asarray(shade, np.float32) * (0.55 / 255)) * self._is_main[region]
            opacity = body * np.maximum(0.9 * rim, tint)
            colour = self.colours[self._featured[region]] if self._is_main[region] else OUTLINE
            image.paste(colour, mask=Image.fromarray((255 * opacity).astype(np.uint8)))
        has_organs = any(entry.kind == "organ" for entry in self.listing.featured)
        return self._panel(plane, image, f"{'Organs' if has_organs else 'Regions'}, {plane.view}")

    def slices(self, plane: Plane, count: int) -> list[Panel]:
        """Slices spread over the body, each moved a little to where it best cuts the featured regions."""
        axis, length = plane.axes[1], self.labels.shape[plane.axes[1]]
        if (merit := self.merit(axis)) is None:
            return [
                self.slice(plane, index)
                for index in sorted({(2 * n + 1) * length // (2 * count) for n in range(count)})
            ]
        edges = np.searchsorted(np.cumsum(merit) / merit.sum(), np.linspace(0.02, 0.98, count + 1))
        bands = [(low + (high - low) // 4, high - (high - low) // 4) for low, high in pairwise(edges)]
        best = sorted({low + int(merit[low : max(high, low + 1)].argmax()) for low, high in bands})
        return [self.slice(plane, index * int(self._sampled.step[axis])) for index in best]

    def merit(self, axis: int) -> NDArray[np.float64] | None:
        """For each sampled slice across an axis, how many featured regions it cuts near their widest."""
        view = next((view for view in self.views if view.axes[1] != axis), None)
        if view is None or not self._thickness[view].any():
            return None
        counts = self._thickness[view]
        areas = counts.sum(axis=2) if view.axes[0] == axis else counts.sum(axis=0).T
        return np.sqrt(areas / np.maximum(areas.max(axis=0), 1)) @ np.where(self._is_main, 1, 0.1)

    def slice(self, plane: Plane, index: int) -> Panel:
        """A slice of the mean image with the regions' outlines. The caption counts as the scan does, from 0."""
        axis, mean = plane.axes[1], self.images[0]
        codes = mean.values.transpose(plane.axes)[:, int((index - mean.start[axis]) // mean.step[axis])]
        image, labels = np.array(self._grey(plane, codes).convert("RGB")), self.labels.transpose(plane.axes)[:, index]
        large = np.empty(image.shape[:2], np.uint32)
        _core.enlarge_labels(labels.astype(np.uint32), large)
        border = np.zeros(large.shape, bool)
        # Wider lines where the voxels leave room for them.
        gap = 2 if large.size > 16 * labels.size else 1
        for before, after in (np.s_[:-gap, gap:], ((..., np.s_[:-gap]), (..., np.s_[gap:]))):
            differ = large[before] != large[after]
            border[before] |= differ
            border[after] |= differ
        border &= large > 0
        present, which = np.unique(large[border], return_inverse=True)
        inks = [rgb_color(self.colours.get(label) or self.segmentation.color(label)) for label in present.tolist()]
        strength = np.where(np.isin(present, self._featured), 1, 0.35)[which, None]
        image[border] = strength * np.reshape(inks, (-1, 3))[which] + (1 - strength) * image[border]
        caption = f"{plane.name}, {'xyz'[self.orientation.order[axis]]} = {self.indices[axis][index]}"
        return self._panel(plane, Image.fromarray(image), caption)

    @cached_property
    def _sampled(self) -> Blocks:
        every = block_step(self.labels.shape, self.voxel_mm, _SAMPLED_VOXELS)
        sampled = Blocks(self.labels, np.zeros(3), np.ones(3, np.int64)).sampled(every)
        return sampled._replace(values=np.ascontiguousarray(sampled.values, np.uint32))

    @cached_property
    def _thickness(self) -> dict[Plane, NDArray[np.uint16]]:
        """How many voxels of each featured region lie behind each pixel. Shape (rows, regions, columns)."""
        found = {}
        for plane in self.views:
            labels = self._sampled.values.transpose(plane.axes)
            found[plane] = np.zeros((labels.shape[0], len(self._featured), labels.shape[2]), np.uint16)
            _core.thickness(labels, self._featured, found[plane])
        return found

    def _grey(self, plane: Plane, codes: NDArray[np.uint8]) -> Image.Image:
        return self._enlarged(plane, self.images[0], self.overview.pictures[0].greys[codes])

    def _enlarged(self, plane: Plane, blocks: Blocks, values: NDArray[np.uint8]) -> Image.Image:
        """A slice or a projection of `blocks` at the size of a panel."""
        axes = [plane.axes[2], plane.axes[0]]
        width, height = np.maximum(np.rint(self._mm[axes] * self._pixels_per_mm), 1).astype(int).tolist()
        corners = (np.array([np.zeros(3), self.labels.shape]) - blocks.start) / blocks.step
        padded = Image.fromarray(np.pad(np.ascontiguousarray(values), 1, "edge"))
        return padded.resize((width, height), Image.Resampling.BICUBIC, tuple(corners[:, axes].ravel() + 1))

    def _panel(self, plane: Plane, image: Image.Image, caption: str) -> Panel:
        size_mm = float(self._mm[plane.axes[2]]), float(self._mm[plane.axes[0]])
        return Panel(image, caption, self.orientation.sides(plane), size_mm)


def ruler_mm(width_mm: float) -> float:
    """A round length for the scale bar of a picture this wide."""
    decade = 10 ** np.floor(np.log10(width_mm / 3))
    return float(max(factor * decade for factor in (1, 2, 5) if factor * decade <= width_mm / 2.999))
