"""Seeking the kidneys and the bladder, which are small and mobile: a warp cannot find what it does not overlap."""

import numpy as np

from petseg import filters, regions
from petseg._base.arrays import Floats
from petseg.features import bounding_box
from petseg.organs.parameters import Parameters
from petseg.organs.prior import INDEX, SHAPE, SPACING_MM
from petseg.organs.voxels import Voxels

__all__ = ["seek"]

_REACH = np.array([6, 8, 12])
_SHIFTS = np.moveaxis(np.indices(2 * _REACH + 1), 0, -1) - _REACH


def seek(voxels: Voxels, placed: Floats, drawn: Floats, parameters: Parameters) -> Floats:
    """The prior's shares, with each of these organs slid to where it is brightest against its surroundings."""
    from scipy import ndimage

    drawn, logs = drawn.copy(), np.maximum(voxels.logs, np.log(1 + parameters.offset))
    phases = logs.shape[1]
    filling = logs[:, -1] - (logs[:, phases // 3] if phases > 2 else 0)
    for name, values, spread, least in (
        ("kidneys", logs[:, phases // 3 :].mean(axis=1), (20, 25, 40), 0.08),
        ("bladder", filling, (20, 40, 50), 0.3),
    ):
        image, known = _in_prior(values, placed)
        share = drawn[INDEX[name]]
        parts = regions.components(share > 0.1)
        pieces = [share * (parts == part) for part in range(1, parts.max() + 1)]
        pieces = [piece for piece in pieces if piece.sum() > 0.2 * share.sum()]
        pieces = [piece for piece in pieces if (piece * known).sum() > 0.3 * piece.sum()]
        closeness = np.exp(-((_SHIFTS * SPACING_MM / spread) ** 2).sum(axis=-1) / 4)
        merits = [_contrasts(image, piece) * closeness for piece in pieces]
        if not pieces or min(merit.max() for merit in merits) < least:
            continue
        slack = np.array([1, 1, 3])
        together = np.prod([ndimage.maximum_filter(merit, 2 * slack + 1).clip(0) for merit in merits], axis=0)
        allowed = (abs(_SHIFTS - _SHIFTS.reshape(-1, 3)[together.argmax()]) <= slack).all(axis=-1)
        shifts = [_SHIFTS.reshape(-1, 3)[(merit * allowed).argmax()] for merit in merits]
        moved = np.minimum(
            sum(np.roll(piece, shift, (0, 1, 2)) for piece, shift in zip(pieces, shifts, strict=True)), 1
        )
        box = bounding_box(moved + share > 0.01)
        drawn[INDEX["gut"]][box] += share[box]
        drawn[(slice(None), *box)] *= 1 - moved[box]
        share[:] = moved
    return drawn


def _in_prior(values: Floats, placed: Floats) -> tuple[Floats, Floats]:
    """The points' values on the prior's grid, and where there are any."""
    nodes = np.ravel_multi_index(np.rint(placed.T / SPACING_MM).astype(int), SHAPE, "clip")
    sums, counts = (filters.gaussian(np.bincount(nodes, w, np.prod(SHAPE)).reshape(SHAPE), 0.6) for w in (values, None))
    return (sums + 1e-3 * np.median(values)) / (counts + 1e-3), counts > 0.1


def _contrasts(image: Floats, piece: Floats) -> Floats:
    """For each shift of `piece`, the image's mean in it less that in a shell around it."""
    from scipy import fft

    box = bounding_box(piece > 0.1)
    inside = np.pad(piece[box], 4)
    shell = filters.gaussian(inside, 1.5) * (inside < 0.1)
    kernel = inside / inside.sum() - shell / shell.sum()
    around = (
        np.arange(side.start - r - 4, side.stop + r + 4).clip(0, n - 1)
        for side, r, n in zip(box, _REACH, SHAPE, strict=True)
    )
    patch = image[np.ix_(*around)]
    shape = [fft.next_fast_len(n, real=True) for n in patch.shape]
    correlation = fft.irfftn(fft.rfftn(patch, shape) * fft.rfftn(kernel, shape).conj(), shape)
    return correlation[tuple(slice(2 * r + 1) for r in _REACH)]
