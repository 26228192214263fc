"""Colours in which neighbouring regions can be told apart: a greedy colouring of the region adjacency graph."""

import numpy as np
from numpy.typing import NDArray

from petseg.io.labels.label_tables import rgb_color
from petseg.model.segmentation import Segmentation, default_color

# The least distance in RGB to a neighbour, for a colour that was given to a region and for one that follows its number.
_APART_GIVEN, _APART_DEFAULT = 20, 100
_SPARE = [default_color(number) for number in range(1, 145)]


def distinct(segmentation: Segmentation, labels: list[int], rows: NDArray[np.uint16]) -> dict[int, str]:
    """Each label's own colour, unless a neighbour has that. Given colours come first, and then the order of `labels`.

    `rows` is an image of each voxel's place in `labels`, counted from 1.
    """
    touching = adjacency(rows, len(labels))
    colours = [segmentation.color(label)[:7] for label in labels]
    rgb, spare = (np.reshape([rgb_color(colour) for colour in some], (-1, 3)) for some in (colours, _SPARE))
    given = np.array([label in segmentation.colors for label in labels], bool)
    done = np.zeros(len(labels), bool)
    for region in np.argsort(~given, kind="stable"):
        around = rgb[touching[region] & done]
        if _clearance(rgb[[region]], around)[0] < (_APART_GIVEN if given[region] else _APART_DEFAULT):
            best = _clearance(spare, around).argmax()
            colours[region], rgb[region] = _SPARE[best], spare[best]
        done[region] = True
    return dict(zip(labels, colours, strict=True))


def adjacency(rows: NDArray[np.uint16], count: int) -> NDArray[np.bool_]:
    """Which of the values from 1 to `count` meet at a voxel's face. Shape (count, count)."""
    touching = np.zeros((count + 2, count + 2), bool)
    flat = rows.ravel()
    for axis, length in enumerate(rows.shape):
        stride = int(np.prod(rows.shape[axis + 1 :]))
        before = np.flatnonzero(flat[:-stride] != flat[stride:])
        before = before[before // stride % length < length - 1]
        touching[np.minimum(flat[before], count + 1), np.minimum(flat[before + stride], count + 1)] = True
    return (touching | touching.T)[1:-1, 1:-1]


def _clearance(colours: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.float64]:
    """The distance from each colour to the nearest of the others."""
    squares = (colours**2).sum(axis=1)[:, None] - 2.0 * colours @ others.T + (others**2).sum(axis=1)
    return np.sqrt(squares.min(axis=1, initial=np.inf))
