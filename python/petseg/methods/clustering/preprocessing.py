"""The steps before a clustering: tables of the denoisers, the scalings and the dimension reductions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import features, filters
from petseg._base.extras import require
from petseg._base.limits import MAX_AXIS
from petseg._core import PetsegError
from petseg.features import Denoiser, Mask, Matrix
from petseg.model.scan import Scan, Volume
from petseg.model.settings import Settings, SettingsError, choose, option

Transform = Callable[[Matrix, Mask], Matrix]
"""A function from the curves or features of a mask's voxels to new features."""


class Step(NamedTuple):
    """One choice in a table: the step's factory, its settings with their defaults, and the modules that it needs."""

    make: Callable[[Settings, Scan], Any]
    defaults: Mapping[str, Any] = {}
    needs: tuple[str, ...] = ()


def _by_noise(denoise: Callable[[Volume, float], ArrayLike], *needs: str) -> Step:
    """A denoiser whose parameter is each frame's estimated noise times the setting `strength`."""

    def make(settings: Settings, _: Scan) -> Denoiser:
        def apply(frame: Volume) -> ArrayLike:
            noise = (settings.strength or 0) * filters.noise(frame)
            return denoise(frame, noise) if noise else frame

        return features.framewise(apply, 4)

    return Step(make, {"strength": 1.0}, needs)


def _median(settings: Settings, _: Scan) -> Denoiser:
    window = settings.window or 1
    return features.framewise(lambda frame: filters.median(frame, window), window // 2)


def _wavelet(frame: Volume, noise: float) -> ArrayLike:
    if min(frame.shape) == 1 < max(frame.shape):
        return np.reshape(_wavelet(frame.squeeze(), noise), frame.shape)
    with np.errstate(all="ignore"):
        return require("skimage.restoration").denoise_wavelet(frame.T / noise, 1.0, wavelet_levels=3).T * noise


DENOISERS: dict[str, Step] = {
    "none": Step(lambda *_: None),
    "gaussian": Step(lambda s, _: features.smoothing(s.sigma or 0, s.time_sigma or 0), {"sigma": 1, "time_sigma": 0}),
    "median": Step(_median, {"window": 3}),
    "wavelet": _by_noise(_wavelet, "skimage", "pywt"),
    "tv": _by_noise(filters.total_variation),
    "nlmeans": _by_noise(lambda frame, noise: filters.nonlocal_means(frame, h=1.5 * noise)),
}


def _plain(transform: Callable[[Matrix], Matrix]) -> Step:
    return Step(lambda *_: lambda curves, _: transform(curves))


def _by_duration(_: Settings, scan: Scan) -> Transform:
    if scan.n_frames == 1:
        return lambda curves, _: curves
    seconds = scan.require_timing("Weighing frames by their duration (as kmeans does without --scale)").duration
    return lambda curves, _: features.weigh_frames(curves, seconds)


def _sum_to_one(_: Settings, scan: Scan) -> Transform:
    if scan.n_frames == 1:
        raise PetsegError("--scale sum-to-one keeps only a curve's shape, and one frame has none. Choose another.")
    return lambda curves, _: features.sum_to_one(curves)


SCALINGS: dict[str, Step] = {
    "none": _plain(lambda curves: curves),
    "zscore": _plain(features.zscore),
    "log": _plain(features.log_zscore),
    "logistic": _plain(features.logistic),
    "sum-to-one": Step(_sum_to_one),
    "duration": Step(_by_duration),
}


def _reduction(reduce: Callable[[Matrix, Mask, int, int], Matrix], components: int = 5, *needs: str) -> Step:
    def make(settings: Settings, _: Scan) -> Transform:
        return lambda curves, mask: reduce(curves, mask, settings.components or 0, settings.seed or 0)

    return Step(make, {"components": components}, needs)


REDUCTIONS: dict[str, Step] = {
    "none": SCALINGS["none"],
    "pca": _reduction(lambda curves, _, count, __: features.pca(curves, count)),
    "svd": _reduction(lambda curves, _, count, __: features.svd(curves, count)),
    "ica": _reduction(lambda curves, _, count, seed: features.ica(curves, count, seed), 5, "sklearn"),
    "pattern-pca": _reduction(lambda curves, mask, count, _: features.pattern_pca(curves, mask, count), 4),
}

STEPS = {"denoise": DENOISERS, "scale": SCALINGS, "reduce": REDUCTIONS}

TUNING = {setting: name for name, table in STEPS.items() for row in table.values() for setting in row.defaults}
"""The settings that tune a step, and that step."""


def look_up(name: str, value: Any) -> Step:
    """The row that the setting `name` asks for, or one for the user's own function or transformer."""
    if isinstance(value, str):
        return choose(STEPS[name], name, value)
    function = value if name == "denoise" else getattr(value, "fit_transform", value)
    if isinstance(value, type) or not callable(function):
        own = "a function of a frame" if name == "denoise" else "an object with fit_transform(X)"
        raise SettingsError(f"Cannot use {value!r} as {option(name)}. Give one of {', '.join(STEPS[name])}, or {own}.")

    def checked(values: NDArray[np.float32]) -> NDArray[np.float32]:
        # A copy, because it may write in place, and the curves are measured from the same values.
        result = np.asfortranarray(function(values.copy("K")), np.float32)
        wanted = values.shape if name == "denoise" else (len(values), *(result.shape[1:2] or (1,)))
        if result.shape != wanted or not result.size or not np.isfinite(result).all():
            raise PetsegError(f"Your {name} step gave shape {result.shape}. Return finite numbers of shape {wanted}.")
        return result

    return Step(lambda *_: features.framewise(checked, MAX_AXIS)) if name == "denoise" else _plain(checked)


class Steps(NamedTuple):
    denoiser: Denoiser | None
    scale: Transform
    reduce: Transform


def steps(settings: Settings, scan: Scan) -> Steps:
    """The steps that the settings ask for. Wrong settings are refused here, before the scan is read."""
    made = (look_up(name, getattr(settings, name)).make(settings, scan) for name in STEPS)
    return Steps(*made)
