"""Supervised clustering: every voxel's curve as a non-negative mix of known classes of tissue.

After Turkheimer et al. 2007, with the weight ratio of Ikoma et al. 2013.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from petseg import _core, features, regions
from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.features import Mask, Matrix
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.timing import Timing

__all__ = ["Classes", "Fit", "average_classes", "fit", "measure_classes", "nnls"]

THRESHOLD = 0.9
MAX_CLASSES = _core.MAX_NNLS_CURVES
BLOOD_SECONDS = 90


@dataclass(frozen=True, eq=False)
class Classes:
    """The typical curve of each class of tissue, z-scored frame by frame.

    Attributes:
        names: One for each class.
        times: Seconds since the injection, rising.
        values: Shape (times, classes).
        mask: What the z-scores were taken over: "body", as petseg finds it, or a mask that was "given".
    """

    names: tuple[str, ...]
    times: Doubles
    values: Doubles
    mask: Literal["body", "given"] = "given"

    def __post_init__(self) -> None:
        times, values = np.array(self.times, np.float64), np.array(self.values, np.float64)
        for name, value in {"names": tuple(self.names), "times": times, "values": values}.items():
            object.__setattr__(self, name, value)
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise PetsegError(f"Cannot cluster by {len(self.names)} classes. Give 2 to {MAX_CLASSES}.")
        if len({name.lower() for name in self.names} - {""}) < len(self.names):
            raise PetsegError(f"The classes are named {listed(self.names)}. Give each a name of its own.")
        if times.ndim != 1 or not times.size or values.shape != (len(times), len(self.names)):
            raise PetsegError(f"The class curves have shape {values.shape}. Give a row per time and a column per name.")
        if not np.isfinite(times).all() or (np.diff(times) <= 0).any():
            raise PetsegError("The classes' times do not rise. Put the times first, in order and each once.")
        if not (abs(values) < 1000).all():
            raise PetsegError(
                f"The class curves reach {abs(values).max():g}, so they are no z-scores. Use petseg classes."
            )

    def at(self, seconds: ArrayLike) -> Doubles:
        """The curves at other times, shape (times, classes). They are linear between their own, and start from 0."""
        before = int(self.times[0] > 0)
        times, values = np.pad(self.times, (before, 0)), np.pad(self.values, [(before, 0), (0, 0)])
        return np.column_stack([np.interp(seconds, times, curve) for curve in values.T])  # type: ignore[arg-type]

    def covers(self, timing: Timing) -> NDArray[np.bool_]:
        """Which frames the classes last for. A little is allowed for times that were rounded in a table."""
        return timing.middle <= self.times[-1] + np.minimum(timing.duration / 2, 0.005 * abs(self.times[-1]))

    def plain(self) -> dict[str, Any]:
        """As JSON values. `Classes(**plain)` makes them again."""
        return {
            "names": list(self.names),
            "times": self.times.tolist(),
            "values": self.values.tolist(),
            "mask": self.mask,
        }


@dataclass(frozen=True, eq=False)
class Fit:
    """How much of each class every voxel of a mask holds. Voxels come in the order of `volume.T[mask.T]`.

    Attributes:
        classes: What was fitted.
        mask: The voxels, less those that are NaN in every frame.
        raw: Their curves as in the scan, shape (voxels, frames).
        weights: Shape (voxels, classes).
        residual: The root mean square of what the classes leave unexplained, in z-scores.
    """

    classes: Classes
    mask: Mask
    raw: Matrix
    weights: Doubles
    residual: Doubles

    @property
    def ratios(self) -> Doubles:
        """Each weight's share of the voxel's total; zeros where no class fits."""
        total = self.weights.sum(axis=1, keepdims=True)
        return self.weights / np.where(total > 0, total, 1)

    def image(self, values: ArrayLike) -> Volume:
        """One value per voxel, such as `ratios[:, 0]`, as a volume that is 0 outside the mask."""
        return features.paint(self.mask, np.asarray(values, np.float32))

    def labels(self, threshold: float = THRESHOLD) -> Labels:
        """The class, from 1, whose ratio is highest and exceeds `threshold`; 0 where none does."""
        ratios = self.ratios
        return self.image((ratios.argmax(axis=1) + 1) * (ratios.max(axis=1) > threshold)).astype(np.uint32)

    def reference(
        self, index: int = 0, threshold: float | None = THRESHOLD, within: Mask | None = None
    ) -> tuple[Doubles, int]:
        """The reference tissue's curve in the scan's units, and the number of voxels in it.

        Args:
            index: The column of the reference class.
            threshold: Average the voxels whose ratio exceeds this. None weighs every voxel by its weight instead.
            within: Take only voxels in this mask.
        """
        shares = self.weights[:, index] if threshold is None else self.ratios[:, index] > threshold
        chosen = np.flatnonzero(shares if within is None else shares * within.T[self.mask.T])
        if not len(chosen):
            raise PetsegError(
                f"No voxel qualifies as the reference tissue {self.classes.names[index]}, whose highest ratio is "
                f"{self.ratios[:, index].max():.2f}. Check that the classes suit this tracer and this mask, name "
                "another with --reference, or lower --threshold."
            )
        shares = shares[chosen].astype(np.float64)
        sums = [(np.nansum(shares * frame), shares[~np.isnan(frame)].sum()) for frame in self.raw.T[:, chosen]]
        return np.array([total / weight if weight else np.nan for total, weight in sums]), len(chosen)


def nnls(basis: ArrayLike, curves: ArrayLike) -> tuple[Doubles, Doubles]:
    """`scipy.optimize.nnls(basis, curve)` for many curves at once.

    A column of `basis` that others explain to within rounding is not used together with them.

    Args:
        basis: Shape (frames, classes).
        curves: Shape (voxels, frames).

    Returns:
        The weights, shape (voxels, classes), and the length of each residual.
    """
    basis, curves = np.asarray(basis, np.float64), np.asarray(curves)
    if basis.ndim != 2 or curves.ndim != 2 or curves.shape[1] != len(basis):
        raise PetsegError(
            f"Cannot fit curves of shape {curves.shape} with a basis of shape {basis.shape}. "
            "Give (voxels, frames) and (frames, classes)."
        )
    return _core.nnls(basis, curves if curves.dtype == np.float32 else curves.astype(np.float64, copy=False))


def fit(scan: Scan, mask: Mask, classes: Classes) -> Fit:
    """Z-score each frame over `mask`, of the kind that the classes were made with, and fit every voxel."""
    timing = scan.since_injection("Supervised clustering")
    used = int(classes.covers(timing).sum())
    if used < len(classes.names):
        raise PetsegError(
            f"The classes end {classes.times[-1] / 60:g} min after the injection and so cover {used} of the "
            f"{scan.n_frames} frames, too few to tell {len(classes.names)} classes apart. Check their times' unit."
        )
    if used < scan.n_frames:
        warnings.warn(
            f"The classes end at {classes.times[-1] / 60:g} min, so {scan.n_frames - used} frames are not fitted.",
            stacklevel=2,
        )
    mask, raw, values = features.gather(scan, mask)
    weights, residual = nnls(classes.at(timing.middle[:used]), features.zscore(values[:, :used], ddof=1))
    return Fit(classes, mask, raw, weights, residual / np.sqrt(used))


def measure_classes(
    scan: Scan, tissues: Segmentation, mask: Mask, names: Sequence[str] | None = None, blood_voxels: int = 0
) -> Classes:
    """One scan's class curves: the mean z-score of each tissue.

    Args:
        scan: With timing.
        tissues: On the scan's grid. Regions of one name are one class, and only their voxels in `mask` count.
        mask: What each frame is z-scored over.
        names: The tissues to use, in order. Default: all.
        blood_voxels: Add a class "blood" from this many voxels, the brightest of the first 90 s.
    """
    timing = scan.since_injection("Making class curves")
    mask, _, values = features.gather(scan, mask)
    scores = features.zscore(values, ddof=1)
    totals = regions.sums(scores.T, tissues.labels.T[mask.T])
    found = np.array([tissues.names.get(label, f"class_{label}") for label in totals.labels], str)
    names = list(dict.fromkeys(found.tolist()) if names is None else names)
    if missing := [name for name in names if name not in found]:
        raise PetsegError(
            f"The labels of {scan.name} have no {listed(missing)} inside the mask, only {listed(found.tolist())}. "
            "Give the classes the same names in every scan, or choose some with --use."
        )
    curves = [totals.sums[:, found == name].sum(axis=1) / totals.sizes[found == name].sum() for name in names]
    if blood_voxels:
        early = timing.middle <= BLOOD_SECONDS
        if not early.any() or not 0 < blood_voxels <= len(scores):
            raise PetsegError(
                f"Cannot take {blood_voxels} blood voxels from {len(scores)} voxels and {early.sum()} frames in the "
                f"first {BLOOD_SECONDS} s. Label the blood instead."
            )
        brightest = np.argsort(-scores[:, early].sum(axis=1), kind="stable")[:blood_voxels]
        names, curves = [*names, "blood"], [*curves, scores[brightest].mean(axis=0, dtype=np.float64)]
    return Classes(tuple(names), timing.middle, np.transpose(curves))


def average_classes(subjects: Iterable[Classes]) -> Classes:
    """The mean of several subjects' classes, at the first one's times as far as all of them reach."""
    first, *others = subjects
    if any(other.names != first.names for other in others):
        raise PetsegError("The subjects' classes differ in name or order. Measure them with the same names.")
    times = first.times[first.times <= min(subject.times[-1] for subject in (first, *others))]
    return Classes(first.names, times, np.mean([subject.at(times) for subject in (first, *others)], axis=0), first.mask)
