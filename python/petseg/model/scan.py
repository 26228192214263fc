"""A PET scan whose frames are read one at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base import runtime
from petseg._base.arrays import WHOLE, Box, spans
from petseg._base.limits import check_size
from petseg._base.units import number
from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.timing import Timing

Volume = NDArray[np.float32]
"""One value per voxel, shape (x, y, z), Fortran-ordered: its transpose is what the core takes."""


@dataclass(frozen=True)
class Selective:
    """A `Scan.read` that can also read only a box of some frames.

    Where a plain function wraps it, boxes are cut from that function's whole frames, and so stay right.
    """

    whole: Callable[[], Iterator[Volume]]
    parts: Callable[[range, Box], Iterator[Volume]]

    @classmethod
    def of(cls, parts: Callable[[range, Box], Iterator[Volume]], n_frames: int) -> "Selective":
        """For a source whose whole frames are read as any other part is."""
        return cls(lambda: parts(range(n_frames), WHOLE), parts)

    def __call__(self) -> Iterator[Volume]:
        return self.whole()


def parts_of(read: Callable[[], Iterator[Volume]], frames: range, box: Box) -> Iterator[Volume]:
    """A box of some successive frames. Each may be a view, and so need not be contiguous."""
    if isinstance(read, Selective):
        return read.parts(frames, box)
    return (frame[box] for frame in islice(read(), frames.start, frames.stop))


@dataclass(frozen=True)
class Subject:
    """Each is None where the source does not say. `sex` is DICOM's "M", "F" or "O"."""

    weight_kg: float | None = None
    height_m: float | None = None
    sex: str | None = None


@dataclass(frozen=True, eq=False)
class Scan:
    """Geometry, timing and units, and a way to read the frames. It may be larger than memory.

    Attributes:
        grid: Shape and affine.
        n_frames: 1 for a static scan.
        read: Starts a pass over the frames, in time order. They are borrowed, as `frames` explains.
        timing: None where the source does not say.
        units: Of the voxel values, such as "Bq/mL"; None where the source does not say.
        name: What output files are named after.
        metadata: Facts about the acquisition under their BIDS keys. Never anything that identifies the patient.
        subject: What SUV needs to know of the subject. It is written to no file.
        slice_times: Start and duration in seconds, shape (2, frames, z), where slices have their own: bed positions.
        reading_bytes: The memory that passes over the frames take.
        quick_parts: Whether reading the same `parts` again is better than keeping them.
        origins: For "format", "grid", "values", "timing", "units" and the like, where each came from.
        doubts: For a BIDS key that is left out of `metadata` because the evidence conflicts, the cause and the cure.
        suv_factors: What the source's values were multiplied by to give SUV, shape (frames, z); None if they were not.
        warnings: What the reader warned of when the scan was opened.
        bounds_suv: Whether SUV is refused for a weight or dose that the image contradicts.
    """

    grid: Grid
    n_frames: int
    read: Callable[[], Iterator[Volume]] = field(repr=False)
    timing: Timing | None = None
    units: str | None = None
    name: str = "scan"
    metadata: dict[str, Any] = field(default_factory=dict)
    subject: Subject = field(default=Subject(), repr=False)
    slice_times: NDArray[np.float64] | None = field(default=None, repr=False)
    reading_bytes: int = field(default=0, repr=False)
    origins: dict[str, str] = field(default_factory=dict, repr=False)
    doubts: dict[str, str] = field(default_factory=dict, repr=False)
    suv_factors: NDArray[np.float32] | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)
    bounds_suv: bool = field(default=True, repr=False)
    quick_parts: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.timing is not None and len(self.timing) != self.n_frames:
            raise PetsegError(
                f"The timing lists {len(self.timing)} frames but {self.name} has {self.n_frames}. "
                "Correct the timing, or give the times with --frames."
            )

    @classmethod
    def from_array(
        cls, array: ArrayLike, affine: ArrayLike | None = None, timing: Timing | None = None, units: str | None = None
    ) -> "Scan":
        """A scan from an array of shape (x, y, z) or (x, y, z, frames). Without `affine`, voxels are 1 mm cubes."""
        data = np.asarray(array)
        if data.ndim not in (3, 4) or data.size == 0 or data.dtype.kind not in "biuf":
            raise PetsegError(
                f"A scan is real numbers of shape (x, y, z) or (x, y, z, frames), not {data.dtype} of {data.shape}."
            )
        data = data if data.ndim == 4 else data[..., None]
        x, y, z, n_frames = data.shape
        check_size((x, y, z), n_frames, "The array")
        grid = Grid((x, y, z), np.eye(4) if affine is None else np.array(affine, np.float64), affine is not None)

        def read() -> Iterator[Volume]:
            return (np.asfortranarray(data[..., index], np.float32) for index in range(n_frames))

        return cls(grid, n_frames, read, timing, units)

    def frames(self, *, borrow: bool = False) -> Iterator[Volume]:
        """One pass over the frames. They may hold NaN, and must not be written to.

        With `borrow` they may be views of the scan's file, which is quicker. Do not hold those while the file changes.
        """
        return _counted(self.read() if borrow else map(_owned, self.read()), self.n_frames)

    def parts(self, box: Box) -> Iterator[Volume]:
        """One pass over a box of the frames, borrowed and perhaps not contiguous. Most formats read only that box."""
        return _counted(self.read_parts(range(self.n_frames), box), self.n_frames)

    def read_parts(self, frames: range, box: Box) -> Iterator[Volume]:
        """A box of some successive frames, without a report of progress."""
        if len(box) != 3 or not all(side and side.step == 1 for side in spans(box, self.grid.shape)):
            raise PetsegError(f"Cannot read {box} of {self.name}. Give three slices that hold voxels and have no step.")
        return parts_of(self.read, frames, box)

    def require_timing(self, purpose: str) -> Timing:
        """The timing, or an error that says how to give it."""
        if self.timing is None:
            raise PetsegError(
                f"{purpose} needs the frame times, and {self.name} has none. Put a BIDS sidecar with FrameTimesStart "
                "and FrameDuration beside it, or give them like --frames 30x10,15x60,4x300 (count x seconds)."
            )
        return self.timing

    def since_injection(self, purpose: str) -> Timing:
        """`require_timing`, counted from the injection where the scan says when that was."""
        timing, injection = self.require_timing(purpose), number(self.metadata.get("InjectionStart"))
        return Timing(timing.start - injection, timing.duration) if injection else timing


def _owned(frame: Volume) -> Volume:
    """A frame that is mapped from a file would crash the process once that file was written over."""
    source: Any = frame
    while isinstance(source, np.ndarray):
        source = source.base
    if isinstance(source, mmap):
        frame = frame.copy("F")
        frame.flags.writeable = False
    return frame


def _counted(frames: Iterator[Volume], count: int) -> Iterator[Volume]:
    for index, frame in enumerate(frames, 1):
        yield frame
        runtime.advance(index / count)
