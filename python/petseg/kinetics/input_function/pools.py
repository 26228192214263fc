"""Reading a blood pool's curve, and what may have spoilt it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg import morphology, pvc
from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.features import Mask, around, bounding_box
from petseg.filters import gaussian
from petseg.kinetics.input_function.excerpt import Excerpt
from petseg.model.scan import Volume
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing
from petseg.qc import checks

__all__ = ["PoolCurves", "read_pool", "scatter_share"]

MOST_SPILL = 0.4
"""A correction errs by about a quarter of the spill that it removes, which at this share is 15% of the blood."""
MOST_RIM = 1.32
"""The activity within one FWHM of the averaged voxels, over their own. Beside a brighter wall the pool is outlined too
small, and the correction then misses much of the spill."""
MOST_SCATTER = 0.015
"""On the scale of `scatter_share`. Tissue receives some ten times the scatter that air does."""
_WITHOUT_SCATTER = 0.025
"""The share that air shows anyway, from the floor of an iterative reconstruction."""


@dataclass(frozen=True, eq=False)
class PoolCurves:
    """A pool's curves, with a value for each frame.

    Attributes:
        values: Corrected for partial volume; NaN in frames that failed.
        spill: What the tissue around it added to the pool's plain mean.
        inner: The voxels of the excerpt that were averaged.
        correction: Of the pool and its neighbours.
        label: The pool's.
        sound: The frames that can be used as they are.
        fault: Why the others cannot, as a sentence without its cure; None if the curve is whole.
        notes: Lesser limits.
    """

    values: Doubles
    spill: Doubles
    inner: Mask
    correction: pvc.Correction
    label: int
    sound: NDArray[np.bool_]
    fault: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def quality(self) -> pvc.Quality:
        return self.correction.quality[self.label]


def read_pool(
    excerpt: Excerpt, pools: Segmentation, label: int, options: pvc.Options, scatter: float = 0
) -> PoolCurves:
    """Correct region `label` of `pools`, which lie on the excerpt's grid, and check it for spill, gaps and motion.

    `scatter` comes from `scatter_share`.
    """
    # The other regions are only there to help, so their problems are not the user's.
    with warnings.catch_warnings(action="ignore"):
        scan = replace(excerpt.scan, read=lambda: _without_failures(excerpt))
        correction = pvc.correct(scan, pools, options)
    quality = correction.quality[label]
    if quality.recovery is None:
        raise PetsegError(f"The blood pool has no curve: {quality.reason}. Check that it belongs to this scan.")
    values = np.where(excerpt.failed, np.nan, correction.curves[label])
    spill = correction.uncorrected[label] - quality.recovery * correction.curves[label]
    inner = pvc.inner_labels(pools, options) == label
    reading = PoolCurves(values, spill, inner, correction, label, ~excerpt.failed)
    timing = excerpt.scan.since_injection("The input function")
    rim = _rim_contrast(excerpt, inner, timing, options.fwhm_voxels(excerpt.scan.grid))
    return _with_motion(_with_spill(_with_gaps(reading), timing, rim, scatter), excerpt, timing, options)


def scatter_share(excerpt: Excerpt, body: Mask, pool: Mask, fwhm_mm: Doubles) -> float:
    """An index of the scatter that the reconstruction has left, and that brighter organs add to a pool.

    It is the share of the activity nearby that the air just outside the `body` shows, times the excess of the activity
    near the `pool` over the pool's own. Both masks are of the thumbnails. It is 0 where too little air is in view.
    """
    durations = excerpt.scan.require_timing("The input function").duration
    mean = np.average(excerpt.thumbnails, axis=0, weights=durations)
    nearby = gaussian(mean, 3 * fwhm_mm / excerpt.block_mm)
    distance = morphology.depths(~body, excerpt.block_mm / fwhm_mm)
    air = (distance > 1.5) & (distance < 3)
    if air.sum() < 100 or not pool.any() or not np.ptp(nearby[air]) > 0 or not mean[pool].mean() > 0:
        return 0.0
    slope = np.polyfit(nearby[air], mean[air], 1)[0]
    return float(max(slope - _WITHOUT_SCATTER, 0) * max(nearby[pool].mean() / mean[pool].mean() - 1, 0))


def _rim_contrast(excerpt: Excerpt, inner: Mask, timing: Timing, fwhm_voxels: Doubles) -> float:
    """The area under the curve of the voxels within one FWHM of the `inner` ones, over that of those."""
    box = around(bounding_box(inner), fwhm_voxels, inner.shape)
    distance = morphology.depths(~inner[box], 1 / np.maximum(fwhm_voxels, 1))
    areas = np.nan_to_num(excerpt.frames[box]) @ timing.duration
    rim, own = areas[(distance > 0) & (distance <= 1)], areas[inner[box]].mean()
    return float(rim.mean() / own) if rim.size and own > 0 else 1.0


def _without_failures(excerpt: Excerpt) -> Iterator[Volume]:
    """A failed frame may be all NaN, which would leave the pool without any curve."""
    for frame, failed in zip(excerpt.scan.read(), excerpt.failed, strict=True):
        yield np.zeros_like(frame) if failed else frame


def _with_gaps(reading: PoolCurves) -> PoolCurves:
    """A failed frame has no value. Only the bolus changes too fast for a model to bridge that."""
    failed = ~reading.sound
    if not failed.any():
        return reading
    peak = int(np.nanargmax(reading.values))
    high = np.nan_to_num(reading.values) > 0.6 * reading.values[peak]
    in_bolus = failed & (np.convolve(high, [1, 1, 1], "full")[1:-1] > 0)
    if in_bolus.any() and not high[reading.sound].all():
        raise PetsegError(
            f"Frame {checks.numbered(in_bolus)} is empty or nearly so, and the first pass falls in it. Reconstruct it "
            "again, or give the models your own blood file with --blood."
        )
    note = f"The blood has no value in frames {checks.numbered(failed)}, which are empty or nearly so."
    return replace(reading, notes=(*reading.notes, note))


def _with_spill(reading: PoolCurves, timing: Timing, rim: float, scatter: float) -> PoolCurves:
    quality, values = reading.quality, np.nan_to_num(reading.values)
    late = timing.end > timing.end[-1] - (timing.end[-1] - timing.start[0]) / 4
    spill, late_spill = quality.spill or 0, quality.late_spill or 0
    if spill > MOST_SPILL:
        fault = f"{spill:.0%} of the blood pool's signal is spill from the tissue around it"
    elif (values * timing.duration)[late].sum() < 0:
        fault = "The blood is corrected to below zero late in the scan, where it is mostly spill"
    elif rim > MOST_RIM:
        fault = "The tissue right beside the blood pool outshines it, and more spills in than can be corrected"
    elif _rises_again(reading, timing):
        fault = "The curve rises again after the first pass, as tissue or an injection site does"
    elif scatter > MOST_SCATTER:
        fault = "The air around the subject shows scatter, and brighter organs nearby add too much of it to the blood"
    elif quality.reliable or (quality.status == "unreliable" and late_spill < 0.1):
        return reading
    elif quality.status == "unreliable":
        note = f"The blood's late part is uncertain: {late_spill:.0%} of it was spill. Check it against blood samples."
        return replace(reading, notes=(*reading.notes, note))
    else:
        return replace(reading, notes=(*reading.notes, f"The blood pool's curve is uncertain: {quality.reason}."))
    # The first pass outshines the tissue, so the frames hold until the spill overtakes the blood.
    since_peak = timing.start - timing.start[_first_peak(reading, timing)]
    overtaken = ((reading.spill > values) & (since_peak > 0) & reading.sound) | (since_peak > 120)
    return replace(reading, sound=reading.sound & (np.cumsum(overtaken) == 0), fault=fault)


def _first_peak(reading: PoolCurves, timing: Timing) -> int:
    """The highest frame of the first four minutes, or else the first frame."""
    return int(np.nan_to_num(np.where(timing.start < 240, reading.values, 0)).argmax())


def _rises_again(reading: PoolCurves, timing: Timing) -> bool:
    """Whether a curve is clearly higher from five minutes after its first pass than in the two that follow it."""
    values, seconds, top = reading.values, timing.middle, _first_peak(reading, timing)
    peak = seconds[top]
    spans = [
        reading.sound & (seconds > peak + start) & (seconds < peak + end) for start, end in ((20, 120), (300, 1200))
    ]
    if not all(span.any() for span in spans):
        return False
    first, second = (np.average(values[span], weights=timing.duration[span]) for span in spans)
    return bool(first < 0.7 * values[top] and second > 1.2 * first)


def _with_motion(reading: PoolCurves, excerpt: Excerpt, timing: Timing, options: pvc.Options) -> PoolCurves:
    """A shift matters once it takes the averaged voxels out of the pool, which is at about a third of its radius."""
    correction, seconds = reading.correction, timing.middle
    # While the bolus spreads, the frames change too much to be compared.
    usable = np.flatnonzero(~excerpt.failed & (seconds > seconds[_first_peak(reading, timing)] + 30))
    if len(usable) < 2:
        return reading
    volume = correction.uncorrected.volumes_mm3[correction.uncorrected.labels.index(reading.label)]
    harmless = max(np.cbrt(volume * 3 / (4 * np.pi)) / 3, 0.6 * np.mean(options.fwhm))
    found = checks.moves(excerpt.thumbnails[usable], excerpt.block_mm, harmless, parts=1)
    if not found:
        return reading
    first = min(found, key=lambda move: move.before)
    move = checks.Move(first.mm, usable[first.before], usable[first.after])
    after = np.arange(len(reading.values)) > move.before
    fault = f"The subject moves by {move}, which takes the chosen voxels out of the blood"
    return replace(reading, values=np.where(after, np.nan, reading.values), sound=reading.sound & ~after, fault=fault)
