"""The curves of anyone's labels."""

from petseg import regions
from petseg._base import runtime
from petseg._core import PetsegError
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames
from petseg.model.curves import Curves


def tacs(scan: ScanSource, labels: LabelSource, *, frames: Frames | None = None) -> Curves:
    """Each region's mean in each frame of the scan, leaving out voxels that hold NaN.

    Args:
        scan: A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan.
        labels: A path, an image, a Segmentation or a Result on any grid, or an array on the scan's.
        frames: The frame times, in place of those found.

    Example:
        >>> petseg.tacs("rat_pet.nii.gz", "atlas.nii.gz")["liver"]
    """
    scan = load_scan(scan, frames=frames, keep=False)
    segmentation = load_labels(labels, scan.grid)
    if not segmentation.sizes:
        raise PetsegError("The labels hold no region: every voxel is 0. Check that it is the right label image.")
    with runtime.stage("Measuring the curves"):
        return regions.curves(scan, segmentation)
