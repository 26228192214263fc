"""Slices that a frame did not cover are missing values, although scanners store them as zeros.

A multi-pass scan begins with one bed over the heart, and only later covers the whole body. A slice counts as
unmeasured if it holds only zeros, another frame has activity in it, and the zeros begin with a cut across the body.
Before the tracer arrives a slice may be truly empty, but then the activity beside it fills only a vessel.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from petseg.model.grid import Grid
from petseg.model.scan import Selective, Volume, parts_of

Pass = Callable[[], Iterator[Volume]]

_PADDING = 2  # some scanners leave the first and the last slice empty
_CROSS_SECTION = 0.5  # at a cut, the last measured slice covers this share of the body's activity in it


def as_missing(read: Pass, grid: Grid, *, always: bool = False) -> Pass:
    """`read`, with NaN in unmeasured slices. With `always`, empty slices need not begin with a cut.

    The other frames are consulted only once a frame is partly empty.
    """
    axis = grid.upright[0][0] if grid.oriented else 2
    unmeasured = cache(lambda: _unmeasured(read, axis, always))
    is_complete = False

    def marked() -> Iterator[Volume]:
        nonlocal is_complete
        done = 0
        for frame in read():
            n_empty = _empty(np.moveaxis(frame, axis, 0)).sum()
            if n_empty > 0 if always else _PADDING < n_empty < grid.shape[axis]:
                del frame
                break
            yield frame
            del frame
            done += 1
        else:
            is_complete = True
            return
        is_complete = not unmeasured().any()
        # Starting again frees the reader's frames during the survey.
        for missing, frame in islice(zip(unmeasured(), read(), strict=True), done, None):
            yield _with_nan(frame, axis, missing) if missing.any() else frame

    # Only a whole pass can show that no slice is missing.
    return Selective(marked, lambda frames, box: parts_of(read if is_complete else marked, frames, box))


def _empty(slices: NDArray[np.float32]) -> NDArray[np.bool_]:
    # Its middle row shows at once that most slices are not empty.
    empty = np.asarray((slices[:, :, slices.shape[2] // 2] == 0).all(axis=1))
    empty[empty] = [(slices[index] == 0).all() for index in np.flatnonzero(empty)]
    return empty


def _unmeasured(read: Pass, axis: int, always: bool) -> NDArray[np.bool_]:
    """For each frame and slice, whether it was not measured."""
    rows = []
    # For each pattern of empty slices, the voxels that its frames have seen in the slices at its edges.
    edges: dict[bytes, dict[int, NDArray[np.bool_]]] = {}
    body = None
    for frame in read():
        slices = np.moveaxis(frame, axis, 0)
        rows.append(empty := _empty(slices))
        seen = edges.setdefault(empty.tobytes(), {})
        for index in _beside(empty):
            seen[index] = seen.get(index, False) | (slices[index] != 0)
        if body is None or empty.sum() <= min(map(np.sum, rows)):
            body = slices  # the latest of the frames that cover the most
    assert body is not None
    empties = np.array(rows)
    lacking = empties & ~empties.all(axis=0)
    for missing, empty in zip(lacking, empties, strict=True):
        cuts = (
            _is_cut(seen, body[index]) for index, seen in edges[empty.tobytes()].items() if index in _beside(missing)
        )
        missing &= always or any(cuts)
    return lacking


def _beside(empty: NDArray[np.bool_]) -> list[int]:
    """The slices that are not empty and lie next to one that is."""
    padded = np.pad(empty, 1)
    return np.flatnonzero(~empty & (padded[:-2] | padded[2:])).tolist()


def _is_cut(seen: NDArray[np.bool_], body: NDArray[np.float32]) -> bool:
    activity = np.abs(np.nan_to_num(body))
    return bool(activity[seen].sum() > _CROSS_SECTION * activity.sum())


def _with_nan(frame: Volume, axis: int, missing: NDArray[np.bool_]) -> Volume:
    copy = frame.copy(order="F")
    np.moveaxis(copy, axis, 0)[missing] = np.nan
    copy.flags.writeable = False
    return copy
