"""Any scan as SUV."""

from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.text.timing_files import Frames
from petseg.model.scan import Scan
from petseg.prepare import suv

__all__ = ["to_suv"]


def to_suv(
    scan: ScanSource,
    *,
    weight_kg: float | None = None,
    dose_mbq: float | None = None,
    frames: Frames | None = None,
    check: bool = True,
) -> Scan:
    """The scan as body-weight SUV in g/mL. What it does not state is asked for, and never assumed.

    Args:
        scan: A path, a nibabel image or a Scan, in a unit of activity per millilitre or in another kind of SUV.
        weight_kg: In place of the scan's own.
        dose_mbq: The activity at the time of injection, in place of the scan's own.
        frames: The frame times, in place of those found.
        check: While the frames are first read, refuse a weight or dose that the image contradicts.

    Example:
        >>> petseg.tacs(petseg.to_suv("rat_pet.nii.gz", weight_kg=0.31), "organs.nii.gz")["liver"]
    """
    return suv.to_suv(load_scan(scan, frames=frames), weight_kg=weight_kg, dose_mbq=dose_mbq, check=check)
