"""The largest inputs that are accepted: far above real scans, and low enough that a damaged header is refused."""

from collections.abc import Sequence
from math import prod

from petseg._core import PetsegError

MAX_AXIS = 16_384
MAX_VOXELS = 2**30
MAX_FRAMES = 10_000
MAX_LABEL = 1_000_000
MAX_NAME = 1000  # characters that an edit gives a region
MAX_PARCELS = 10_000  # for the methods that hold the distances of all pairs
MAX_RUNS = 100_000  # of a comparison, for each scan
MAX_TEXT_BYTES = 32 * 2**20


def check_size(shape: Sequence[int], n_frames: int, what: str) -> None:
    """Refuse dimensions that are impossible or past the limits, before anything is allocated for them."""
    size = " x ".join(map(str, shape))
    if min(*shape, n_frames) < 1:
        raise PetsegError(f"{what} claims {size} voxels and {n_frames} frames. It is damaged: export it again.")
    if max(shape) > MAX_AXIS or prod(shape) > MAX_VOXELS or n_frames > MAX_FRAMES:
        raise PetsegError(
            f"{what} claims {size} voxels and {n_frames} frames, past the limit of {MAX_AXIS} voxels an axis, "
            f"{MAX_VOXELS} a frame and {MAX_FRAMES} frames. If it is not damaged, crop it or merge frames."
        )
