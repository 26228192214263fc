"""The anatomical prior: a table of figures for each species, drawn on a grid.

A class is the sum `F` of its figures `exp(height - d² / 2)`, where `d` is the Mahalanobis distance from a figure's
centre. Its share of a voxel is `F⁴ / (1 + F⁴)`, as far as the classes before it have left room.
"""

import csv
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from petseg import _core
from petseg._base.arrays import Doubles, Floats
from petseg.organs.found import Species

__all__ = ["CLASSES", "INDEX", "ORGANS", "PAIRED", "atlas", "draw", "forget", "landmarks", "probabilities", "shares"]

ORGANS = ("brain", "bladder", "kidneys", "heart", "spleen", "liver", "lungs")
PAIRED = ("kidneys", "lungs")
CLASSES = ("air", *ORGANS, "stomach", "spine", "mediastinum", "gut", "chest", "head", "soft", "skin")
INDEX = {name: index for index, name in enumerate(CLASSES)}
# The core has room for 16 classes. A rodent's table has no spine, so its Harderian glands take that one.
INDEX["glands"] = INDEX["spine"]

COLUMNS = (
    "class",
    "left",
    "back",
    "up",
    "sd_left",
    "sd_back",
    "sd_up",
    "r_left_back",
    "r_left_up",
    "r_back_up",
    "height",
)
SHARPNESS = 4
"""The power of `F`, for benchmarks/fit_prior.py. `draw` squares twice instead, so change both together."""

SPACING_MM = 8.0
SHAPE = (59, 45, 156)
ORIGIN_MM = np.array([232.0, 184.0, 720.0])
"""Where the table's origin, the point between the lungs, lies on the grid. The axes run left, back and up."""


@cache
def shares(species: Species) -> Floats:
    """Each class's share of each voxel, with shape (classes, *SHAPE)."""
    drawn = draw((files("petseg.organs") / "priors" / f"{species}.tsv").read_text("utf-8"))
    drawn.flags.writeable = False
    return drawn


def draw(table: str) -> Floats:
    """The shares that the text of a table of figures describes."""
    sums = np.zeros((len(CLASSES), *SHAPE), np.float32)
    for row in csv.DictReader(table.splitlines(), delimiter="\t"):
        _add_figure(sums[INDEX[row["class"]]], np.array([row[column] for column in COLUMNS[1:]], float))
    room = sums[INDEX["air"]]
    room[:] = 1
    for share in sums[1:]:
        power = np.square(np.square(share))
        np.minimum(power / (1 + power), room, out=share)
        room -= share
    return sums


def _add_figure(total: Floats, values: Doubles) -> None:
    centre, sd, (xy, xz, yz), height = values[:3] + ORIGIN_MM, values[3:6], values[6:9], values[9]
    form = np.linalg.inv(np.array([[1, xy, xz], [xy, 1, yz], [xz, yz, 1]]) * np.outer(sd, sd)).astype(np.float32) / 2
    # Beyond this reach the figure is below 2% of the level at which its class begins.
    reach = sd * np.sqrt(2 * max(height + 4, 0))
    low, high = (np.clip((centre + side * reach) // SPACING_MM + 1, 0, SHAPE).astype(int) for side in (-1, 1))
    x, y, z = np.ix_(
        *((np.arange(a, b) * SPACING_MM - c).astype(np.float32) for a, b, c in zip(low, high, centre, strict=True))
    )
    across = np.float32(height) - form[0, 0] * x * x - form[1, 1] * y * y - 2 * form[0, 1] * x * y
    exponent = across - (2 * form[0, 2] * x + 2 * form[1, 2] * y + form[2, 2] * z) * z
    total[tuple(map(slice, low, high))] += np.exp(np.maximum(exponent, -12))


def probabilities(drawn: Floats, blur_mm: float, leak: float) -> _core.Atlas:
    """The `drawn` shares, blurred. Where they have air, tissue has the odds `leak`."""
    floors, leaks = np.zeros((2, len(CLASSES)))
    floors[[INDEX["air"], INDEX["soft"], INDEX["skin"]]] = 0.003
    leaks[[INDEX["soft"], INDEX["skin"]]] = leak
    return _core.Atlas(drawn, SPACING_MM, [blur_mm] * len(CLASSES), floors.tolist(), leaks.tolist())


@lru_cache(maxsize=1)
def atlas(species: Species, blur_mm: float, leak: float) -> _core.Atlas:
    """The probabilities of a species, which are kept for the next step and the next animal."""
    return probabilities(shares(species), blur_mm, leak)


def forget() -> None:
    """Free the grids that are kept, which take 50 MB and are quick to draw again."""
    shares.cache_clear()
    atlas.cache_clear()


class Landmarks(NamedTuple):
    """The heights of the bladder, the liver, the lungs' base and apex and the brain, and where the trunk's axis is."""

    heights: list[float]
    axis: Doubles


@cache
def landmarks(species: Species) -> Landmarks:
    drawn, slices = shares(species), []
    for name, quantile in (("bladder", 0.5), ("liver", 0.3), ("lungs", 0.25), ("lungs", 0.99), ("brain", 0.2)):
        below = np.cumsum(drawn[INDEX[name]].sum(axis=(0, 1), dtype=np.float64))
        slices.append(int(np.searchsorted(below, quantile * below[-1])))
    trunk = drawn[INDEX["air"], :, :, slices[0] : slices[3]] < 0.5
    return Landmarks([at * SPACING_MM for at in slices], np.argwhere(trunk).mean(axis=0)[:2] * SPACING_MM)
