"""Seeking the heart, the kidneys, the spleen and the bladder, which slide against their neighbours.

A warp cannot find what it does not overlap. So each of them is slid over the scan to where it is brightest against its
surroundings, and moved there in the prior.
"""

import numpy as np

from petseg import filters, morphology
from petseg._base.arrays import Floats
from petseg.features import Mask, bounding_box
from petseg.organs import prior
from petseg.organs.parameters import Parameters
from petseg.organs.prior import INDEX, SHAPE, SPACING_MM
from petseg.organs.voxels import WorkingVoxels

__all__ = ["seek"]

# In voxels of the prior: how far an organ may move, how far a kidney may stray from the other, and the shell's room.
_REACH, _SLACK, _SHELL = np.array([6, 8, 12]), np.array([1, 1, 3]), 4
_SHIFTS = np.moveaxis(np.indices(2 * _REACH + 1), 0, -1) - _REACH


def seek(voxels: WorkingVoxels, places: Floats, drawn: Floats, parameters: Parameters) -> Floats:
    """A copy of the `drawn` shares with these organs moved. `places` are the voxels' positions in the prior."""
    # Air counts as ordinary tissue, or the skin would be the strongest edge.
    logs = np.maximum(voxels.logs, np.log(np.float32(1 + parameters.offset)))
    phases = logs.shape[1]
    filling = logs[:, -1] - (logs[:, phases // 3] if phases > 2 else 0)
    searches = {
        "heart": (logs.mean(axis=1), parameters.heart_spread_mm),
        "kidneys": (logs[:, phases // 3 :].mean(axis=1), parameters.kidney_spread_mm),
        "spleen": (logs[:, : phases // 2 + 1].mean(axis=1), parameters.spleen_spread_mm),
        "bladder": (filling, parameters.bladder_spread_mm),
    }
    nodes = np.ravel_multi_index(tuple(np.rint(places.T / SPACING_MM).astype(int)), SHAPE, "clip")

    def spread(values: Floats | None) -> Floats:
        return filters.gaussian(np.bincount(nodes, values, np.prod(SHAPE)).reshape(SHAPE), 0.6)

    drawn, counts = drawn.copy(), spread(None)
    in_view = counts > 0.1
    liver = (drawn[INDEX["liver"]] > 0.9) & in_view
    for name, (values, spread_mm) in searches.items():
        image = (spread(values) + 1e-3 * np.median(values[::16])) / (counts + 1e-3)
        if name in ("kidneys", "spleen") and liver.any():
            image = np.minimum(image, np.median(image[liver]) + parameters.seeking_ceiling)
        pieces = _pieces(drawn[INDEX[name]], name in prior.PAIRED, in_view)
        closeness = np.exp(-((_SHIFTS * SPACING_MM / spread_mm) ** 2).sum(axis=-1) / 4)
        merits = [_contrasts(image, piece) * closeness for piece in pieces]
        if pieces and min(merit.max() for merit in merits) > parameters.least_sought_contrast:
            moved = [np.roll(piece, shift, (0, 1, 2)) for piece, shift in zip(pieces, _best(merits), strict=True)]
            _replace(drawn, name, np.minimum(np.sum(moved, axis=0), 1))
    return drawn


def _pieces(share: Floats, is_paired: bool, in_view: Mask) -> list[Floats]:
    """The organ, or each of the pair; none unless enough of all is in view."""
    is_left = (np.arange(SHAPE[0]) * SPACING_MM > prior.ORIGIN_MM[0])[:, None, None]
    pieces = [share * is_left, share * ~is_left] if is_paired else [share]
    return pieces if all(piece[in_view].sum() > 0.3 * piece.sum() for piece in pieces) else []


def _contrasts(image: Floats, piece: Floats) -> Floats:
    """For each shift of `piece`, the image's mean in it less that in a shell around it."""
    box = bounding_box(piece > 0.1)
    inside = np.pad(piece[box], _SHELL)
    shell = filters.gaussian(inside, 1.5) * (inside < 0.1)
    kernel = inside / inside.sum() - shell / shell.sum()
    sides = zip(box, _REACH + _SHELL, SHAPE, strict=True)
    patch = image[np.ix_(*(np.arange(side.start - far, side.stop + far).clip(0, n - 1) for side, far, n in sides))]
    # Multiples of four keep the transforms quick.
    shape, axes = [n + -n % 4 for n in patch.shape], (0, 1, 2)
    spectrum = np.fft.rfftn(patch, shape, axes) * np.conj(np.fft.rfftn(kernel, shape, axes))
    correlation = np.fft.irfftn(spectrum, shape, axes).astype(np.float32, copy=False)
    return correlation[tuple(slice(n) for n in _SHIFTS.shape[:3])]


def _best(merits: list[Floats]) -> list[tuple[int, ...]]:
    """Each piece's best shift near the one that suits all of them."""
    shifts = _SHIFTS.reshape(-1, 3)
    together = np.prod([morphology.dilated(merit, _SLACK).clip(0) for merit in merits], axis=0)
    allowed = (abs(shifts - shifts[together.argmax()]) <= _SLACK).all(axis=1)
    return [tuple(shifts[(merit.ravel() * allowed).argmax()]) for merit in merits]


def _replace(drawn: Floats, name: str, moved: Floats) -> None:
    """The tissue around an organ fills the place that it leaves."""
    share = drawn[INDEX[name]]
    box = bounding_box(moved + share > 0.01)
    drawn[INDEX["mediastinum" if name == "heart" else "gut"]][box] += share[box]
    drawn[:, *box] *= 1 - moved[box]
    share[:] = moved
