"""The files of a partial-volume correction, beside those of its segmentation."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.images.nifti import write_frames
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import write_tsv
from petseg.model.curves import Curves
from petseg.model.segmentation import Segmentation
from petseg.pvc import Correction, Options, Quality
from petseg.pvc.options import Algorithm
from petseg.store import derivatives

KEY = "PartialVolumeCorrection"


def describe(correction: Correction) -> dict[str, Any]:
    """What a JSON file records of a correction, with which it can be read back."""
    options = correction.options
    return {
        KEY: {
            "Method": options.method,
            "FWHM": list(options.fwhm),
            "FWHMUnits": "mm",
            "InnerPercent": options.inner_percent,
            "ConditionNumber": correction.condition_number,
            "Warnings": correction.warnings,
            "Regions": [asdict(quality) for quality in correction.quality.values()],
        }
    }


def write_correction(base: Path, correction: Correction, settings: Mapping[str, Any]) -> None:
    """Write `_pvc-METHOD_tacs`, `_pvc-METHOD_quality.tsv` and, if there is an image, `_pvc-METHOD_pet`."""
    entity, described = f"pvc-{correction.options.method}", describe(correction)
    derivatives.write_curves(base, correction.curves, settings, f"{entity}_tacs", **described)
    header = ["index", "name", "status", "recovery", "noise_gain", "inseparable_from"]
    rows = (asdict(quality).values() for quality in correction.quality.values())
    write_tsv(derivatives.file(base, f"{entity}_quality.tsv"), header, rows)
    if image := correction.image:
        count = image.n_frames if image.n_frames > 1 else None
        write_frames(derivatives.file(base, f"{entity}_pet.nii.gz"), image.frames(), image.grid, count)
        sidecar = derivatives.provenance(settings, image.units) | image.metadata
        if image.timing:
            sidecar |= {"FrameTimesStart": image.timing.start.tolist(), "FrameDuration": image.timing.duration.tolist()}
        write_json(derivatives.file(base, f"{entity}_pet.json"), sidecar | described)


def read_correction(base: Path, segmentation: Segmentation, uncorrected: Curves) -> Correction | None:
    """The correction beside the labels, without its image. Of several, the one that the settings name or else gtm."""
    endings = (f"pvc-{method}_tacs" for method in (segmentation.settings.get("pvc"), *get_args(Algorithm)))
    if not (ending := next((e for e in endings if derivatives.file(base, f"{e}.tsv").exists()), None)):
        return None
    curves, sidecar = derivatives.read_curves(base, segmentation, ending), derivatives.file(base, f"{ending}.json")
    try:
        found = read_json(sidecar)[KEY]
        options = Options(found["FWHM"], found["Method"], found["InnerPercent"])
        quality = {row["label"]: Quality(**row | {"name": segmentation.name(row["label"])}) for row in found["Regions"]}
        return Correction(curves, uncorrected, options, quality, found["ConditionNumber"])
    except (KeyError, TypeError):
        raise PetsegError(f"{sidecar.name} lacks what petseg wrote there. Make it again with petseg pvc.") from None


@contextmanager
def staged_with_curves(base: Path, curves: Curves, *, force: bool) -> Iterator[Path]:
    """A scratch `base` for files that go with the uncorrected `curves`, which are written unless they are there.

    Where they replace other curves, the corrections of those are removed.
    """
    same = derivatives.has_curves(base, curves)
    earlier = [
        file for method in get_args(Algorithm) for file in outputs.named(base.parent, f"{base.name}_pvc-{method}")
    ]
    with outputs.staged(base.parent, force=force) as scratch:
        if not same:
            derivatives.write_curves(scratch / base.name, curves, {})
            derivatives.write_volumes(scratch / base.name, curves)
        yield scratch / base.name
        stale = [file for file in earlier if force and not same and not (scratch / file.name).exists()]
    for file in stale:
        file.unlink()
    if stale:
        warnings.warn(f"Removed, because they are of other curves: {listed([f.name for f in stale])}.", stacklevel=3)
