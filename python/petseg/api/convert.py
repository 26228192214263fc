"""Any scan as NIfTI with a BIDS sidecar."""

import re
from collections.abc import Sequence
from pathlib import Path

from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.images.nifti import write_frames
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.paths import stem
from petseg.io.text.sidecar import write_json
from petseg.prepare import frames
from petseg.store import derivatives


def convert(
    scan: ScanSource, output: str | Path, *, minutes: str | Sequence[float] | None = None, force: bool = False
) -> list[Path]:
    """Write a scan as float32 NIfTI, frame by frame, and its sidecar. Returns both paths.

    Args:
        scan: Anything that `petseg.io.load_scan` reads, or the result of `petseg.to_suv`.
        output: A name that ends in .nii or .nii.gz.
        minutes: Write only the mean of this time window, such as "40-60" or (40, 60), counted from the injection.
        force: Overwrite earlier files.
    """
    image = Path(output).expanduser()
    if not re.fullmatch(r".+\.nii(\.gz)?", image.name):
        raise PetsegError(f"The output {image} must end in .nii or .nii.gz.")
    sidecar = image.with_name(f"{stem(image)}.json")
    twin = image.with_name(stem(image) + (".nii" if image.suffix == ".gz" else ".nii.gz"))
    if twin.exists():
        raise PetsegError(f"{image.name} would share its sidecar with {twin}. Choose another name or folder.")
    for file in (image, sidecar):
        outputs.check_free(file.parent, file.name, force=force)
    opened = load_scan(scan, keep=False)
    if minutes is not None:
        opened = frames.mean(frames.within(opened, frames.Window.parse(minutes)))
    fields = derivatives.provenance({}, opened.units) | {"Modality": "PET"} | opened.metadata
    if minutes is not None:
        fields.pop("DecayCorrectionFactor", None)  # it has one value for each of the source's frames
    if warned := [*opened.warnings, *opened.doubts.values()]:
        fields["Warnings"] = warned
    if opened.timing is not None:
        fields |= {"FrameTimesStart": opened.timing.start.tolist(), "FrameDuration": opened.timing.duration.tolist()}
    with stage("Converting"), outputs.staged(image.parent, force=force) as scratch:
        write_frames(
            scratch / image.name,
            opened.frames(borrow=True),
            opened.grid,
            opened.n_frames if opened.n_frames > 1 else None,
        )
        write_json(scratch / sidecar.name, fields)
    return [image, sidecar]
