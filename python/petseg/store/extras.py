"""The further images and curves that a method makes, such as those of supervised clustering."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from petseg.io.images.nifti import write_frames
from petseg.io.text.sidecar import write_json
from petseg.model.curves import Curves
from petseg.store import derivatives
from petseg.store.contents import Contents
from petseg.store.images import StoredImages


def write_images(base: Path, contents: Contents) -> None:
    if isinstance(contents.images, StoredImages):
        return
    for ending, image in contents.images.items():
        write_frames(derivatives.file(base, f"{ending}.nii.gz"), [image], contents.segmentation.grid, None)
        write_json(
            derivatives.file(base, f"{ending}.json"), derivatives.provenance(contents.segmentation.settings, None)
        )


def read_images(base: Path, files: list[Path]) -> StoredImages:
    images = {file.name.removeprefix(f"{base.name}_"): file for file in files if file.name.endswith(".nii.gz")}
    return StoredImages({ending.removesuffix(".nii.gz"): file for ending, file in images.items()})


def is_method_image(base: Path, file: Path) -> bool:
    """The supervised method's images of format 1 have no JSON file that would tell them from a user's."""
    if derivatives.is_signed(file):
        return True
    is_its_kind = file.name.endswith(("_probseg.nii.gz", "_desc-residual_mimap.nii.gz"))
    if not (is_its_kind and derivatives.is_signed(derivatives.file(base, "dseg.json"))):
        return False
    described = derivatives.read_description(base)
    return "Checksums" not in described and described.get("Settings", {}).get("method") == "supervised"


def write_other_curves(base: Path, contents: Contents) -> None:
    for description, curves in contents.other_curves.items():
        described = replace(curves, metadata=contents.curves.metadata, warnings=contents.warnings)
        ending, settings = f"desc-{derivatives.entity(description)}_tacs", contents.segmentation.settings
        volumes = curves.volumes_mm3.tolist() if np.isfinite(curves.volumes_mm3).all() else None
        derivatives.write_curves(base, described, settings, ending, Volumes=volumes)


def read_other_curves(base: Path, files: list[Path]) -> dict[str, Curves]:
    tables = {file.name.removeprefix(f"{base.name}_desc-"): file for file in files if file.suffix == ".tsv"}
    return {name.removesuffix("_tacs.tsv"): derivatives.read_curve_table(file) for name, file in tables.items()}
