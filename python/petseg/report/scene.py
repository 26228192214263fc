"""A result as projections and slices, upright and at the true aspect, whatever the order of the scan's axes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from petseg import _core
from petseg.features import bounding_box
from petseg.qc.overview import enclosing
from petseg.report.findings import Findings, overview_of

MOST_REGIONS = 1000
"""That are listed and drawn in projections. Slices outline all."""

_PIXELS = 300_000
_SHADOW_PIXELS = 24_000_000


class Plane(NamedTuple):
    """A way to look at the body, whose axes here run from head to feet, from front to back and from right to left.

    Attributes:
        name: Of its slices.
        view: Of its projections.
        axes: Those that run down the picture, into it and across it.
        sides: The letters at the picture's left and right.
    """

    name: str
    view: str
    axes: tuple[int, int, int]
    sides: str


PLANES = (
    Plane("Coronal", "front", (0, 1, 2), "RL"),
    Plane("Sagittal", "side", (0, 2, 1), "AP"),
    Plane("Transaxial", "below", (1, 0, 2), "RL"),
)


@dataclass(frozen=True)
class Panel:
    """One picture, with square pixels.

    Attributes:
        image: In colour or grey.
        caption: What it shows.
        sides: What to write at its left and its right.
        size_mm: Its width and height.
        labels: The region at each voxel, where it shows regions.
    """

    image: Image.Image
    caption: str
    sides: tuple[str, ...]
    size_mm: tuple[float, float]
    labels: NDArray[np.uint32] | None = None


class Shadow(NamedTuple):
    """One region in a projection: its corner in pixels, and from there its thickness as a share of its greatest."""

    top: int
    left: int
    thickness: NDArray[np.float32]


class Scene:
    """The subject, cropped and turned as radiologists view it: its right is on the left of the picture."""

    def __init__(self, result: Findings, pixels: int = _PIXELS) -> None:
        """`pixels` is the area of the largest picture."""
        self.overview, self.segmentation, curves = overview_of(result), result.segmentation, result.curves
        grid, labels = self.segmentation.grid, self.segmentation.labels
        boxes = [bounding_box(labels, 1)] if curves.labels else []  # type: ignore[arg-type]
        box = enclosing([self.overview.box, *boxes], grid.shape)
        self._order, flips = grid.upright
        self.labels = labels[box].transpose(self._order)[flips]
        self.grey = self.overview.window(box).transpose(self._order)[flips]
        self._indices = [
            range(grid.shape[axis])[box[axis]][flip] for axis, flip in zip(self._order, flips, strict=True)
        ]
        self._mm = np.take(grid.voxel_mm, self._order) * self.labels.shape

        areas = {plane: self._mm[plane.axes[0]] * self._mm[plane.axes[2]] for plane in PLANES}
        wide = [plane for plane in PLANES if min(np.delete(self.labels.shape, plane.axes[1])) > 3]
        self.planes = wide or [max(PLANES, key=areas.__getitem__)]
        self.views = self.planes[:2]
        self._pixels_per_mm = min(np.sqrt(pixels / max(areas[p] for p in self.planes)), 2000 / self._mm.max())

        named = np.isin(curves.labels, list(self.segmentation.names))
        self.columns = np.sort(np.lexsort((-curves.volumes_mm3, ~named))[:MOST_REGIONS])
        """Of the curves: those of the regions that are listed, the named and the largest first."""
        self.listed = [curves.labels[column] for column in self.columns]
        self._volumes = curves.volumes_mm3[self.columns]
        self._brightness = np.sqrt(np.clip(np.nan_to_num(curves.means[self.columns]) / self.overview.top, 0, None))
        self._step = int(np.ceil(np.sqrt(max(len(self.listed), 1) * self._largest_face() / _SHADOW_PIXELS)))

    def _largest_face(self) -> int:
        return int(np.prod(sorted(self.labels.shape)[1:]))

    def projections(self) -> list[Panel]:
        """The mean image's maximum along each ray, and then the regions, from the front and the side."""
        return [draw(plane) for draw in (self.maximum, self.glass) for plane in self.views]

    def maximum(self, plane: Plane) -> Panel:
        return self._panel(plane, self._maximum[plane], f"Maximum, {plane.view}")

    def glass(self, plane: Plane) -> Panel:
        """The regions as tinted glass, the more active in front and the more opaque."""
        rows, _, columns = self._thickness[plane].shape
        behind = self._maximum[plane][:: self._step, :: self._step, None] * np.full(3, 0.42, np.float32)
        colours, front = np.ascontiguousarray(behind), np.zeros((rows, columns), np.uint32)
        # Whatever is no more active than most of the body stays nearly clear.
        order = np.argsort(self._brightness, kind="stable")
        shares = np.cumsum(self._volumes[order]) / self._volumes.sum()
        low, high = np.interp((0.6, 0.985), shares, self._brightness[order]) if self.listed else (0, 0)
        for region in order:
            top, left, thickness = self.shadows[plane][region]
            box = np.s_[top : top + thickness.shape[0], left : left + thickness.shape[1]]
            rank = np.clip((self._brightness[region] - low) / (high - low), 0, 1) if high > low else 1
            opacity = np.minimum(2.5 * thickness, 1) * np.float32(0.07 + 0.88 * rank**1.5)
            shaded = (0.55 + 0.45 * np.sqrt(thickness))[..., None] * self._colour(self.listed[region])
            colours[box] += opacity[..., None] * (shaded - colours[box])
            front[box][thickness > 0.1] = self.listed[region]
        return self._panel(plane, colours.astype(np.uint8), f"Regions, {plane.view}", front)

    def slices(self, plane: Plane, count: int) -> list[Panel]:
        """Slices spread over the body, each moved a little to where it best cuts the active regions."""
        axis = plane.axes[1]
        view = next((view for view in self.views if view.axes[1] != axis), None)
        if view is None or not self.listed:
            return [self.slice(plane, index) for index in range(self.labels.shape[axis])[:count]]
        areas = self._thickness[view].sum(axis=2) if view.axes[0] == axis else self._thickness[view].sum(axis=0).T
        merit = areas / np.maximum(areas.max(axis=0), 1) @ (np.minimum(self._brightness, 1) ** 2 + 0.01)
        share = np.cumsum(merit) / merit.sum()
        edges = np.searchsorted(share, np.linspace(0.02, 0.98, count + 1))
        bands = [(low + (high - low) // 4, high - (high - low) // 4) for low, high in pairwise(edges)]
        best = sorted({low + int(merit[low : max(high, low + 1)].argmax()) for low, high in bands})
        return [self.slice(plane, index * self._step) for index in best]

    def slice(self, plane: Plane, index: int) -> Panel:
        """A slice of the mean image with the regions' outlines. The caption counts as the scan does, from 0."""
        labels, grey = self.labels.transpose(plane.axes)[:, index], self.grey.transpose(plane.axes)[:, index]
        axis = plane.axes[1]
        caption = f"{plane.name}, {'xyz'[self._order[axis]]} = {self._indices[axis][index]}"
        panel = self._panel(plane, grey, caption, labels)
        large = np.empty(panel.image.size[::-1], np.uint32)
        _core.enlarge_labels(labels, large)
        border = np.zeros(large.shape, bool)
        # Wider lines where the voxels leave room for them.
        gap = 2 if large.size > 16 * labels.size else 1
        for before, after in (np.s_[:-gap, gap:], ((..., np.s_[:-gap]), (..., np.s_[gap:]))):
            differ = large[before] != large[after]
            border[before] |= differ
            border[after] |= differ
        pixels = np.flatnonzero(border)
        pixels = pixels[large.ravel()[pixels] > 0]
        present, which = np.unique(large.ravel()[pixels], return_inverse=True)
        image = np.array(panel.image.convert("RGB"))
        image.reshape(-1, 3)[pixels] = np.reshape([self._colour(label) for label in present.tolist()], (-1, 3))[which]
        return Panel(Image.fromarray(image), caption, panel.sides, panel.size_mm, labels)

    @cached_property
    def shadows(self) -> dict[Plane, list[Shadow]]:
        """Each listed region in each view."""
        return {
            plane: [_shadow(region) for region in counts.transpose(1, 0, 2)]
            for plane, counts in self._thickness.items()
        }

    def shadow_shape(self, plane: Plane) -> tuple[int, ...]:
        """The rows and columns of the projection in which the shadows lie."""
        return self._thickness[plane].shape[::2]

    @cached_property
    def _maximum(self) -> dict[Plane, NDArray[np.uint8]]:
        return {plane: self.grey.transpose(plane.axes).max(axis=1) for plane in self.planes}

    @cached_property
    def _thickness(self) -> dict[Plane, NDArray[np.uint16]]:
        found = {}
        for plane in self.views:
            labels = self.labels.transpose(plane.axes)
            rows, _, columns = -(-np.array(labels.shape) // self._step)
            found[plane] = np.zeros((rows, len(self.listed), columns), np.uint16)
            _core.thickness(labels, self.listed, self._step, found[plane])
        return found

    def _colour(self, label: int) -> NDArray[np.uint8]:
        return np.frombuffer(bytes.fromhex(self.segmentation.color(label)[1:7]), np.uint8)

    def _panel(
        self, plane: Plane, values: NDArray[np.uint8], caption: str, labels: NDArray[np.uint32] | None = None
    ) -> Panel:
        width, height = float(self._mm[plane.axes[2]]), float(self._mm[plane.axes[0]])
        size = max(round(width * self._pixels_per_mm), 1), max(round(height * self._pixels_per_mm), 1)
        image = Image.fromarray(np.ascontiguousarray(values)).resize(size, Image.Resampling.BICUBIC)
        sides = tuple(side if self.segmentation.grid.oriented else f"{side}?" for side in plane.sides)
        return Panel(image, caption, sides, (width, height), labels)


def _shadow(counts: NDArray[np.uint16]) -> Shadow:
    rows = np.flatnonzero(counts.any(axis=1))
    if not len(rows):
        return Shadow(0, 0, np.zeros((1, 1), np.float32))
    band = counts[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(band.any(axis=0))
    part = band[:, columns[0] : columns[-1] + 1]
    return Shadow(int(rows[0]), int(columns[0]), np.divide(part, part.max(), dtype=np.float32))


def ruler_mm(width_mm: float) -> float:
    """A round length for the scale bar of a picture this wide."""
    decade = 10 ** np.floor(np.log10(width_mm / 3))
    return float(max(factor * decade for factor in (1, 2, 5) if factor * decade <= width_mm / 2.999))
