"""Parametric images, which outlive an edit as long as their model has the same settings and the same input."""

from dataclasses import fields
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.arrays import Floats
from petseg._core import PetsegError
from petseg.features import Mask
from petseg.io.text.sidecar import read_json
from petseg.kinetics.fits import Fits, Maps
from petseg.model.grid import Grid
from petseg.model.scan import Volume
from petseg.store import derivatives
from petseg.store.images import StoredImages

KEY = "InputChecksum"
"""In the JSON file of a fit and in that of each map. They belong together where it is the same."""


def input_checksum(fits: Fits) -> str:
    """Of the settings, the blood or the reference region's curve, and which voxels they feed, but of no name."""
    settings = {name: value for name, value in fits.options.given().items() if name != "reference"}
    inputs: list[Any] = [
        getattr(blood, field.name) for blood in fits.blood.values() for field in fields(blood) if field.name != "source"
    ]
    if fits.options.reference is not None:
        # An organ of several regions has no fit of its own, so any region's change may be the organ's.
        reference = [fit for fit in fits.regions if fit.name == fits.source] or fits.regions
        inputs += [fit.measured for fit in reference]
    text = repr([_rounded(value) for value in (*settings, *settings.values(), *inputs, fits.supply_checksum)])
    return sha256(text.encode()).hexdigest()[:16]


def _rounded(value: Any) -> Any:
    """Numbers as text, with no more digits than survive the tables."""
    return [f"{number:.5g}" for number in np.ravel(value)] if np.asarray(value).dtype.kind in "iuf" else str(value)


class StoredMaps(StoredImages, Maps):
    """Maps that stay in their files until they are asked for."""

    _checksum: str

    def __init__(self, grid: Grid, files: dict[str, Path], checksum: str) -> None:
        super().__init__(files)
        vars(self).update(grid=grid, _checksum=checksum)

    def __getitem__(self, parameter: str) -> Volume:
        file = self._files[parameter]
        if not file.exists() or _checksum_beside(file) != self._checksum:
            raise PetsegError(f"{file.name} was removed or replaced after the result was loaded. Load it again.")
        return super().__getitem__(parameter)

    @cached_property
    def mask(self) -> Mask:
        fitted = np.zeros(self.grid.shape, bool, order="F")
        for image in self.values():
            fitted |= image != 0
        return fitted

    @cached_property
    def voxels(self) -> dict[str, Floats]:
        return {parameter: image.T[self.mask.T] for parameter, image in self.items()}


def read_maps(files: list[Path], grid: Grid) -> dict[str, Maps]:
    """Each model's maps, by the checksum of their input."""
    groups: dict[str, dict[str, Path]] = {}
    for file in files:
        if file.name.endswith(".nii.gz") and (checksum := _checksum_beside(file)):
            parameter = file.name.rpartition("_meas-")[2].removesuffix("_mimap.nii.gz")
            groups.setdefault(checksum, {})[parameter] = file.absolute()
    return {checksum: StoredMaps(grid, images, checksum) for checksum, images in groups.items()}


def is_superseded(base: Path, file: Path) -> bool:
    """Whether the fit at `base` has other settings or another input than this map of the same model."""
    model = file.name.rpartition("_model-")[2].partition("_")[0]
    fit = derivatives.file(base, f"model-{model}_kinpar.json")
    return fit.exists() and read_json(fit).get(KEY) != _checksum_beside(file)


def _checksum_beside(file: Path) -> str | None:
    sidecar = file.with_name(file.name.replace("_mimap.nii.gz", "_mimap.json"))
    return read_json(sidecar).get(KEY) if sidecar.exists() else None
