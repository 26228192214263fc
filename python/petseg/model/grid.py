"""Where voxels lie in the world."""

from dataclasses import dataclass, field
from itertools import permutations
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base.arrays import Box
from petseg._core import PetsegError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the world of DICOM and ITK to that of NIfTI, and back."""


class Forms(NamedTuple):
    """What a NIfTI header says besides the affine. Images on its grid repeat it, and so overlay it in any program.

    Attributes:
        sform_code, qform_code: The space that each form leads to, such as 1 for the scanner's and 4 for MNI.
        qform: In millimetres, where it differs from the sform. Programs built on ITK may then use it instead.
        unit: The unit of length in the file.
    """

    sform_code: int = 1
    qform_code: int = 1
    qform: NDArray[np.float64] | None = None
    unit: str = "mm"


@dataclass(frozen=True, eq=False)
class Grid:
    """A volume's shape (x, y, z) and the affine from voxel indices to RAS millimetres.

    Attributes:
        oriented: False where the source does not say which way the axes run, so that left and right are unknown.
        placed: False where the origin is only petseg's convention. Default: as `oriented`.
        forms: The rest of a NIfTI header's geometry.
        world: DICOM's FrameOfReferenceUID, which is the same for images whose positions can be compared.
        pairing: "voxel" or "position": how labels are laid on this grid where the headers leave that open.
    """

    shape: tuple[int, int, int]
    affine: NDArray[np.float64]
    oriented: bool = True
    placed: bool | None = None
    forms: Forms = field(default=Forms(), repr=False)
    world: str | None = field(default=None, repr=False)
    pairing: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        affine = np.array(self.affine, np.float64)
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        object.__setattr__(self, "placed", self.oriented if self.placed is None else self.placed)
        if affine.shape != (4, 4):
            raise PetsegError(f"An affine has shape (4, 4), not {affine.shape}.")
        if not ((np.abs(affine) < 1e9).all() and self.voxel_mm3 > 1e-6 * self.voxel_mm.prod() > 0):
            raise PetsegError(
                f"The affine {affine[:3].tolist()} gives the voxels no proper size or direction. Correct the header."
            )

    @classmethod
    def centred(cls, shape: tuple[int, int, int], step_mm: ArrayLike, *, oriented: bool = False) -> "Grid":
        """A grid around the origin whose axes advance by `step_mm` to the right, the front and the head."""
        step = np.asarray(step_mm, np.float64)
        affine = np.diag([*step, 1.0])
        affine[:3, 3] = -np.nan_to_num(step, posinf=0, neginf=0) * (np.array(shape) - 1) / 2
        return cls(shape, affine, oriented, placed=False)

    @classmethod
    def unknown(cls, shape: tuple[int, int, int], voxel_mm: ArrayLike) -> "Grid":
        """The grid of an image that has voxel sizes alone, where nibabel shows such an image."""
        return cls.centred(shape, np.multiply(voxel_mm, (-1, 1, 1)))

    @property
    def n_voxels(self) -> int:
        return prod(self.shape)

    @property
    def axes(self) -> str:
        """The side of the body that each axis runs towards, such as "LPS"."""
        columns = self.affine[:3, :3].T
        nearest = np.abs(columns).argmax(axis=1)
        return "".join(("RAS" if step[axis] > 0 else "LPI")[axis] for step, axis in zip(columns, nearest, strict=True))

    @property
    def upright(self) -> tuple[tuple[int, ...], tuple[slice, ...]]:
        """The order of axes, and then the flips, after which they run to the feet, to the back and to the left."""
        towards = (self.affine[:3, :3] / self.voxel_mm)[::-1]
        order = max(permutations(range(3)), key=lambda order: abs(towards[(0, 1, 2), order]).sum())
        return order, tuple(slice(None, None, -1 if towards[at, axis] > 0 else 1) for at, axis in enumerate(order))

    @property
    def voxel_mm(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def cropped(self, box: Box) -> "Grid":
        """The grid of the voxels in `box`."""
        affine = self.affine.copy()
        affine[:, 3] = affine @ [*(side.start for side in box), 1]
        x, y, z = (side.stop - side.start for side in box)
        return Grid((x, y, z), affine, self.oriented)

    def matches(self, other: "Grid") -> bool:
        """Whether the voxels of both coincide, to within what a NIfTI header's float32 keeps."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, 1e-6, 1e-3 * self.voxel_mm.min())
