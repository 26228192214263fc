"""The table of methods."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from petseg._base import runtime
from petseg._base.extras import require
from petseg.bodies import Outlines
from petseg.methods import lma, supervised
from petseg.methods.clustering import parcels, preprocessing, spatial, steps, voxels
from petseg.methods.clustering.preprocessing import STEPS, TUNING
from petseg.methods.kinds import COMMON, Clusterer, Method, OnImage, Outcome, Task
from petseg.model.settings import Settings, SettingsError, choose, option

DEFAULT = "lma"

METHODS: dict[str, Method] = {
    "lma": lma.LMA,
    "kmeans": voxels.KMEANS,
    "minibatch": voxels.MINIBATCH,
    "fuzzy": voxels.FUZZY,
    "gmm": voxels.GMM,
    "hierarchical": parcels.HIERARCHICAL,
    "hdbscan": parcels.HDBSCAN,
    "dbscan": parcels.DBSCAN,
    "optics": parcels.OPTICS,
    "birch": parcels.BIRCH,
    "meanshift": parcels.MEANSHIFT,
    "spectral": parcels.SPECTRAL,
    "affinity": parcels.AFFINITY,
    "random-walker": parcels.RANDOM_WALKER,
    "slic": spatial.SLIC,
    "watershed": spatial.WATERSHED,
    "morph-acwe": spatial.CHAN_VESE,
    "morph-gac": spatial.GEODESIC,
    "supervised": supervised.SUPERVISED,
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


def head_start(
    method: Method, bodies: Outlines, settings: Settings
) -> AbstractContextManager[Callable[[], Any] | None]:
    """Begin the method beside a `with` block, whose search for organs leaves CPUs idle. It gives `Task.begun`."""
    if isinstance(method, OnImage) and method.begin:
        return runtime.meanwhile(partial(method.begin, bodies, settings))
    return nullcontext()


def run(method: Method, task: Task) -> Outcome:
    """Divide the bodies into regions."""
    return method.run(task) if isinstance(method, OnImage) else steps.run(task, method)


def pools(settings: Settings) -> bool:
    """Whether the method works on the bodies' pooled curves, as all that rests on Local Means Analysis does."""
    return settings.method == "lma" or bool(settings.parcels)


def resolve(
    settings: Settings, wanted: str | Clusterer | Method | None = None, *, lenient: bool = False
) -> tuple[Method, Settings]:
    """The `wanted` method, or else the one that `settings` names, and the settings with its defaults filled in.

    A setting that would do nothing is an error or, if `lenient`, is left out.
    """
    preset = {} if settings.preset is None else choose(PRESETS, "preset", settings.preset)
    name, method = _look_up((settings.method or preset.get("method", DEFAULT)) if wanted is None else wanted)
    given = {"seed": 0, **preset, **settings.given(), "method": name}
    defaults, needs = dict(method.defaults), list(method.needs)
    for step in STEPS.keys() & method.defaults.keys():
        row = preprocessing.look_up(step, given.setdefault(step, defaults[step]))
        defaults |= row.defaults
        needs += row.needs
    taken = {*COMMON, *defaults} - (set() if "denoise" in defaults else {"preset"})
    for setting in [] if lenient else settings.given():
        if setting in taken:
            continue
        if setting == "preset":
            raise SettingsError(f"--preset {settings.preset} is for clustering, not for {name}. Leave one of them out.")
        if (step := TUNING.get(setting, "")) in defaults:
            raise SettingsError(f"{option(setting)} does nothing while {option(step)} is {given[step]}. Leave it out.")
        raise SettingsError(f"--method {name} takes no {option(setting)}. Leave that out, or choose another method.")
    for module in needs:
        require(module, load=False)
    return method, Settings(**{setting: value for setting, value in (defaults | given).items() if setting in taken})


def _look_up(wanted: str | Clusterer | Method) -> tuple[str, Method]:
    if isinstance(wanted, str):
        return wanted, choose(METHODS, "method", wanted)
    if isinstance(wanted, Method):
        return "custom", wanted
    if not hasattr(wanted, "fit_predict") or isinstance(wanted, type):
        raise SettingsError(f"Cannot segment with {wanted!r}. Give a method's name, or an object with fit_predict(X).")
    return "custom", voxels.own(wanted)
