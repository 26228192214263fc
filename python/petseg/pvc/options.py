"""What a correction is asked to do."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.settings import Settings, SettingsError

Algorithm = Literal["gtm", "sgtm", "rbv", "yang"]

MAX_FWHM_VOXELS = 25
SETTINGS = ("fwhm", "pvc", "inner_percent")
"""The names that the options have among a segmentation's settings."""


@dataclass(frozen=True, init=False)
class Options:
    """The scan's resolution, and how to correct for it.

    Attributes:
        fwhm: Full width at half maximum of the image's blur in mm, along its three voxel axes. One number serves all.
        method: gtm, or the less noisy sgtm, for curves; rbv or yang for a corrected image too.
        inner_percent: Measure only this share of each region, farthest from its border (LMA-GTM).
    """

    fwhm: tuple[float, float, float]
    method: Algorithm = "gtm"
    inner_percent: float = 100.0

    def __init__(self, fwhm: ArrayLike, method: Algorithm = method, inner_percent: float = inner_percent) -> None:
        widths = _widths(fwhm)
        if method not in get_args(Algorithm):
            raise SettingsError(f"There is no correction '{method}'. Choose from {', '.join(get_args(Algorithm))}.")
        if not 0 < inner_percent <= 100:
            raise SettingsError(f"Cannot measure the inner {inner_percent:g}%. Give more than 0 and at most 100.")
        if inner_percent < 100 and method in ("sgtm", "yang"):
            raise SettingsError(f"{method} uses every voxel. Leave out --inner-percent, or choose gtm or rbv.")
        object.__setattr__(self, "fwhm", tuple(map(float, np.broadcast_to(widths, 3))))
        object.__setattr__(self, "method", method)
        object.__setattr__(self, "inner_percent", float(inner_percent))

    @classmethod
    def from_settings(cls, settings: Settings) -> "Options | None":
        """The correction that `settings` ask for, if any."""
        given = {"method": settings.pvc, "inner_percent": settings.inner_percent}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if settings.fwhm is None and chosen:
            raise SettingsError("Correction needs the image's resolution, which is never assumed. Give --fwhm in mm.")
        return None if settings.fwhm is None else cls(settings.fwhm, **chosen)

    def as_settings(self) -> dict[str, Any]:
        """Under the names of `Settings`, as JSON values."""
        return dict(zip(SETTINGS, (list(self.fwhm), self.method, self.inner_percent), strict=True))

    @property
    def makes_image(self) -> bool:
        return self.method in ("rbv", "yang")

    def fwhm_voxels(self, grid: Grid) -> NDArray[np.float64]:
        """The width along x, y and z in voxels of `grid`, or an error if the two cannot belong together."""
        widths = self.fwhm / grid.voxel_mm
        shown = f"A FWHM of {_sizes(self.fwhm)} mm on voxels of {_sizes(grid.voxel_mm)} mm"
        if widths.max() > MAX_FWHM_VOXELS:
            raise PetsegError(f"{shown} is over {MAX_FWHM_VOXELS} voxels wide. Check that both are in mm.")
        if widths.max() < 0.5:
            warnings.warn(f"{shown} corrects next to nothing. Check that both are in mm.", stacklevel=2)
        return widths


def _widths(fwhm: ArrayLike) -> NDArray[np.float64]:
    words = re.split(r"\s*[,x\s]\s*", fwhm.lower().removesuffix("mm").strip()) if isinstance(fwhm, str) else fwhm
    with suppress(TypeError, ValueError):
        widths = np.array(words, np.float64)
        if widths.shape in ((), (1,), (3,)) and (np.isfinite(widths) & (widths > 0)).all():
            return widths
    raise SettingsError(
        f"Cannot correct for --fwhm {fwhm!s}. Give the image's resolution in mm, as one positive number like 6.5 "
        "or as three for x, y and z like 6,6,7."
    )


def _sizes(values: ArrayLike) -> str:
    return " x ".join(f"{value:.3g}" for value in np.asarray(values))
