"""The files of a partial-volume correction, beside those of its segmentation."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, get_args

from petseg._core import PetsegError
from petseg.io.images.nifti import write_frames
from petseg.io.images.scans import load_scan
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import write_tsv
from petseg.model.scan import Scan
from petseg.pvc import Correction, Options, Quality
from petseg.pvc.options import Algorithm
from petseg.store import derivatives
from petseg.store.contents import Contents

KEY = "PartialVolumeCorrection"
QUALITY_TABLES = tuple(f"pvc-{method}_quality.tsv" for method in get_args(Algorithm))
_STORED = "stored"
"""Among the origins of a corrected image that was loaded with its result, and need not be written again."""


def describe(correction: Correction) -> dict[str, Any]:
    """What a JSON file records of a correction, with which it can be read back."""
    options = correction.options
    return {
        KEY: {
            "Method": options.method,
            "FWHM": list(options.fwhm),
            "FWHMUnits": "mm",
            "FWHMMeasured": options.measured,
            "InnerPercent": options.inner_percent,
            "ConditionNumber": correction.condition_number,
            "Warnings": correction.warnings,
            "Regions": [asdict(quality) for quality in correction.quality.values()],
        }
    }


def write_corrections(base: Path, contents: Contents) -> None:
    for correction in contents.corrections:
        write_correction(base, correction, contents.segmentation.settings | correction.options.as_settings())


def write_correction(base: Path, correction: Correction, settings: Mapping[str, Any]) -> None:
    """Write `_pvc-METHOD_tacs`, `_pvc-METHOD_quality.tsv` and, if there is an image, `_pvc-METHOD_pet`."""
    entity, described = f"pvc-{correction.options.method}", describe(correction)
    derivatives.write_curves(base, correction.curves, settings, f"{entity}_tacs", **described)
    derivatives.write_organ_curves(base, correction.curves, settings, f"{entity}_")
    header = ["index", *(field.name for field in fields(Quality)[1:])]
    rows = (asdict(quality).values() for quality in correction.quality.values())
    write_tsv(derivatives.file(base, f"{entity}_quality.tsv"), header, rows)
    if (image := correction.image) and _STORED not in image.origins:
        count = image.n_frames if image.n_frames > 1 else None
        write_frames(derivatives.file(base, f"{entity}_pet.nii.gz"), image.frames(), image.grid, count)
        sidecar = derivatives.provenance(settings, image.units) | image.metadata
        if image.timing:
            sidecar |= {"FrameTimesStart": image.timing.start.tolist(), "FrameDuration": image.timing.duration.tolist()}
        write_json(derivatives.file(base, f"{entity}_pet.json"), sidecar | described)


def read_corrections(base: Path, files: list[Path], contents: Contents) -> dict[str, Any]:
    """The corrections beside the labels. The first is the one that the settings name, or else gtm."""
    labels = contents.segmentation
    methods = dict.fromkeys((labels.settings.get("pvc"), *get_args(Algorithm)))
    present = [method for method in methods if derivatives.file(base, f"pvc-{method}_tacs.tsv") in files]
    if not (found := [_read_correction(base, f"pvc-{method}", contents) for method in present]):
        return {}
    made = [f"pvc-{method}" for method in present]
    return {
        "segmentation": replace(labels, settings=labels.settings | found[0].options.as_settings()),
        "correction": found[0],
        "other_corrections": tuple(found[1:]),
        "outdated": {entity: settings for entity, settings in contents.outdated.items() if entity not in made},
    }


def _read_correction(base: Path, entity: str, contents: Contents) -> Correction:
    labels, sidecar = contents.segmentation, derivatives.file(base, f"{entity}_tacs.json")
    curves, image = derivatives.read_curves(base, labels, f"{entity}_tacs"), _read_image(base, entity)
    try:
        found = read_json(sidecar)[KEY]
        options = Options(found["FWHM"], found["Method"], found["InnerPercent"], found.get("FWHMMeasured", False))
        quality = {row["label"]: Quality(**row | {"name": labels.name(row["label"])}) for row in found["Regions"]}
        return Correction(curves, contents.curves, options, quality, found["ConditionNumber"], image)
    except (KeyError, TypeError):
        raise PetsegError(f"{sidecar.name} lacks what petseg wrote there. Make it again with petseg pvc.") from None


def _read_image(base: Path, entity: str) -> Scan | None:
    if not (path := derivatives.file(base, f"{entity}_pet.nii.gz")).exists():
        return None
    image = load_scan(path, keep=False)
    return replace(image, origins=image.origins | {_STORED: "the result's folder"})
