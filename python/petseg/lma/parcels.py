"""From the bodies' curves to parcels: the small regions that every level is made of."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg.bodies import Bodies
from petseg.features import paint
from petseg.lma import resolution
from petseg.lma.graph import Graph
from petseg.lma.parameters import FITTED, Parameters
from petseg.model.runs import Runs


class Parcels(NamedTuple):
    """A division of the body that crosses no border of its compartments.

    Attributes:
        of_voxels: The parcel of each of the body's voxels, from 0.
        runs: The image of 1 + the parcel.
        graph: Their curves and borders.
        compartments: The compartment that each parcel lies in.
        organs: A first grouping of the parcels, whose borders have been refined voxel by voxel.
        suitable: How many regions suit the image.
    """

    of_voxels: NDArray[np.uint32]
    runs: Runs
    graph: Graph
    compartments: NDArray[np.uint32]
    organs: NDArray[np.uint32]
    suitable: int


class Draft(NamedTuple):
    """The parcels on the working grid, before any zone divides them, and how many regions suit the image."""

    cells: _core.LmaDraft
    suitable: int


def draft(bodies: Bodies, finest: int = 0, parameters: Parameters = FITTED) -> Draft:
    """At least `finest` parcels, if there are that many voxels."""
    inside = np.asfortranarray(bodies.mask[bodies.box])
    grid = resolution.working_grid(bodies.box_mean, inside, bodies.grid.voxel_mm, finest)
    cells = bodies.curves.shape[1] / grid.voxels_per_cell
    count = max(int(cells / parameters.cells_per_parcel), parameters.least_parcels, 2 * finest)
    suitable = bodies.count * _suitable(cells / np.prod(grid.fwhm) / bodies.count)
    found = _core.LmaDraft(
        inside.T,
        np.ascontiguousarray(bodies.curves if bodies.count == 1 else _at_equal_doses(bodies)),
        grid.cells[::-1],
        grid.sigma[::-1],
        asdict(parameters.voxelwise),
        (count, asdict(parameters.parcels)),
        (suitable, asdict(parameters.organs(len(bodies.curves)))),
    )
    return Draft(found, suitable)


def split(whole: Draft, bodies: Bodies, compartments: Runs) -> Parcels:
    """Divide the draft's parcels at the borders of the `compartments`, an image with 0 in the air."""
    in_body = compartments.values > 0
    image = paint(bodies.mask[bodies.box], np.repeat(compartments.values[in_body], compartments.lengths[in_body]))
    of_voxels, organs, arrays = whole.cells.split(image.T)
    del image
    runs = compartments.filled(of_voxels + 1)
    voxels = np.zeros(len(organs) + 1, np.int64)
    voxels[runs.values] = runs.ends - 1
    places = np.transpose(np.unravel_index(voxels[1:], bodies.grid.shape, "F")) * bodies.grid.voxel_mm
    return Parcels(of_voxels, runs, Graph(*arrays, places), compartments.at(voxels[1:]), organs, whole.suitable)


def _suitable(elements: float) -> int:
    """How many regions a body of this many resolution elements shows: 100 for a rodent, 150 for a person."""
    return round(float(np.interp(np.sqrt(elements), (0, 90, 180, 210), (1, 100, 100, 150))))


def _at_equal_doses(bodies: Bodies) -> NDArray[np.float32]:
    """The curves with each animal scaled to the brightest one's median, so that none counts as faint."""
    subjects, totals = bodies.subjects.T[bodies.mask.T], bodies.curves.sum(axis=0)
    medians = {number: float(np.median(abs(totals[subjects == number]))) for number in np.unique(subjects)}
    factors = np.ones(max(medians) + 1, np.float32)
    factors[list(medians)] = [max(medians.values()) / median if median else 1 for median in medians.values()]
    return bodies.curves * factors[subjects]
