"""Class curves for supervised clustering, from labelled scans."""

from collections.abc import Sequence
from dataclasses import replace

from petseg import bodies, supervised
from petseg._base.runtime import stage
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames
from petseg.model.settings import SettingsError
from petseg.supervised import Classes


def make_classes(
    scans: Sequence[ScanSource],
    labels: Sequence[LabelSource],
    masks: Sequence[LabelSource] | None = None,
    *,
    use: Sequence[str] | None = None,
    blood_voxels: int = 0,
    frames: Frames | None = None,
) -> Classes:
    """Each labelled tissue's z-scored curve, averaged over the scans.

    Args:
        scans: A list of paths, arrays, nibabel images or Scans. Their frame times may differ.
        labels: One label image for each scan. Classes are matched by name, or by number where they have none.
        masks: For each scan, what its frames are z-scored over, such as the brain. Default: the body.
        use: The names of the classes to keep, in order. Default: all those of the first scan.
        blood_voxels: Add a class "blood" from this many voxels, the brightest of the first 90 s. 40 suits a brain.
        frames: The frame times of every scan, in place of those found.

    Example:
        >>> classes = petseg.make_classes(["a_pet.nii", "b_pet.nii"], ["a_dseg.nii", "b_dseg.nii"])
        >>> petseg.segment("c_pet.nii", method="supervised", classes=classes)
    """
    lists = [scans, labels, *([] if masks is None else [masks])]
    if not all(isinstance(given, list | tuple) and len(given) == len(scans) > 0 for given in lists):
        raise SettingsError("Give a list of scans, and for each of them one label image and, if any, one mask.")
    subjects = []
    for index, source in enumerate(scans):
        with stage(f"Measuring scan {index + 1} of {len(scans)}"):
            scan = load_scan(source, frames=frames)
            scan.require_timing("Making class curves")
            tissues = load_labels(labels[index], scan.grid)
            mask = bodies.find(scan).mask if masks is None else load_labels(masks[index], scan.grid).labels > 0
            subjects.append(supervised.measure_classes(scan, tissues, mask, use, blood_voxels))
        use = subjects[0].names[:-1] if blood_voxels else subjects[0].names
    return replace(supervised.average_classes(subjects), mask="body" if masks is None else "given")
