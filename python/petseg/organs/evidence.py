"""Whether a fitted organ is really there. The prior fits anything, a pelvis or a phantom too, so each must be shown."""

from typing import NamedTuple

import numpy as np

from petseg.organs import prior
from petseg.organs.deformation import Deformation
from petseg.organs.found import Evidence
from petseg.organs.parameters import Parameters
from petseg.organs.voxels import WorkingVoxels

__all__ = ["Piece", "Signs", "judge", "measure", "merit"]

Piece = tuple[str, str | None]
"""An organ of the prior, and for one of a pair "left" or "right"."""

_LEAST_VOXELS = 10
_SCALP_MM = 16
_MAY_BE_COLD = ("lungs", "brain")
_ALWAYS_THERE = ("brain", "heart", "liver", "lungs")


class Signs(NamedTuple):
    """What the scan shows where the fitted prior has an organ.

    Attributes:
        size: The volume in view, relative to the prior's.
        hotter: By how much the median inside exceeds that of the surroundings, in the phase where it does most.
        colder: The same the other way.
        is_cut: Whether it reaches the edge of the image.
        above: The body's volume from a scalp's thickness above the organ upwards, relative to the prior's organ.
    """

    size: float
    hotter: float
    colder: float
    is_cut: bool
    above: float


def measure(voxels: WorkingVoxels, fit: Deformation, parameters: Parameters) -> dict[Piece, Signs]:
    """The signs of each organ in view. They rest on the prior's smooth shapes, which cannot follow chance patterns."""
    is_left, signs = fit.places[:, 0] > prior.ORIGIN_MM[0], {}
    for name in prior.ORGANS:
        sides = {"left": is_left, "right": ~is_left} if name in prior.PAIRED else {None: np.ones_like(is_left)}
        usual_mm3 = prior.shares(fit.placement.species)[prior.INDEX[name]].sum() * prior.SPACING_MM**3 / len(sides)
        for side, on_side in sides.items():
            near = np.flatnonzero((fit.priors[name] > 0.01) & on_side & voxels.inside)
            share = fit.priors[name][near]
            core, shell = near[share > 0.6], near[share < 0.2]
            if min(len(core), len(shell)) >= _LEAST_VOXELS:
                contrasts = np.median(voxels.logs[core], axis=0) - np.median(voxels.logs[shell], axis=0)
                size = share.sum() * parameters.coarse_mm**3 / usual_mm3
                is_cut = np.count_nonzero(voxels.at_edge[core]) >= _LEAST_VOXELS
                top = np.percentile(fit.places[core, 2], 99) + _SCALP_MM
                above = np.count_nonzero(voxels.inside & (fit.places[:, 2] > top)) * parameters.coarse_mm**3 / usual_mm3
                hotter, colder = float(contrasts.max()), float(-contrasts.min())
                signs[name, side] = Signs(float(size), hotter, colder, bool(is_cut), float(above))
    return signs


def merit(signs: dict[Piece, Signs]) -> float:
    """How well a fit's organs stand out, to compare poses by. No single organ counts for more than 1.5."""
    contrasts = (max(one.hotter, one.colder * (name == "lungs")) for (name, _), one in signs.items())
    return sum(min(contrast, 1.5) * min(one.size, 1) for contrast, one in zip(contrasts, signs.values(), strict=True))


def judge(signs: dict[Piece, Signs], is_person: bool, parameters: Parameters) -> dict[Piece, Evidence]:
    """The organs that may be named.

    A trunk is believed if enough organs of a plausible size are seen where the prior has them. Without one, only a
    person's brain can stand alone.
    """
    seen = {piece for piece, one in signs.items() if _is_seen(piece[0], one, parameters)}
    least, most = parameters.sizes
    # Any two dim places look like lungs, so the pair is one witness.
    witnesses = {
        (name, None if name == "lungs" else side)
        for (name, side), one in signs.items()
        if (name, side) in seen
        and (parameters.least_cut_size if one.is_cut and is_person else least) <= one.size <= most
    }
    brain = signs.get(("brain", None))
    has_brain = brain is not None and brain.hotter >= parameters.clear_contrast and least <= brain.size <= 1 / least
    if len(witnesses) >= (3 if is_person and (has_brain or ("liver", None) in witnesses) else 4):
        named = [piece for piece, one in signs.items() if piece in seen or _may_be_inferred(piece[0], one, parameters)]
    else:
        # A large tumour in a thigh is as hot and round as a brain, but the body goes on beyond it.
        is_head = is_person and has_brain and signs["brain", None].above <= parameters.most_above_brain
        named = [("brain", None)] if is_head else []
    return {piece: "cut_off" if signs[piece].is_cut else "seen" if piece in seen else "inferred" for piece in named}


def _is_seen(name: str, signs: Signs, parameters: Parameters) -> bool:
    is_cold = name in _MAY_BE_COLD and signs.colder >= parameters.cold_contrast
    return is_cold or signs.hotter >= (parameters.clear_contrast if name == "bladder" else parameters.seen_contrast)


def _may_be_inferred(name: str, signs: Signs, parameters: Parameters) -> bool:
    """A bladder may have any size, so its neighbours say too little about it."""
    is_there = name in _ALWAYS_THERE or (name != "bladder" and signs.hotter >= parameters.least_contrast)
    return is_there and signs.size >= parameters.least_cut_size
