"""Everything that decides how a scan is processed, as plain values.

Each stage has its own class of settings, and `Settings` is all of them together. None means that no value was given.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeVar

from petseg._base.limits import MAX_LABEL, MAX_PARCELS
from petseg._base.wording import suggestion
from petseg._core import PetsegError

T = TypeVar("T")

Step = Any
"""A step's name or, in Python, a function of a frame to denoise and an object with `fit_transform` for the others."""

MIN_PIECE = 30
"""The fewest voxels of a piece where results are combined."""


class SettingsError(PetsegError):
    """Settings that no scan could be segmented with."""


def _number(least: float, most: float = inf) -> Any:
    """A field for a number in this range. It is a whole number if `least` is."""
    return field(default=None, metadata={"range": (least, most)})


@dataclass(frozen=True, kw_only=True)
class PrepareSettings:
    """How the scan is prepared.

    Attributes:
        suv: Give curves as standardised uptake values. It needs the weight and the dose.
        drop_frames: Segment without this many of the first frames. The curves still have them.
    """

    suv: bool | None = None
    drop_frames: int | None = _number(0)


@dataclass(frozen=True, kw_only=True)
class BodySettings:
    """How the body is found.

    Attributes:
        body: How the body is found where no mask is given: auto, or above-mean for the voxels whose mean over time
            exceeds the image's.
    """

    body: str | None = None


@dataclass(frozen=True, kw_only=True)
class RegionSettings:
    """How the body is divided.

    Attributes:
        organs: Find and name the organs and hot spots. This is the default; without it, lma gives numbered regions.
        segments: How many regions to make; methods with no count of their own make about as many.
            Default: it follows from the scan.
        method: lma (the default) gives organs and a hierarchy of regions. On voxels: kmeans, minibatch, fuzzy, gmm.
            On parcels: hierarchical, hdbscan, dbscan, optics, birch, meanshift, spectral, affinity, random-walker.
            On the image: slic, watershed, morph-acwe, morph-gac. With class curves: supervised.
        with_anatomy: Recorded by a run that was given an anatomy, so that it is not repeated without one.
    """

    organs: bool | None = None
    segments: int | None = _number(1, MAX_LABEL)
    method: str | None = None
    with_anatomy: bool | None = field(default=None, metadata={"recorded": True})


