"""The input function from the image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from petseg import bodies, organs, pvc
from petseg._base import notes, runtime
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.features import Mask
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.blood import BloodSource, load_blood
from petseg.io.text.timing_files import Frames
from petseg.kinetics import input_function
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError
from petseg.store import derivatives
from petseg.store.blood import write_input_function
from petseg.store.contents import AnyContents, facts_of
from petseg.store.folder import add, check_free

_UNNAMED = 10_000
"""Added to a subject's number, it is the label of that subject's body outside the organs."""


class InputFunction(input_function.InputFunction):
    __doc__ = input_function.InputFunction.__doc__

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write all the files of docs/input-function.md or none. `force` overwrites earlier ones."""
        from petseg.report.blood import page

        def write(base: Path) -> None:
            write_input_function(base, self)
            derivatives.write_segmentation(base, self.voxels, self.blood.units)
            derivatives.file(base, "report.html").write_text(page(self), "utf-8", newline="\n")

        base = Path(folder).expanduser() / prefix(self.name, self.subject)
        check_free(base.parent, base.name, force=force)
        add(base, write, force=force, labels=self.voxels)


def blood(
    scan: ScanSource,
    fwhm: float | Sequence[float] | str,
    *,
    region: LabelSource | None = None,
    label: int | str | None = None,
    mask: LabelSource | None = None,
    subject: int | None = None,
    samples: BloodSource | None = None,
    population: BloodSource | None = None,
    inner_percent: float = input_function.Options.inner_percent,
    frames: Frames | None = None,
    threads: int | None = None,
) -> InputFunction:
    """Find the arterial blood pool, or take `region`, and give its curve corrected for partial volume.

    A curve that is not blood, or that spill, motion or a failed frame has spoilt, is refused.

    Args:
        scan: A path, an array of shape (x, y, z, frames), a nibabel image or a Scan.
        fwhm: The resolution of the reconstructed image in mm: one width, one for each of its axes, or "auto".
        region: The pool's outline, or a label image that holds it, on any grid. Default: it is found.
        label: The pool's number or name, where `region` has several. The others then help the correction.
        mask: Look for the pool only where this is not 0.
        subject: The number of one of several animals, as `segment` counts them.
        samples: A blood file with late samples of whole blood, which mend a curve that spill or motion has spoilt.
        population: A blood file with a typical curve. It is scaled to the samples or the image, and fills their gaps.
        inner_percent: Average this percentage of the pool, the least affected by spill.
        frames: The frame times, in place of those found.
        threads: How many to use; the result does not depend on it. Default: every CPU allowed.

    Example:
        >>> curve = petseg.blood("water_pet.nii.gz", fwhm="auto")
        >>> curve.timing.middle, curve.values
    """
    resolution = pvc.Options(fwhm, "gtm", inner_percent)
    if (region is None and label is not None) or (region is not None and not (mask is None and subject is None)):
        raise SettingsError(
            "--label chooses within --region, and --mask and --subject limit the search without it. Leave one out."
        )
    with runtime.threads(threads), notes.recorded() as heard:
        sampled, typical = (None if source is None else load_blood(source) for source in (samples, population))
        options = input_function.Options(subject, sampled, typical, inner_percent)
        scan = _with_facts(load_scan(scan, frames=frames))
        scan.require_timing("The input function")
        if region is None:
            inside = None if mask is None else load_labels(mask, scan.grid).labels > 0
            found = input_function.derive(scan, *_anatomy(scan, inside, resolution), options)
        else:
            pools = load_labels(region, scan.grid)
            found = input_function.from_region(scan, pools, _choose(pools, label), resolution, options)
    return InputFunction(**vars(replace(found, notes=notes.joined(scan.warnings, heard))))


def with_blood(contents: AnyContents, options: input_function.Options) -> AnyContents:
    """A copy of a result with each subject's input function from its scan. This is the blood stage of `segment`."""
    if contents.scan is None:
        raise PetsegError("Finding the input function needs the scan. Give it with --scan.")
    resolution = contents.correction.options if contents.correction else pvc.Options("auto")
    with notes.recorded() as heard:
        found = input_function.derive_each(_with_facts(contents.scan), contents.segmentation, resolution, options)
    return replace(contents, input_functions=found, warnings=notes.joined(contents.warnings, heard))


def _with_facts(scan: Scan) -> Scan:
    """A scan in SUV then says how to convert blood samples that are in Bq/mL."""
    return replace(scan, metadata=facts_of(scan))


def prefix(name: str, subject: int | None) -> str:
    """What the names of the files begin with."""
    return derivatives.prefix(name if subject is None else f"{name}_desc-subject{subject}", derivatives.BLOOD)


def _anatomy(scan: Scan, mask: Mask | None, resolution: pvc.Options) -> tuple[Segmentation, pvc.Options]:
    """The subjects with their named organs, and the resolution settled from the same pass."""
    found = bodies.read(scan, mask)
    resolution = resolution.settled(scan, found.whole_mean)
    named = organs.find(found)
    labels = np.where(named.labels > 0, named.labels, (found.subjects + np.uint32(_UNNAMED)) * found.mask)
    owners = {_UNNAMED + subject: str(subject) for subject in range(1, found.count + 1)}
    columns = {
        "organ": {number: organ.organ for number, organ in named.found.items()},
        "subject": owners | {number: str(organ.subject) for number, organ in named.found.items()},
    }
    names = {number: organ.name for number, organ in named.found.items()}
    return Segmentation(labels, scan.grid, names, columns=columns), resolution


def _choose(pools: Segmentation, label: int | str | None) -> int:
    present = {number: pools.name(number) for number in pools.sizes}
    if not present:
        raise PetsegError("The region is empty: every voxel is 0. Check that it is the right image.")
    matching = [number for number, name in present.items() if label is None or str(label) in (str(number), name)]
    if len(matching) != 1:
        raise SettingsError(
            f"{'Which is the blood pool?' if label is None else f'There is no region {label}.'} "
            f"Give --label with the number or name of one of {listed(list(present.values()), 30)}."
        )
    return matching[0]
