"""The curves of anyone's labels."""

from dataclasses import replace

import numpy as np

from petseg import regions
from petseg._base import notes, runtime
from petseg._core import PetsegError
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames
from petseg.model.curves import Curves
from petseg.prepare.suv import SuvOptions
from petseg.store.contents import facts_of


def tacs(
    scan: ScanSource,
    labels: LabelSource,
    *,
    frames: Frames | None = None,
    suv: bool = False,
    weight: float | None = None,
    dose: float | None = None,
) -> Curves:
    """Each region's mean in each frame of the scan, leaving out voxels that hold NaN.

    Args:
        scan: A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan.
        labels: A path, an image, a Segmentation or a Result on any grid, or an array on the scan's.
        frames: The frame times, in place of those found.
        suv: Give the curves as body-weight SUV.
        weight, dose: For SUV, in kg and in MBq at injection. Default: the scan's own.

    Example:
        >>> petseg.tacs("rat_pet.nii.gz", "atlas.nii.gz")["liver"]
    """
    with notes.recorded() as heard:
        opened = SuvOptions(suv, weight, dose).apply(load_scan(scan, frames=frames, keep=False))
        segmentation = load_labels(labels, opened.grid)
        if not segmentation.sizes:
            raise PetsegError("The labels hold no region: every voxel is 0. Check that it is the right label image.")
        with runtime.stage("Measuring the curves"):
            curves = regions.curves(opened, segmentation)
        if not np.isfinite(curves.values).any():
            raise PetsegError("The scan holds only NaN in every region. Check it, and that the labels belong to it.")
    return replace(curves, metadata=facts_of(opened), warnings=notes.joined(opened.warnings, heard))
