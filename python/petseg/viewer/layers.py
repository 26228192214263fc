"""A session's layers in a napari viewer."""

from typing import Any

import numpy as np
from napari.utils import CyclicLabelColormap
from numpy.typing import NDArray

from petseg.io.labels.label_tables import rgb_color
from petseg.model.segmentation import Segmentation
from petseg.viewer.planes import Movie, Planes
from petseg.viewer.session import Session

_SPARE_COLORS = 2000


class Layers:
    """The scan, the regions' outlines, the selected region and a crosshair. They hold only what `Planes` shows."""

    def __init__(self, viewer: Any, session: Session) -> None:
        self.planes, self._point = Planes(session.labels, session.result.overview), session.point
        self.movie = Movie(session.result, self.planes, session.point)
        self._colored: tuple[int, dict[int, str]] = (0, {})
        blank = np.zeros(self.planes.shape, np.uint16)
        name = "scan" if session.result.scan else "mean of each parcel (no scan)"
        top = max(self.movie.top, 1e-12)
        self.image = viewer.add_image(
            self.movie, name=name, contrast_limits=(0, top), gamma=0.7, rgb=False, cache=False
        )
        self.image.contrast_limits_range = (
            0,
            max(float(np.nanmax(session.result.curves.values, initial=4 * top)), top) * 1.5,
        )
        self.selected = viewer.add_labels(blank, name="selected", opacity=0.4)
        self.regions = viewer.add_labels(blank, name="regions", opacity=0.8)
        ticks = self.planes.crosshair(session.point)
        self.crosshair = viewer.add_vectors(
            ticks, name="crosshair", edge_color="red", edge_width=3, vector_style="line"
        )
        places, letters = self.planes.sides()
        sides = viewer.add_points(places, name="sides", size=0, text={"string": letters, "color": "white", "size": 11})
        self.all = [self.image, self.selected, self.regions, self.crosshair, sides]
        viewer.dims.axis_labels = ("frame", "", "")
        viewer.layers.selection.active = self.image
        viewer.reset_view()

    def show(self, session: Session) -> None:
        if session.point != self._point:
            self._point, self.movie.index = session.point, self.planes.index(session.point)
            self.crosshair.data = self.planes.crosshair(session.point)
            self.image.refresh()
        self._color(session.labels)
        picture = self.picture = session.labels.runs.at(self.movie.index.clip(0)) * (self.movie.index >= 0)
        if self._colored[0] < 2**16:  # for wider labels napari first compiles a loop, which takes seconds
            picture = picture.astype(np.uint16)
        hottest = self.movie.hottest
        in_front = (hottest >= 0) & (session.labels.runs.at(hottest.clip(0)) == session.selected)
        selected = (session.selected * (in_front | (picture == session.selected))).astype(picture.dtype)
        for layer, data in ((self.regions, _outlines(picture)), (self.selected, selected)):
            if not np.array_equal(layer.data, data):
                layer.data = data
        self.regions.editable = self.selected.editable = False  # napari's own brush would reach no result

    def voxel_at(self, position: tuple[float, ...], shape: tuple[int, int, int]) -> tuple[int, ...] | None:
        """The voxel under a position in the viewer; None beside the pictures."""
        row, column = (round(along) for along in position[-2:])
        if not (0 <= row < self.planes.shape[0] and 0 <= column < self.planes.shape[1]):
            return None
        index = max(self.movie.index[row, column], self.movie.hottest[row, column])
        return None if index < 0 else tuple(map(int, np.unravel_index(index, shape, order="F")))

    def axis_at(self, position: tuple[float, ...]) -> int | None:
        return self.planes.axis_at(*(round(along) for along in position[-2:]))

    def dab(self, position: tuple[float, ...], radius_mm: float, label: int) -> None:
        """Show where the brush is, until the next `show`."""
        rows, columns = np.ogrid[: self.planes.shape[0], : self.planes.shape[1]]
        near = np.hypot(rows - position[-2], columns - position[-1]) <= radius_mm / self.planes.pixel_mm
        self.selected.data = np.where(near & (self.movie.index >= 0), label, self.selected.data)

    def _color(self, labels: Segmentation) -> None:
        """Colours are made ahead for the numbers that a cut may use, since napari is slow to take new ones."""
        highest = max(labels.sizes, default=1)
        if highest > self._colored[0] or labels.colors != self._colored[1]:
            self._colored = (highest + _SPARE_COLORS, labels.colors)
            colors = np.zeros((self._colored[0] + 1, 4))
            colors[1:] = [(*rgb_color(labels.color(label)), 255) for label in range(1, len(colors))]
            self.regions.colormap = self.selected.colormap = CyclicLabelColormap(
                colors=colors / 255, background_value=0
            )


def _outlines(picture: NDArray) -> NDArray:
    """Several times quicker than the layer's own contours."""
    around = np.pad(picture, 1, "edge")
    sides = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return picture * np.any([side != picture for side in sides], axis=0)
