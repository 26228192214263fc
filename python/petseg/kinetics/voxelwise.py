"""Parametric images: a model fitted to each voxel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core, features
from petseg._base import runtime
from petseg._base.arrays import Doubles, Floats
from petseg.features import Mask
from petseg.kinetics import compartments
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.basis import Basis
from petseg.kinetics.fits import REPORTED, UNITS, Maps
from petseg.kinetics.graphical import Plot
from petseg.kinetics.inputs import Input
from petseg.kinetics.options import GRAPHICAL, Options
from petseg.kinetics.problem import Problem, fewest_frames, shortfall
from petseg.model.scan import Scan
from petseg.prepare.frames import without_first

__all__ = ["Zone", "fit_voxels", "fitter"]

HELD_BYTES = 2**30
"""The voxels' curves that are in memory at once. A larger body takes several passes over the scan."""
_CHUNK = 2**18
_MOST_PATTERNS = 200
"""Each pattern of missing frames needs its own basis functions, so voxels with a rarer one are not fitted."""
_PURE_BLOOD = 0.9
"""A voxel with a larger vB has too little tissue for its rates to mean anything, and they are set to 0."""

Fitter = Callable[[Floats], Mapping[str, Floats | Doubles]]
"""Each parameter for curves of shape (frames, voxels)."""


class Zone(NamedTuple):
    """The input of some voxels, with the liver's ka and fa if it is dual."""

    feed: Input
    portal: tuple[float, float] | None = None


