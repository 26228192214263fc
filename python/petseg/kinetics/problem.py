"""What regions and voxels share in a fit: the options, the clock and the inputs, checked against each other."""

from dataclasses import dataclass, replace

import numpy as np

from petseg._core import PetsegError
from petseg.kinetics import agreement
from petseg.kinetics.acquisition import Acquisition, Frames
from petseg.kinetics.agreement import ARTERY, RIGHT_VENTRICLE
from petseg.kinetics.blood import Blood
from petseg.kinetics.compartments import PARAMETERS
from petseg.kinetics.graphical import FEWEST_FRAMES
from petseg.kinetics.inputs import Curve, Input
from petseg.kinetics.options import GRAPHICAL, Options
from petseg.kinetics.supply import NOT_TISSUE, Supply, supply
from petseg.model.curves import Curves
from petseg.model.scan import Scan

__all__ = ["Problem", "check_frames", "fewest_frames", "shortfall"]


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with its inputs.

    Attributes:
        options: With `t_star` set for a graphical model.
        acquisition: The scan's clock and decay correction.
        frames: The scan's.
        inputs: The artery's, which is the reference region where that is used; and perhaps the right ventricle's.
        source: Where they came from.
    """

    options: Options
    acquisition: Acquisition
    frames: Frames
    inputs: dict[str, Input]
    source: str

    @classmethod
    def of(cls, curves: Curves, options: Options, feed: Blood | Curves) -> "Problem":
        """For the scan that `curves` are from. `feed` is blood, or the one curve of the reference region."""
        acquisition = Acquisition.of(curves.metadata)
        options, frames = check_frames(options, curves)
        if isinstance(feed, Curves):
            return cls(options, acquisition, frames, {ARTERY: _reference(feed, frames, options)}, feed.names[0])

        inputs = agreement.inputs_from(feed, acquisition, curves.units, frames.edges[-1, 1])
        is_tissue = [supply(name) not in NOT_TISSUE for name in curves.names]
        tissues = curves.values[:, is_tissue] * frames.decay_factors[:, None]
        agreement.check_against_tissue(inputs[ARTERY], frames, tissues, feed.source)
        # A table's own column for the right ventricle serves where the blood has none.
        venous = [values for name, values in curves.items() if supply(name) == RIGHT_VENTRICLE]
        if RIGHT_VENTRICLE not in inputs and venous and np.isfinite(venous[0]).all() and not frames.misses_start:
            inputs[RIGHT_VENTRICLE] = _like(inputs[ARTERY], Curve.of_frames(frames, venous[0] * frames.decay_factors))
        return cls(options, acquisition, frames, inputs, feed.source)

    def input_of(self, kind: Supply) -> Input:
        """Where the right ventricle's curve is known, it feeds the lungs."""
        return self.inputs.get(RIGHT_VENTRICLE if kind == "lung" else ARTERY, self.inputs[ARTERY])


def check_frames(options: Options, measured: Curves | Scan) -> tuple[Options, Frames]:
    """The options with their default t*, and the frames. It refuses frames that the model cannot use."""
    if (timing := measured.timing) is None:
        raise PetsegError("A kinetic model needs the frame times. Give them like --frames 30x10,15x60,4x300.")
    frames = Acquisition.of(measured.metadata).frames(timing.start, timing.duration)
    if len(frames) < 2 or frames.middle[-1] <= 0:
        raise PetsegError(f"The model {options.model} needs a dynamic scan, with several frames after the injection.")
    if options.model in GRAPHICAL and options.t_star is None:
        third_last = frames.edges[-3:, 0][0]
        options = replace(options, t_star=max(round(min(frames.edges[-1, 1] / 3, third_last), 2), 0))
    if reason := shortfall(options, frames):
        raise PetsegError(reason)
    return options, frames


def shortfall(options: Options, frames: Frames) -> str | None:
    """Why a curve with only these frames cannot be fitted; None if it can."""
    if not len(frames):
        return "No frame has a value."
    if options.model != "patlak" and frames.misses_start:
        return (
            f"The model {options.model} needs the curve from the injection on, and it starts {frames.edges[0, 0]:.3g} "
            "min later. Only patlak suits a late start."
        )
    if options.model in GRAPHICAL:
        late = np.count_nonzero(frames.middle >= (options.t_star or 0))
        if late < FEWEST_FRAMES:
            return (
                f"A line needs {FEWEST_FRAMES} frames after t* = {options.t_star:g} min, and there are {late}: "
                f"the last ends at {frames.edges[-1, 1]:.4g} min. Lower --t-star, which is in minutes."
            )
    elif len(frames) < (needed := fewest_frames(options.candidates[0], options)):
        return f"The model {options.model} needs {needed} frames, and there are {len(frames)}. Choose a simpler one."
    return None


def fewest_frames(model: str, options: Options) -> int:
    return len({*PARAMETERS[model]} - {*options.fixed}) + 2


def _reference(curves: Curves, frames: Frames, options: Options) -> Input:
    name, values = curves.names[0], curves.values[:, 0]
    if len(values) != len(frames):
        raise PetsegError(f"The reference {name} has {len(values)} frames, and the scan {len(frames)}. Use its own.")
    known = np.isfinite(values)
    if reason := shortfall(options, frames[known]):
        raise PetsegError(f"The reference {name} cannot be used. {reason}")
    if not known[-1] or not values[known].max() > 0:
        raise PetsegError(f"The reference {name} has no activity, or no value in the last frame. Choose another.")
    curve = Curve.of_frames(frames, values * frames.decay_factors)
    return Input(curve, curve, name)


def _like(arterial: Input, venous: Curve) -> Input:
    """The right ventricle's input, with the artery's ratio of unchanged tracer in plasma to whole blood."""
    plasma, whole = arterial.plasma(venous.knots), arterial.blood(venous.knots)
    ratio = np.divide(plasma, whole, out=np.ones_like(whole), where=whole != 0)
    return Input(Curve(venous.knots, venous.values * ratio), venous, RIGHT_VENTRICLE)
