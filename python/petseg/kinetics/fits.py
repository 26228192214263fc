"""What a kinetic model found: for each region, and for each voxel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from petseg._base.arrays import Doubles, Floats
from petseg._base.extras import require
from petseg._base.wording import counted, suggestion
from petseg.features import Mask, paint
from petseg.kinetics.blood import Blood
from petseg.kinetics.options import Options
from petseg.model.curves import UnknownRegionError
from petseg.model.grid import Grid
from petseg.model.scan import Volume

__all__ = ["REPORTED", "UNITS", "Estimate", "Fit", "Fits", "Line", "Maps"]

UNITS = {
    "Ki": "mL/cm3/min", "VT": "mL/cm3", "DVR": "unitless", "BPnd": "unitless", "K1": "mL/cm3/min", "R1": "unitless",
    "k2": "1/min", "k3": "1/min", "k4": "1/min", "vB": "unitless", "vRV": "unitless",
    "delay": "s", "ka": "1/min", "fa": "unitless", "intercept": "min",
}  # fmt: skip
"""Every parameter, in the order of a table's columns."""

REPORTED = {
    "patlak": ("Ki", "intercept"),
    "logan": ("VT", "intercept"),
    "ma1": ("VT", "intercept"),
    "reference-logan": ("DVR", "BPnd", "intercept"),
    "srtm": ("DVR", "BPnd", "R1", "k2"),
    "1tcm": ("VT", "K1", "k2", "vB", "delay"),
    "2tcm-irreversible": ("Ki", "K1", "k2", "k3", "vB", "delay"),
    "2tcm": ("Ki", "VT", "K1", "k2", "k3", "k4", "vB", "delay"),
    "auto": ("Ki", "VT", "K1", "k2", "k3", "k4", "vB", "delay"),
}


class Estimate(NamedTuple):
    """Parameters by name, the standard errors of those that have one, and those that stopped at a bound."""

    values: dict[str, float]
    errors: dict[str, float]
    at_bound: tuple[str, ...] = ()


class Line(NamedTuple):
    """A graphical model's plot: a point for each frame, which of them were `used`, and the line through those."""

    x: Doubles
    y: Doubles
    used: Mask
    slope: float
    intercept: float


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One region's fit. `fit["Ki"]` is a parameter, or NaN if the region has none.

    Attributes:
        name, label: The region's.
        model: The one fitted, which "auto" chose; None if there is no fit.
        input: What fed it: "artery", "right ventricle", "artery and portal vein", or the reference region.
        values, errors, at_bound: As in `Estimate`.
        note: Why there is no fit, or what limits it.
        aic: Akaike's information criterion; None for a graphical model.
        minutes: The middle of each frame that has a value, after the injection.
        measured: The curve at those times.
        predicted: The model's, unless it is graphical.
        line: A graphical model's plot.
    """

    name: str
    label: int
    model: str | None = None
    input: str | None = None
    values: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    at_bound: tuple[str, ...] = ()
    note: str | None = None
    aic: float | None = None
    minutes: Doubles | None = None
    measured: Doubles | None = None
    predicted: Doubles | None = None
    line: Line | None = None

    def __getitem__(self, parameter: str) -> float:
        if parameter not in UNITS:
            raise UnknownRegionError(f"There is no parameter {parameter!r}. {suggestion(parameter, list(UNITS))}")
        return self.values.get(parameter, np.nan)

    def __repr__(self) -> str:
        found = ", ".join(f"{name} {self.values[name]:.3g}" for name in UNITS if name in self.values)
        return f"<Fit {self.name}: {found or self.note}>"


@dataclass(frozen=True, eq=False, repr=False)
class Maps(Mapping[str, Volume]):
    """Parametric images. `maps["Ki"]` has shape (x, y, z): 0 outside `mask`, and NaN where no fit was possible.

    Attributes:
        grid: The scan's.
        mask: The voxels that were fitted.
        voxels: Each parameter's values there, in the order of `volume.T[mask.T]`.
    """

    grid: Grid
    mask: Mask
    voxels: dict[str, Floats]

    def __getitem__(self, parameter: str) -> Volume:
        return paint(self.mask, self.voxels[parameter])

    def __iter__(self) -> Iterator[str]:
        return iter(self.voxels)

    def __len__(self) -> int:
        return len(self.voxels)

    def __repr__(self) -> str:
        return f"<Maps of {', '.join(self)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """One model, fitted to each region. `fits["brain"]["Ki"]` is a parameter. It iterates over the regions' names.

    Attributes:
        options: As given, with the `t_star` that was used.
        regions: Each region's fit, or why it has none.
        source: Where the input came from: a blood file's name, "the image", or the reference region.
        units: The curves'.
        corrected: Whether the curves were corrected for partial volume.
        frames: The frames, counted from 1, that the model was fitted to.
        warnings: What limits all the fits.
        blood: What fed them, for each subject; under "" in a scan of one.
        maps: The parametric images, if they were asked for.
    """

    options: Options
    regions: tuple[Fit, ...]
    source: str
    units: str | None = None
    corrected: bool = False
    frames: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    blood: dict[str, Blood] = field(default_factory=dict)
    maps: Maps | None = None
    supply_checksum: str = ""  # of which voxels have another input than the artery

    def __getitem__(self, region: int | str) -> Fit:
        for fit in self.regions:
            if region in (fit.name, fit.label):
                return fit
        raise UnknownRegionError(f"There is no region {region!r}. {suggestion(region, list(self))}")

    def __iter__(self) -> Iterator[str]:
        return (fit.name for fit in self.regions)

    def __len__(self) -> int:
        return len(self.regions)

    def __repr__(self) -> str:
        maps = f", maps of {', '.join(self.maps)}" if self.maps else ""
        return f"<Fits {self.model}: {len(self.fitted)} of {counted(len(self), 'region')} fitted{maps}>"

    @property
    def model(self) -> str:
        return self.options.model

    @property
    def fitted(self) -> list[Fit]:
        """The regions that have parameters."""
        return [fit for fit in self.regions if fit.model]

    @property
    def parameters(self) -> dict[str, str]:
        """The model's parameters with their units, the main ones first."""
        present = {*REPORTED[self.model], *(name for fit in self.regions for name in fit.values)}
        units = UNITS | ({"intercept": "mL/cm3"} if self.model == "patlak" else {})
        return {name: unit for name, unit in units.items() if name in present}

    def renamed(self, names: Mapping[str, str]) -> "Fits":
        """With each region under the new name that `names` gives for its old one."""
        regions = tuple(replace(fit, name=names.get(fit.name, fit.name)) for fit in self.regions)
        if self.options.reference is None or (reference := names.get(self.source, self.source)) == self.source:
            return replace(self, regions=regions)
        regions = tuple(replace(fit, input=fit.input and reference) for fit in regions)
        return replace(self, regions=regions, options=replace(self.options, reference=reference), source=reference)

    def table(self) -> list[dict[str, Any]]:
        """A row for each region, as in `_kinpar.tsv`. What a region lacks is NaN or None."""
        parameters = self.parameters
        return [
            {"name": fit.name, "index": fit.label}
            | {name: fit[name] for name in parameters}
            | {f"{name}_se": fit.errors.get(name, np.nan) for name in parameters}
            | {"at_bound": ",".join(fit.at_bound) or None, "model": fit.model, "input": fit.input}
            | {"aic": np.nan if fit.aic is None else fit.aic, "note": fit.note}
            for fit in self.regions
        ]

    def to_pandas(self) -> Any:
        """`table` as a DataFrame, indexed by the regions' names."""
        return require("pandas", "notebook").DataFrame(self.table()).set_index("name")