def fit_voxels(
    scan: Scan, mask: Mask, problem: Problem, zones: Sequence[Zone], membership: NDArray[np.uint8] | None = None
) -> Maps:
    """Fit each voxel of `mask`. `membership` is the index in `zones` of each, in the order of `volume.T[mask.T]`."""
    options, frames = problem.options, problem.frames
    if options.model == "patlak":
        starts, durations = (scan.require_timing("A map").start[:, None], frames.duration[:, None] * 60)
        if scan.slice_times is not None:
            starts, durations = scan.slice_times
        latest = problem.acquisition.minutes(starts + durations / 2).max(axis=1)
        early = int(np.argmax(latest >= options.t_star))
        scan, frames = without_first(scan, early), frames[early:]
        if scan.slice_times is None and (lines := _stream_patlak(scan, mask, frames, options, zones, membership)):
            return Maps(scan.grid, mask, lines)

    offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(mask, axis=(0, 1)))])
    found = {name: np.full(offsets[-1], np.nan, np.float32) for name in _parameters(options)}
    for slab in _slabs(offsets, scan.n_frames):
        curves, begin = _gather(scan, mask, slab), offsets[slab.start]
        for slices, own_frames in _alike_in_time(scan, slab, problem, frames):
            span = slice(offsets[slices.start], offsets[slices.stop])
            part = curves[:, span.start - begin : span.stop - begin]
            if not problem.acquisition.decay_corrected:
                part *= own_frames.decay_factors[:, None]
            for zone, known, voxels in _groups(part, None if membership is None else membership[span]):
                if shortfall(options, own_frames[known]):
                    continue
                fit = fitter(zones[zone], own_frames[known], options)
                for chunk in np.array_split(voxels, -(-len(voxels) // _CHUNK)):
                    for name, values in fit(part.take(chunk, axis=1)[known]).items():
                        found[name][span][chunk] = np.where(np.isfinite(values), values, np.nan)
                    runtime.advance((span.start + chunk[-1]) / offsets[-1])
        del curves, part
    return Maps(scan.grid, mask, found)


def fitter(zone: Zone, frames: Frames, options: Options) -> Fitter:
    """What fits curves that have one input and the same frames."""
    if options.model in GRAPHICAL:
        return Plot.of(zone.feed, frames, options).fit_many
    basis, names = Basis.of(zone.feed, frames, options, zone.portal), _parameters(options)
    models = [model for model in options.candidates if len(frames) >= fewest_frames(model, options)]

    def fit(curves: Floats) -> dict[str, Doubles]:
        tried = [_fit_model(basis, model, curves) for model in models]
        if options.model != "auto":
            return tried[0][0]
        total = frames.weights @ np.square(curves)
        counts = (len({*compartments.PARAMETERS[model]} - {*options.fixed}) for model in models)
        scores = [compartments.aic(fit[1], total, len(frames), count) for fit, count in zip(tried, counts, strict=True)]
        best = np.argmin(scores, axis=0)
        # A simpler model is a larger one with rates of 0, but one that traps tracer has no VT.
        chosen = {
            name: np.choose(best, [values.get(name, np.nan if name == "VT" else 0) for values, _ in tried])
            for name in names
        }
        return chosen | {"model": best + 1}

    return fit


def _fit_model(basis: Basis, model: str, curves: Floats) -> tuple[dict[str, Doubles], Doubles]:
    values, squares = basis.fit(model, curves)
    if "vB" in values and (is_blood := values["vB"] > _PURE_BLOOD).any():
        for name in values.keys() - {"vB", "delay"}:
            values[name][is_blood] = 0
    return values | compartments.derived(values), squares


def _parameters(options: Options) -> list[str]:
    if options.model in GRAPHICAL:
        return list(REPORTED[options.model])
    ones = dict.fromkeys(compartments.PARAMETERS[options.candidates[-1]], np.ones(1))
    names = [name for name in UNITS if name in ones | compartments.derived(ones)]
    return [*names, "model"] if options.model == "auto" else names


def _stream_patlak(
    scan: Scan,
    mask: Mask,
    frames: Frames,
    options: Options,
    zones: Sequence[Zone],
    membership: NDArray[np.uint8] | None,
) -> dict[str, Floats] | None:
    """Patlak's line is a weighted sum of the frames, so none of them is kept. None if a frame lacks a value."""
    (weights, offsets), *others = (Plot.of(zone.feed, frames, options).patlak_weights() for zone in zones)
    members = [np.flatnonzero(membership == zone) for zone in range(1, len(zones))]
    lines = np.empty((2, np.count_nonzero(mask)), np.float32)
    lines[:] = offsets[:, None]
    own_lines = [np.repeat(own[:, None], len(voxels), axis=1) for (_, own), voxels in zip(others, members, strict=True)]
    for index, values in enumerate(features.voxel_frames(scan, features.require_mask(scan, mask))):
        if not np.isfinite(values).all():
            return None
        factor = frames.decay_factors[index]
        for line, weight in zip(lines, weights[:, index], strict=True):
            _core.accumulate(line, values, weight * factor)
        for own, (own_weights, _), voxels in zip(own_lines, others, members, strict=True):
            own += np.outer(own_weights[:, index] * np.float32(factor), values[voxels])
    for own, voxels in zip(own_lines, members, strict=True):
        lines[:, voxels] = own
    return dict(zip(_parameters(options), lines, strict=True))


def _slabs(offsets: NDArray[np.int64], n_frames: int) -> Iterator[range]:
    """Runs of slices whose voxels' curves fit in HELD_BYTES. `offsets` counts the voxels before each slice."""
    first = 0
    while offsets[first] < offsets[-1]:
        room = offsets[first] + HELD_BYTES // (4 * n_frames)
        stop = max(int(np.searchsorted(offsets, room, side="right")) - 1, first + 1)
        if offsets[stop] > offsets[first]:
            yield range(first, stop)
        first = stop


def _gather(scan: Scan, mask: Mask, slab: range) -> Floats:
    """The curves in some slices of the mask, shape (frames, voxels)."""
    box = *features.bounding_box(mask)[:2], slice(slab.start, slab.stop)
    selection = _core.Selection(mask[box].T)
    curves = np.empty((scan.n_frames, selection.count), np.float32)
    for row, part in zip(curves, scan.parts(box), strict=True):
        selection.gather(part.T, row)
    return curves


def _alike_in_time(scan: Scan, slab: range, problem: Problem, frames: Frames) -> Iterator[tuple[range, Frames]]:
    """The runs of slices that were measured at the same times, such as one bed position's, with those times."""
    if scan.slice_times is None:
        yield slab, frames
        return
    times = scan.slice_times[..., slab.start : slab.stop]
    changes = np.flatnonzero((np.diff(times) != 0).any(axis=(0, 1))) + 1
    for first, stop in pairwise([0, *changes, len(slab)]):
        yield slab[first:stop], problem.acquisition.frames(*times[..., first])


def _groups(curves: Floats, membership: NDArray[np.uint8] | None) -> Iterator[tuple[int, Mask, NDArray[np.intp]]]:
    """Each zone with a pattern of frames that have values, and its voxels."""
    zones = np.zeros(curves.shape[1], np.uint8) if membership is None else membership
    is_whole = np.isfinite(curves.sum(axis=0))
    for zone in np.flatnonzero(np.bincount(zones)):
        if len(whole := np.flatnonzero(is_whole & (zones == zone))):
            yield int(zone), np.ones(len(curves), bool), whole
        gappy = np.flatnonzero(~is_whole & (zones == zone))
        packed = np.packbits([np.isfinite(frame[gappy]) for frame in curves], axis=0)
        keys = np.ascontiguousarray(packed.T).view(f"V{len(packed)}").ravel()
        _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
        for index in np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]:
            voxels = gappy[pattern == index]
            yield int(zone), np.isfinite(curves[:, voxels[0]]), voxels
