"""A label image with what is known of each region: the data of a `Segmentation`, which its edits work on."""

from collections import Counter
from colorsys import hsv_to_rgb
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core
from petseg._core import PetsegError
from petseg.model.anatomy import organ_named
from petseg.model.edits import Columns, Edit, History, State
from petseg.model.grid import Grid
from petseg.model.hierarchy import Hierarchy
from petseg.model.runs import Runs

Labels = NDArray[np.uint32]
"""One region number per voxel, shape (x, y, z), Fortran-ordered. 0 is no region."""

OWN_COLUMNS = ("organ", "evidence", "subject")
"""The columns that petseg fills. Any other is the user's."""
NO_ORGAN = "n/a"
"""In the column `organ`: the region is no organ, whatever its name suggests."""


def as_labels(values: ArrayLike) -> Labels:
    """`values` in the type and order of labels, which must hold them exactly."""
    array = np.asarray(values)
    with np.errstate(invalid="ignore"):
        labels = np.asfortranarray(array, np.uint32)
    if not np.can_cast(array.dtype, np.uint32) and (wrong := labels != array).any():
        raise PetsegError(f"Labels are whole numbers from 0, but these hold {array[wrong][0]}. Round or renumber them.")
    return labels


def as_volume(labels: ArrayLike) -> Labels:
    """`as_labels` for an image of three dimensions."""
    if np.ndim(labels) != 3:
        raise PetsegError(f"Labels have shape (x, y, z), not {np.shape(labels)}. For one slice, add an axis.")
    return as_labels(labels)


def components(labels: ArrayLike, connectivity: int = 6) -> Labels:
    """Give each connected piece of each region its own number, from 1 in order of the first voxel.

    Args:
        labels: A label image or a mask, shape (x, y, z). 0 stays 0.
        connectivity: Voxels touch at a face (6), also at an edge (18), or also at a corner (26).
    """
    array = np.asarray(labels)
    image = np.asfortranarray(array) if array.dtype == bool and array.ndim == 3 else as_volume(array)
    pieces = np.zeros(image.shape, np.uint32, order="F")
    _core.connected_components(image.T, connectivity, pieces.T)
    return pieces


def default_color(label: int) -> str:
    """Hues step by the golden ratio, so near numbers differ."""
    rgb = hsv_to_rgb(label * 0.618034 % 1, (0.85, 0.6, 0.75)[label % 3], (0.95, 0.8)[label % 2])
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()


@dataclass(frozen=True, eq=False, repr=False)
class LabelMap:
    """The fields of a `Segmentation`, which describes them. The image is held run-length encoded, as `runs`."""

    grid: Grid
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    hierarchy: Hierarchy | None = None
    kept: frozenset[int] = frozenset()
    history: History | None = None
    _: KW_ONLY
    columns: Columns = field(default_factory=dict)
    runs: Runs

    @cached_property
    def labels(self) -> Labels:
        """Region numbers, which need not be consecutive. Shape (x, y, z), read-only; 0 is background."""
        image = self.runs.image(self.grid.shape)
        image.flags.writeable = False
        return image

    @property
    def narrow_labels(self) -> NDArray[np.unsignedinteger]:
        """`labels` in the smallest type that holds them. They are decoded anew each time."""
        return self.runs.image(self.grid.shape, np.min_scalar_type(self.runs.values.max()))

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the grid."""
        return self.grid.shape

    @property
    def sizes(self) -> dict[int, int]:
        """The number of voxels in each region that has any, in label order."""
        return self.runs.sizes

    @property
    def edits(self) -> tuple[Edit, ...]:
        """What has been done to the labels that the method made, in order."""
        return self.history.edits if self.history else ()

    def name(self, label: int) -> str:
        """The region's name, which heads its column of curves. A shared name gets the subject or the label added."""
        return self._unique_names.get(label, f"segment_{label}")

    def color(self, label: int) -> str:
        """The region's colour as "#rrggbb"."""
        return self.colors.get(label) or default_color(label)

    def organ(self, label: int) -> str | None:
        """The organ that the region is, or is a part of: the one in its column, or else the one that it is named."""
        organ = self.columns.get("organ", {}).get(label) or organ_named(self.names.get(label, ""))
        return None if organ == NO_ORGAN else organ

    def row(self, label: int) -> dict[str, str | None]:
        """The region's cell in each further column. `organ` and `evidence` are always among them."""
        cells = {title: self.columns[title].get(label) for title in self.columns if title not in ("organ", "evidence")}
        organ = self.organ(label)
        evidence = self.columns.get("evidence", {}).get(label) or ("named" if organ else None)
        return {"organ": organ, "evidence": evidence, **cells}

    @cached_property
    def organs(self) -> dict[str, tuple[int, ...]]:
        """Each organ's regions. With several animals, the keys are like `liver_subject2`."""
        organs: dict[str, tuple[int, ...]] = {}
        for label in self.sizes:
            if organ := self.organ(label):
                key = organ + self._subject_suffixes.get(label, "")
                organs[key] = (*organs.get(key, ()), label)
        return organs

    @cached_property
    def _subject_suffixes(self) -> dict[int, str]:
        subjects = self.columns.get("subject", {})
        several = len(set(subjects.values())) > 1
        return {label: f"_subject{subject}" for label, subject in subjects.items()} if several else {}

    @cached_property
    def _unique_names(self) -> dict[int, str]:
        shared = {name for name, count in Counter(self.names.values()).items() if count > 1 or organ_named(name)}
        titles = {n: name + self._subject_suffixes.get(n, "") * (name in shared) for n, name in self.names.items()}
        unnamed = (f"segment_{label}" for label in self.sizes if label not in titles) if titles else ()
        uses = Counter(["frame_start", "frame_end", *titles.values(), *unnamed])
        unique = {}
        for label, title in titles.items():
            while uses[title] > (title == titles[label]):
                title = f"{title}_{label}"
            unique[label] = title
        return unique

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the decoded image, which would come back writable."""
        return {name: value for name, value in vars(self).items() if name != "labels"}


def state_of(labels: LabelMap) -> State:
    """What edits change. `replace(other, **state._asdict())` puts it back."""
    return State(labels.runs, labels.names, labels.colors, labels.kept, labels.columns)


def history_of(labels: LabelMap) -> History:
    """The history, which begins here if there have been no edits."""
    return labels.history or History(state_of(labels))
