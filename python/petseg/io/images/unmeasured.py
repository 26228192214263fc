"""Slices that a frame did not cover are missing values, although scanners store them as zeros.

A multi-pass scan begins with one bed over the heart, and only later covers the whole body. A slice counts as
unmeasured if it holds only zeros, another frame has activity in it, and the zeros begin with a cut across the body.
Before the tracer arrives a slice may be truly empty, but then the activity beside it fills only a vessel.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box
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
    # The frames before this one are left as they are. Only a pass over whole frames can tell which it is.
    first_marked: int | None = None

    def marked() -> Iterator[Volume]:
        nonlocal first_marked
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
            first_marked = done
            return
        # Starting again frees the reader's frames during the survey.
        first_marked, missing = done, unmeasured()[done:]
        yield from map(partial(_with_nan, axis=axis), islice(read(), done, None), missing)

    def parts(frames: range, box: Box) -> Iterator[Volume]:
        if first_marked is None:
            yield from parts_of(marked, frames, box)
            return
        for index, part in enumerate(parts_of(read, frames, box), frames.start):
            yield part if index < first_marked else _with_nan(part, unmeasured()[index, box[axis]], axis)

    return Selective(marked, parts)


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


def _with_nan(frame: Volume, missing: NDArray[np.bool_], axis: int) -> Volume:
    if not missing.any():
        return frame
    copy = frame.copy(order="F")
    np.moveaxis(copy, axis, 0)[missing] = np.nan
    copy.flags.writeable = False
    return copy