@dataclass(frozen=True, kw_only=True)
class CorrectionSettings:
    """How the curves are corrected for partial volume.

    Attributes:
        fwhm: Correct the curves for partial volume too. The image's resolution in mm: one width, three like 6,6,7,
            or auto to measure it.
        pvc: How to correct: gtm (the default) or sgtm; rbv and yang also write a corrected image.
        inner_percent: Measure only this percentage of each region, the least affected by spill. Default: 100.
    """

    fwhm: Any = None
    pvc: str | None = None
    inner_percent: float | None = _number(0.0)


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Which kinetic model is fitted to the curves.

    Attributes:
        model: Fit a kinetic model to the organs' curves: patlak, logan, ma1, 1tcm, 2tcm-irreversible, 2tcm,
            reference-logan, srtm, or auto to choose a compartment model.
        t_star: For the graphical models, the minutes after the injection from which frames are used.
        reference: The reference tissue: a region for srtm and reference-logan, or a class for --method supervised,
            where the default is the first.
        maps: Fit the model to each voxel too, and write a parametric image of each parameter.
    """

    model: str | None = None
    t_star: float | None = _number(0.0)
    reference: str | None = None
    maps: bool | None = None


@dataclass(frozen=True, kw_only=True)
class PreprocessingSettings:
    """The steps from voxels' curves to the features that are clustered.

    Attributes:
        preset: jaakkola is the pipeline of Jaakkola et al. 2025, with gmm unless another method is named.
        denoise: none, gaussian, median, wavelet, tv (total variation) or nlmeans (non-local means).
            The curves always come from the scan as it is.
        sigma: The Gaussian's standard deviation, in voxels. Default: 1.
        time_sigma: The Gaussian's standard deviation over time, in frames. Default: 0.
        window: The side of the median's box, in voxels. Default: 3.
        strength: Of wavelet, tv and nlmeans. Default: 1, which suits the noise measured in each frame.
        scale: none; zscore, log or logistic (each frame, over the body); sum-to-one (each curve); or duration
            (frames weigh as long as they last).
        reduce: none, pca, svd, ica or pattern-pca.
        components: How many features the reduction keeps. Default: 5; pattern-pca keeps 4 for each of 27 voxels.
    """

    preset: str | None = None
    denoise: Step = None
    sigma: float | None = _number(0.0)
    time_sigma: float | None = _number(0.0)
    window: int | None = _number(1, 31)
    strength: float | None = _number(0.0)
    scale: Step = None
    reduce: Step = None
    components: int | None = _number(1)


@dataclass(frozen=True, kw_only=True)
class ClusteringSettings:
    """How a clustering runs, and the remedies that win small organs back from it.

    Attributes:
        seed: Draws the random start. The same seed gives the same result on any number of threads. Default: 0.
        coordinates: Add the voxels' positions to the features, as this share of their variance: 0.2, say.
        min_size: Split the segments into connected pieces. One with fewer voxels than this joins a neighbour.
        tiles: Cut the body into this many tiles, and make --segments in each.
        parcels: Cluster this many small regions in place of the voxels. Default: 2000 for the methods on parcels.
        linkage: Of hierarchical. Default: ward.
        sample: Fit to about this many voxels, and then label all. Default: 0, which is all; 150000 for fuzzy.
        init: How k-means starts.
        max_iter: The most iterations that the clustering may take.
        tol: The clustering stops at a change below this, as in scikit-learn.
    """

    seed: int | None = _number(0, 2**63 - 1)
    coordinates: float | None = _number(0.0, 0.99)
    min_size: int | None = _number(1)
    tiles: int | None = _number(1, 1000)
    parcels: int | None = _number(1, MAX_PARCELS)
    linkage: Literal["ward", "average", "single"] | None = None
    sample: int | None = _number(0)
    init: Literal["k-means++", "random"] | None = None
    max_iter: int | None = _number(1, 10**9)
    tol: float | None = _number(0.0)


@dataclass(frozen=True, kw_only=True)
class SupervisedSettings:
    """How voxels are given to known classes.

    Attributes:
        classes: The table of class curves for --method supervised.
        threshold: A voxel joins the class whose weight ratio exceeds this. Default: 0.9.
        reference_rule: threshold (the default) averages the voxels whose ratio exceeds it; weighted weighs them all.
    """

    classes: Any = None
    threshold: float | None = _number(0.0)
    reference_rule: str | None = None


@dataclass(frozen=True, kw_only=True)
class Settings(
    # A dataclass lists the fields of its last base first.
    SupervisedSettings,
    ClusteringSettings,
    PreprocessingSettings,
    FitSettings,
    CorrectionSettings,
    BodySettings,
    PrepareSettings,
    RegionSettings,
):
    """The settings of every stage. What is left out is taken from the preset, or else from the method."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is None:
                continue
            if "range" in setting.metadata:
                object.__setattr__(self, setting.name, _in_range(setting.name, value, *setting.metadata["range"]))
            elif setting.type == bool | None and not isinstance(value, bool):
                raise SettingsError(f"Cannot use {option(setting.name)} {value!r}. Give true or false.")
        if self.window is not None and not self.window % 2:
            raise SettingsError(f"Cannot use --window {self.window}. Give an odd number, so that it has a centre.")
        if self.linkage is not None:
            choose(dict.fromkeys(("ward", "average", "single")), "linkage", self.linkage)

    def updated(self, **values: Any) -> Self:
        """Return a copy with other values. A name that is no setting is refused, with a suggestion."""
        known = names(Settings)
        if wrong := [name for name in values if name not in known]:
            raise SettingsError(f"There is no setting {wrong[0]!r}. {suggestion(wrong[0], known)}")
        return type(self)(**vars(self) | values)

    def given(self) -> dict[str, Any]:
        """The settings that have a value. `Settings(**given)` makes them again."""
        return {name: value for name in names(Settings) if (value := getattr(self, name)) is not None}

    def record(self) -> dict[str, Any]:
        """`given`, for a file: "custom" stands for the user's own function or object."""
        own = [name for name in ("denoise", "scale", "reduce") if not isinstance(getattr(self, name), str | None)]
        return self.given() | dict.fromkeys(own, "custom")


def _in_range(name: str, value: Any, least: float, most: float) -> float:
    kind, words = (Integral, "a whole number") if isinstance(least, int) else (Real, "a number")
    if not isinstance(value, kind) or not least <= float(value) < inf:
        raise SettingsError(f"Cannot use {option(name)} {value!r}. Give {words}, {least:g} or more.")
    plain = type(least)(value)  # NumPy's numbers cannot be written as JSON
    if plain > most:
        raise SettingsError(f"Cannot use {option(name)} {value!r}. Give at most {most}.")
    return plain


def names(*stages: type) -> tuple[str, ...]:
    """The names of the settings in these classes."""
    return tuple(setting.name for stage in stages for setting in fields(stage))


def option(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


def choose(table: Mapping[str, T], name: str, value: str | None) -> T:
    """The row of `table` that the setting `name` asks for."""
    if value is None or value not in table:
        raise SettingsError(f"There is no {option(name)} {value!r}. Choose one of {', '.join(table)}.")
    return table[value]
