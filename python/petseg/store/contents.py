"""All that a result's files hold, as plain values."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from petseg._base import notes
from petseg.kinetics.acquisition import ACTIVITY_PER_SUV
from petseg.kinetics.fits import Fits, Maps
from petseg.kinetics.input_function.curve import InputFunction
from petseg.model.curves import Curves, Measured
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Segmentation
from petseg.prepare.suv import suv_facts
from petseg.pvc import Correction
from petseg.qc.overview import Overview
from petseg.spots.findings import Lesions
from petseg.store import derivatives
from petseg.store.maps import input_checksum

AnyContents = TypeVar("AnyContents", bound="Contents")

_OUTDATED = "Out of date since the regions were edited"


def facts_of(scan: Scan) -> dict[str, Any]:
    """The scan's metadata and, if petseg made it SUV, the Bq/mL that an SUV of 1 stands for."""
    if scan.suv_factors is not None and (facts := suv_facts(scan)).dose_mbq and facts.weight_kg:
        return scan.metadata | {ACTIVITY_PER_SUV: 1000 * facts.dose_mbq / facts.weight_kg}
    return scan.metadata


def is_notice(warning: str) -> bool:
    """Whether it is one of `Contents.notice`, which holds only until the outdated products are made again."""
    return warning.startswith(_OUTDATED)


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The fields of a `petseg.Result`, which describes those that are for users.

    Attributes:
        slice_times: Those of the scan, which fits need without it.
        suv_factors: What turned the scan's values into SUV, with which it can be read again.
        source: The base of the files that it was loaded from. Those that stay on the disk are copied from there.
        made_maps: Parametric images by the checksum of their input, for a fit that is made again to take back.
    """

    segmentation: Segmentation
    curves: Curves
    name: str
    scan: Scan | None = None
    images: Mapping[str, Volume] = field(default_factory=dict)
    other_curves: dict[str, Curves] = field(default_factory=dict)
    correction: Correction | None = None
    overview: Overview | None = None
    measured: Measured | None = None
    seg: str | None = None
    _: KW_ONLY
    warnings: tuple[str, ...] = ()
    other_corrections: tuple[Correction, ...] = ()
    lesions: Lesions | None = None
    input_functions: tuple[InputFunction, ...] = ()
    outdated: dict[str, dict[str, Any]] = field(default_factory=dict)
    slice_times: NDArray[np.float64] | None = None
    suv_factors: NDArray[np.float32] | None = None
    source: Path | None = None
    fits: dict[str, Fits] = field(default_factory=dict)
    made_maps: dict[str, Maps] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Take over what the scan and the labels know, so that it is saved however the result was put together."""
        scan, curves = self.scan, self.curves
        seen = notes.joined(
            scan.warnings if scan else (), self.warnings, self.overview.warnings if self.overview else ()
        )
        warnings = (*(text for text in seen if not is_notice(text)), *filter(None, [self.notice]))
        metadata = facts_of(scan) | curves.metadata if scan else curves.metadata
        curves = replace(curves, organs=self.segmentation.organs, metadata=metadata, warnings=warnings)
        derived: dict[str, Any] = {"warnings": warnings, "curves": curves}
        if self.correction:
            derived["correction"] = self._like(self.correction, curves)
        derived["other_corrections"] = tuple(self._like(other, curves) for other in self.other_corrections)
        made = self.made_maps | {input_checksum(fits): fits.maps for fits in self.fits.values() if fits.maps}
        if made:
            derived["made_maps"] = made
            derived["fits"] = {
                model: replace(fits, maps=made.get(input_checksum(fits))) for model, fits in self.fits.items()
            }
        for name in ("slice_times", "suv_factors"):
            if getattr(self, name) is None:
                derived[name] = getattr(scan, name, None)
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    @staticmethod
    def _like(correction: Correction, plain: Curves) -> Correction:
        curves = replace(correction.curves, organs=plain.organs, metadata=plain.metadata, warnings=plain.warnings)
        return replace(correction, curves=curves, uncorrected=plain)

    @property
    def prefix(self) -> str:
        """What the names of the files begin with."""
        return derivatives.prefix(self.name, self.seg or self.segmentation.settings.get("method", "labels"))

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """Every correction for partial volume, `correction` first."""
        return (self.correction, *self.other_corrections) if self.correction else ()

    @property
    def notice(self) -> str | None:
        """What edits have put out of date and how to get it back, if anything."""
        if not self.outdated:
            return None
        kinds = {"corrected curves" if entity.startswith("pvc-") else "fits" for entity in self.outdated}
        return (
            f"{_OUTDATED}: there are no {' or '.join(sorted(kinds))} now ({', '.join(self.outdated)}). To make them "
            "again, run petseg edit DIR --scan SCAN, or petseg.load(folder, scan).completed()."
        )


def without_corrections(contents: AnyContents) -> AnyContents:
    """A copy whose corrections are out of date, and that remembers how to make them again."""
    lapsed = {f"pvc-{each.options.method}": each.options.as_settings() for each in contents.corrections}
    return replace(contents, correction=None, other_corrections=(), outdated=contents.outdated | lapsed)
