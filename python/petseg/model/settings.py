"""Everything that decides how a scan is segmented, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from petseg._base.limits import MAX_LABEL, MAX_PARCELS
from petseg._core import PetsegError

T = TypeVar("T")

Step = Any
"""A step's name or, in Python, a function of a frame to denoise and an object with `fit_transform` for the others."""

MIN_PIECE = 30
"""The fewest voxels of a piece where results are combined."""


class SettingsError(PetsegError):
    """Settings that no scan could be segmented with."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to segment. What is left out is taken from the preset, or else from the method.

    Attributes:
        method: lma (the default) finds whole organs. On voxels: kmeans, minibatch, fuzzy, gmm. On parcels:
            hierarchical, hdbscan, dbscan, optics, birch, meanshift, spectral, affinity, random-walker. On the image:
            slic, watershed, morph-acwe, morph-gac. With class curves: supervised.
        segments: How many regions to make; methods with no count of their own make about as many.
            Default: it follows from the size of the body.
        preset: jaakkola is the pipeline of Jaakkola et al. 2025, with gmm unless another method is named.
        seed: Draws the random start. The same seed gives the same result on any number of threads. Default: 0.
        body: How the body is found where no mask is given: auto, or above-mean for the voxels whose mean over time
            exceeds the image's.
        drop_frames: Segment without this many of the first frames. The curves still have them.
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
        coordinates: Add the voxels' positions to the features, as this share of their variance: 0.2, say.
        min_size: Split the segments into connected pieces. One with fewer voxels than this joins a neighbour.
        tiles: Cut the body into this many tiles, and make --segments in each.
        parcels: Cluster this many small regions in place of the voxels. Default: 2000 for the methods on parcels.
        linkage: Of hierarchical. Default: ward.
        sample: Fit to about this many voxels, and then label all. Default: 0, which is all; 150000 for fuzzy.
        init: How k-means starts.
        max_iter: The most iterations that the clustering may take.
        tol: The clustering stops at a change below this, as in scikit-learn.
        classes: The table of class curves for --method supervised.
        threshold: A voxel joins the class whose weight ratio exceeds this. Default: 0.9.
        reference: The name of the class that is the reference tissue. Default: the first.
        reference_rule: threshold (the default) averages the voxels whose ratio exceeds it; weighted weighs them all.
        fwhm: Correct the curves for partial volume too. The image's resolution in mm: one width, or three like 6,6,7.
        pvc: How to correct: gtm (the default) or sgtm; rbv and yang also write a corrected image.
        inner_percent: Correct from this share of each region, farthest from its border (LMA-GTM). Default: 100.
    """

    method: str | None = None
    segments: int | None = None
    preset: str | None = None
    seed: int = 0
    body: str | None = None
    drop_frames: int | None = None
    denoise: Step = None
    sigma: float | None = None
    time_sigma: float | None = None
    window: int | None = None
    strength: float | None = None
    scale: Step = None
    reduce: Step = None
    components: int | None = None
    coordinates: float | None = None
    min_size: int | None = None
    tiles: int | None = None
    parcels: int | None = None
    linkage: Literal["ward", "average", "single"] | None = None
    sample: int | None = None
    init: Literal["k-means++", "random"] | None = None
    max_iter: int | None = None
    tol: float | None = None
    classes: Any = None
    threshold: float | None = None
    reference: str | None = None
    reference_rule: str | None = None
    fwhm: Any = None
    pvc: str | None = None
    inner_percent: float | None = None

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None:
                kind, words = (Integral, "a whole number") if isinstance(least, int) else (Real, "a number")
                if not isinstance(value, kind) or not least <= float(value) < inf:
                    raise SettingsError(f"Cannot use {option(name)} {value!r}. Give {words}, {least:g} or more.")
                # NumPy's numbers cannot be written as JSON.
                object.__setattr__(self, name, type(least)(value))
        for name, most in _MOST.items():
            if (value := getattr(self, name)) is not None and value > most:
                raise SettingsError(f"Cannot use {option(name)} {value!r}. Give at most {most}.")
        if self.window is not None and not self.window % 2:
            raise SettingsError(f"Cannot use --window {self.window}. Give an odd number, so that it has a centre.")
        if self.linkage is not None:
            choose(dict.fromkeys(("ward", "average", "single")), "linkage", self.linkage)

    def given(self) -> dict[str, Any]:
        """The settings that have a value. `Settings(**given)` makes them again."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def record(self) -> dict[str, Any]:
        """`given`, for a file: "custom" stands for the user's own function or object."""
        own = [name for name in ("denoise", "scale", "reduce") if not isinstance(getattr(self, name), str | None)]
        return self.given() | dict.fromkeys(own, "custom")


_LEAST: dict[str, Any] = {
    "segments": 1,
    "sigma": 0.0,
    "time_sigma": 0.0,
    "components": 1,
    "max_iter": 1,
    "tol": 0.0,
    "threshold": 0.0,
    "inner_percent": 0.0,
    "seed": 0,
    "drop_frames": 0,
    "window": 1,
    "strength": 0.0,
    "coordinates": 0.0,
    "min_size": 1,
    "tiles": 1,
    "parcels": 1,
    "sample": 0,
}

_MOST = {
    "segments": MAX_LABEL,
    "seed": 2**63 - 1,
    "max_iter": 10**9,
    "window": 31,
    "coordinates": 0.99,
    "tiles": 1000,
    "parcels": MAX_PARCELS,
}

PRESETS: dict[str, dict[str, Any]] = {
    "jaakkola": {
        "method": "gmm",
        "body": "above-mean",
        "denoise": "gaussian",
        "sigma": 1,
        "time_sigma": 1,
        "scale": "zscore",
        "reduce": "pca",
        "components": 5,
        "init": "k-means++",
        "tol": None,
        "max_iter": None,
        "sample": None,
    },
}
"""What each preset puts in the place of a method's defaults. None leaves the value to the estimator."""


def option(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


def choose(table: Mapping[str, T], name: str, value: str | None) -> T:
    """The row of `table` that the setting `name` asks for."""
    if value is None or value not in table:
        raise SettingsError(f"There is no {option(name)} {value!r}. Choose one of {', '.join(table)}.")
    return table[value]
