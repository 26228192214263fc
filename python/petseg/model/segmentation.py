"""Regions on a grid."""

from collections import Counter
from colorsys import hsv_to_rgb
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._core import PetsegError
from petseg.api.editable import Editable
from petseg.model.edits import History, State
from petseg.model.grid import Grid
from petseg.model.hierarchy import Hierarchy
from petseg.model.runs import Packed

Labels = NDArray[np.uint32]
"""One region number per voxel, shape (x, y, z), Fortran-ordered. 0 is no region."""


def as_labels(values: ArrayLike) -> Labels:
    """`values` in the type and order of labels, which must hold them exactly."""
    array = np.asarray(values)
    with np.errstate(invalid="ignore"):
        labels = np.asfortranarray(array, np.uint32)
    if not np.can_cast(array.dtype, np.uint32) and (wrong := labels != array).any():
        raise PetsegError(f"Labels are whole numbers from 0, but these hold {array[wrong][0]}. Round or renumber them.")
    return labels


def default_color(label: int) -> str:
    """Hues step by the golden ratio, so near numbers differ."""
    rgb = hsv_to_rgb(label * 0.618034 % 1, (0.85, 0.6, 0.75)[label % 3], (0.95, 0.8)[label % 2])
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()


@dataclass(frozen=True, eq=False)
class Segmentation(Editable, Packed):
    """A label image, ours or anyone's. Its edits, such as `merge` and `rename`, return a changed copy.

    Attributes:
        labels: Region numbers, which need not be consecutive.
        grid: Shape and affine.
        names: The names of those regions that have one.
        colors: "#rrggbb" for those regions that have been given one.
        settings: What made it, as plain JSON values.
        hierarchy: Its finer and coarser levels, where the method has them.
        kept: The regions that were named or shaped by an edit, which a cut leaves alone.
        history: The edits, and the labels before them; None if there were never any.
    """

    _IMAGE = "labels"

    labels: Labels = field(repr=False)
    grid: Grid
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    hierarchy: Hierarchy | None = None
    kept: frozenset[int] = frozenset()
    history: History | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", as_labels(self.labels))

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The number of voxels in each region that has any, in label order."""
        if "runs" in vars(self):
            return self.runs.sizes
        regions = _core.Regions(self.labels.ravel("F"))
        return dict(zip(regions.labels, regions.sizes, strict=True))

    @property
    def state(self) -> State:
        return State(self.runs, self.names, self.colors, self.kept)

    @property
    def past(self) -> History:
        """The history, which without edits begins here."""
        return self.history or History(self.state)

    @classmethod
    def from_state(cls, state: State, grid: Grid, **others: Any) -> "Segmentation":
        made = cls(cls.UNFILLED, grid, state.names, state.colors, kept=state.kept, **others)
        return made.holding(state.runs, grid.shape)

    def with_state(self, state: State) -> "Segmentation":
        return self.from_state(state, self.grid, settings=self.settings, hierarchy=self.hierarchy, history=self.history)

    def having(self, **fields: Any) -> "Segmentation":
        """`dataclasses.replace` for anything but the labels, which stay packed."""
        return replace(self, labels=self.UNFILLED, **fields).holding(self.runs, self.shape)

    @property
    def _present(self) -> "Segmentation":
        return self

    def following(self, segmentation: "Segmentation") -> "Segmentation":
        return segmentation

    def name(self, label: int) -> str:
        """The region's name, which heads its column of curves. A name that is not its alone gets its number."""
        return self._unique_names.get(label, f"segment_{label}")

    def color(self, label: int) -> str:
        """The region's colour as "#rrggbb"."""
        return self.colors.get(label) or default_color(label)

    @cached_property
    def _unique_names(self) -> dict[int, str]:
        unnamed = (f"segment_{label}" for label in self.sizes if label not in self.names) if self.names else ()
        uses = Counter(["frame_start", "frame_end", *self.names.values(), *unnamed])
        unique = {}
        for label, name in self.names.items():
            while uses[name] > (name == self.names[label]):
                name = f"{name}_{label}"
            unique[label] = name
        return unique
