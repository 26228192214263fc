"""Fitting a model to each region's curve."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.kinetics import nonlinear
from petseg.kinetics.acquisition import Frames
from petseg.kinetics.agreement import ARTERY, RIGHT_VENTRICLE, TIME_ZERO_CURE
from petseg.kinetics.basis import Basis
from petseg.kinetics.compartments import BOUNDS, PARAMETERS
from petseg.kinetics.fits import Fit, Fits
from petseg.kinetics.graphical import Plot
from petseg.kinetics.inputs import Input
from petseg.kinetics.nonlinear import Solution
from petseg.kinetics.options import GRAPHICAL, Options
from petseg.kinetics.problem import Problem, fewest_frames, shortfall
from petseg.kinetics.supply import NOT_TISSUE, Supply, supply
from petseg.model.curves import Curves
from petseg.model.timing import Timing

__all__ = ["DUAL", "fit_regions", "supplies"]

DUAL = "artery and portal vein"

_PORTAL_STARTS = ((1.5, 0.2), (4.0, 0.1), (0.6, 0.3))
"""The liver's ka and fa that its fit starts from, the most usual first."""
_NO_VENTRICLE = "The artery feeds it, because there is no curve of the right ventricle. K1, vB and delay suffer most."


def supplies(curves: Curves) -> dict[int, Supply]:
    """How tracer reaches each region."""
    organs = {label: organ for organ, labels in curves.organs.items() for label in labels}
    return {label: supply(name, organs.get(label)) for label, name in zip(curves.labels, curves.names, strict=True)}


def fit_regions(
    curves: Curves,
    problem: Problem,
    excluded: Mapping[int, str] | None = None,
    timings: Mapping[int, Timing] | None = None,
) -> Fits:
    """Fit each curve, or say why it cannot be.

    Args:
        curves: NaN marks a missing frame.
        problem: The model and its inputs.
        excluded: The reason for each label that is to get no parameters.
        timings: The times of regions that have their own, because their slices do.
    """
    options, fits = problem.options, {}
    groups: dict[tuple[Supply, bytes], list[Fit]] = defaultdict(list)
    frames_of: dict[bytes, Frames] = {}
    for (label, kind), (name, values) in zip(supplies(curves).items(), curves.items(), strict=True):
        own = (timings or {}).get(label)
        frames = problem.acquisition.frames(own.start, own.duration) if own else problem.frames
        frames, measured = frames[np.isfinite(values)], (values * frames.decay_factors)[np.isfinite(values)]
        reason = NOT_TISSUE.get(kind) or (excluded or {}).get(label) or shortfall(options, frames)
        if not reason and not frames.duration @ measured > 0:
            reason = "It has no activity."
        fits[label] = Fit(name, label, note=reason, minutes=frames.middle, measured=measured)
        if not reason:
            frames_of[frames.edges.tobytes()] = frames
            groups[kind if options.needs_blood else "artery", frames.edges.tobytes()].append(fits[label])

    fit_group = _fit_lines if options.model in GRAPHICAL else _fit_compartments
    for (kind, key), members in groups.items():
        fits |= {fit.label: fit for fit in fit_group(members, kind, problem, frames_of[key])}
    _check_delays([fit for fit in fits.values() if fit.model], problem)
    used = np.flatnonzero(problem.frames.middle >= (-np.inf if options.t_star is None else options.t_star)) + 1
    return Fits(options, tuple(fits.values()), problem.source, curves.units, frames=tuple(used.tolist()))


def _fit_lines(members: list[Fit], kind: Supply, problem: Problem, frames: Frames) -> list[Fit]:
    feed = problem.input_of(kind)
    plot, fits = Plot.of(feed, frames, problem.options), []
    for member in members:
        found = plot.fit(np.asarray(member.measured))
        if found is None:
            fits.append(
                replace(member, note="No line fits: too few frames after t* have activity in it and its input.")
            )
        else:
            estimate, line = found
            fits.append(replace(member, model=plot.options.model, input=feed.name, line=line, **estimate._asdict()))
    return fits


def _fit_compartments(members: list[Fit], kind: Supply, problem: Problem, frames: Frames) -> list[Fit]:
    options, feed = problem.options, problem.input_of(kind)
    # In a region's mean, motion and the model's own error matter as much as noise, and they do not shrink in a long
    # frame. So the weights are flattened by taking their square root.
    frames = replace(frames, weights=np.sqrt(frames.weights))
    curves = np.column_stack([np.asarray(member.measured) for member in members])
    arterial = Basis.of(feed, frames, options)
    variants: list[tuple[Basis, dict[str, float]]] = [(arterial, {})]
    if kind == "liver":
        variants += [(Basis.of(feed, frames, options, (ka, fa)), {"ka": ka, "fa": fa}) for ka, fa in _PORTAL_STARTS]
    if kind == "heart" and RIGHT_VENTRICLE in problem.inputs:
        feed = replace(feed, beside=problem.inputs[RIGHT_VENTRICLE].blood)
        # Without this term, the early blood may have passed for a negative delay, so a usual wall is a start too.
        variants += [(arterial, {"vRV": 0.05}), (arterial, {"vRV": 0.1, "vB": 0.2, "delay": 0.0})]
    tried = [
        (model, _solve_each(model, basis, further, feed, curves, options))
        for model in options.candidates
        for basis, further in variants
        if len(frames) >= fewest_frames(model, options) + len(further.keys() - PARAMETERS[model])
    ]
    fits = []
    for index, member in enumerate(members):
        # Among fits that are about as good, the first is the simplest, or has the most usual portal input.
        lowest = min(solutions[index].aic for _, solutions in tried)
        model, best = next((name, found[index]) for name, found in tried if found[index].aic <= lowest + 0.1)
        fit = replace(member, model=model, input=feed.name, aic=best.aic, predicted=best.predicted)
        fits.append(_with_supply(replace(fit, **best.estimate._asdict()), kind))
    return fits


def _solve_each(
    model: str, basis: Basis, further: dict[str, float], feed: Input, curves: Doubles, options: Options
) -> list[Solution]:
    """`further` has the starts that are particular to an organ, such as those of the parameters that it adds."""
    found, _ = basis.fit(model, curves.astype(np.float32))
    starts = ({name: row[index] for name, row in found.items()} | further for index in range(curves.shape[1]))
    return [
        nonlinear.solve(start, options.fixed, feed, basis.frames, curve)
        for start, curve in zip(starts, curves.T, strict=True)
    ]


def _with_supply(fit: Fit, kind: Supply) -> Fit:
    if kind == "lung" and fit.input == ARTERY:
        return replace(fit, note=_NO_VENTRICLE)
    if kind != "liver":
        return fit
    if "fa" in fit.values:
        return replace(fit, input=DUAL)
    note = "The frames show no sign of the portal vein, so fa is 1."
    return replace(fit, input=DUAL, values=fit.values | {"fa": 1.0}, at_bound=(*fit.at_bound, "fa"), note=note)


def _check_delays(fits: list[Fit], problem: Problem) -> None:
    """A limb may be late, but not nearly every region."""
    for limit in BOUNDS["delay"]:
        stuck = sum("delay" in fit.at_bound and fit["delay"] == limit for fit in fits)
        if stuck >= max(3, 0.8 * len(fits)):
            raise PetsegError(
                f"Time zero does not agree: {stuck} of {len(fits)} regions need a delay beyond {limit:g} s to match "
                f"{problem.source}. {TIME_ZERO_CURE} If the delay is real, give it with --delay."
            )
