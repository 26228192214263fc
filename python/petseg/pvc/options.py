"""What a correction is asked to do."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg._base import runtime
from petseg._core import PetsegError
from petseg.features import mean_image
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume
from petseg.model.settings import Settings, SettingsError
from petseg.pvc.resolution import MAX_FWHM_VOXELS, measure_fwhm

Algorithm = Literal["gtm", "sgtm", "rbv", "yang"]

AUTO = "auto"
SETTINGS = ("fwhm", "pvc", "inner_percent")
"""The names that the options have among a segmentation's settings."""

_CENTIMETRES = "If that is in cm, give --fwhm in mm; or use --fwhm auto."


@dataclass(frozen=True, init=False)
class Options:
    """The scan's resolution, and how to correct for it.

    Attributes:
        fwhm: Full width at half maximum of the image's blur in mm, along its three voxel axes. One number serves all.
            Given as "auto", it is empty until `settled` has measured it.
        method: gtm, or the less noisy sgtm, for curves; rbv or yang for a corrected image too.
        inner_percent: Measure only this percentage of each region, the least affected by spill (LMA-GTM).
        measured: Whether the FWHM comes from the image.
    """

    fwhm: tuple[float, ...]
    method: Algorithm = "gtm"
    inner_percent: float = 100.0
    measured: bool = False

    def __init__(
        self, fwhm: ArrayLike, method: Algorithm = method, inner_percent: float = inner_percent, measured: bool = False
    ) -> None:
        auto = isinstance(fwhm, str) and fwhm.strip().lower() == AUTO
        widths = () if auto else tuple(map(float, np.broadcast_to(_widths(fwhm), 3)))
        if method not in get_args(Algorithm):
            raise SettingsError(f"There is no correction '{method}'. Choose from {', '.join(get_args(Algorithm))}.")
        if not 0 < inner_percent <= 100:
            raise SettingsError(f"Cannot measure the inner {inner_percent:g}%. Give more than 0 and at most 100.")
        if inner_percent < 100 and method in ("sgtm", "yang"):
            raise SettingsError(f"{method} uses every voxel. Leave out --inner-percent, or choose gtm or rbv.")
        object.__setattr__(self, "fwhm", widths)
        object.__setattr__(self, "method", method)
        object.__setattr__(self, "inner_percent", float(inner_percent))
        object.__setattr__(self, "measured", auto or measured)

    def __str__(self) -> str:
        widths = self.fwhm[:1] if len(set(self.fwhm)) == 1 else self.fwhm
        return f"FWHM {_sizes(widths)} mm{' (measured)' * self.measured}" if widths else "FWHM auto"

    @classmethod
    def from_settings(cls, settings: Settings) -> "Options | None":
        """The correction that `settings` ask for, if any."""
        given = {"method": settings.pvc, "inner_percent": settings.inner_percent}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if settings.fwhm is None and chosen:
            raise SettingsError("Correction needs the image's resolution. Give --fwhm in mm, or --fwhm auto.")
        return None if settings.fwhm is None else cls(settings.fwhm, **chosen)

    def as_settings(self) -> dict[str, Any]:
        """Under the names of `Settings`, as JSON values."""
        fwhm = AUTO if self.measured else list(self.fwhm)
        return dict(zip(SETTINGS, (fwhm, self.method, self.inner_percent), strict=True))

    @property
    def makes_image(self) -> bool:
        return self.method in ("rbv", "yang")

    @property
    def resolution_mm3(self) -> float:
        """The volume of a ball one FWHM across."""
        return float(np.pi / 6 * np.prod(self.fwhm))

    def fwhm_voxels(self, grid: Grid) -> NDArray[np.float64]:
        """The width along x, y and z in voxels of `grid`, or an error if the two cannot belong together."""
        if not self.fwhm:
            return np.empty(0)
        widths = self.fwhm / grid.voxel_mm
        shown = f"A FWHM of {_sizes(self.fwhm)} mm on voxels of {_sizes(grid.voxel_mm)} mm"
        if widths.max() > MAX_FWHM_VOXELS:
            raise PetsegError(f"{shown} is over {MAX_FWHM_VOXELS} voxels wide. Check that both are in mm.")
        if widths.max() < 0.5:
            raise PetsegError(f"{shown} is under half a voxel wide. {_CENTIMETRES}")
        return widths

    def settled(self, scan: Scan, mean: Volume | None = None) -> "Options":
        """Return these options with a FWHM that suits `scan`: measured if it is "auto", and otherwise checked.

        Measuring takes a pass over the frames, unless their `mean` over time is given.
        """
        if self.fwhm and self.fwhm_voxels(scan.grid).max() >= 1:
            return self
        with runtime.stage("Measuring the resolution"):
            mean = mean_image(scan) if mean is None else mean
            try:
                found = measure_fwhm(mean, scan.grid.voxel_mm)
            except PetsegError:
                if self.fwhm:
                    return self
                raise
        if not self.fwhm:
            return Options([float(f"{width:.3g}") for width in found], self.method, self.inner_percent, measured=True)
        # Nearer to ten times the given width than to that width.
        if found.mean() > np.sqrt(10) * np.mean(self.fwhm):
            raise PetsegError(
                f"A FWHM of {_sizes(self.fwhm)} mm was given, but the image shows {_sizes(found)} mm. {_CENTIMETRES}"
            )
        return self


def _widths(fwhm: ArrayLike) -> NDArray[np.float64]:
    words = re.split(r"\s*[,x\s]\s*", fwhm.lower().removesuffix("mm").strip()) if isinstance(fwhm, str) else fwhm
    with suppress(TypeError, ValueError):
        widths = np.array(words, np.float64)
        if widths.shape in ((), (1,), (3,)) and (np.isfinite(widths) & (widths > 0)).all():
            return widths
    raise SettingsError(
        f"Cannot correct for --fwhm {fwhm!s}. Give the image's resolution in mm, as one positive number like 6.5 "
        "or as three for x, y and z like 6,6,7, or give auto to measure it."
    )


def _sizes(values: ArrayLike) -> str:
    return " x ".join(f"{value:.3g}" for value in np.asarray(values))
