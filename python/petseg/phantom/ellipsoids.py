"""A simulated dynamic scan of ellipsoids, whose organs and curves are known."""

from typing import NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.timing import Timing
from petseg.phantom import tracer
from petseg.phantom.scanner import Phantom, centred_grid, generator, scanned

Triple = tuple[float, float, float]


class Tissue(NamedTuple):
    """Ellipsoids (centre, radii) in a body that spans -1 to 1 on each RAS axis, and two-tissue kinetics.

    `rates` are K1, k2 and k3 per minute, and `blood` is the share of the volume that is blood.
    """

    name: str
    ellipsoids: list[tuple[Triple, Triple]]
    rates: Triple
    blood: float


# Painted in this order, and numbered from 1. The kinetics resemble FDG's.
TISSUES = (
    Tissue(
        "muscle",
        [((0, 0, -0.2), (1, 1, 0.8)), ((0, 0, 0.1), (0.95, 0.95, 0.5)), ((0, 0, 0.7), (0.6, 0.75, 0.3))],
        (0.05, 0.25, 0.025),
        0.03,
    ),
    Tissue("brain", [((0, 0, 0.76), (0.42, 0.52, 0.16))], (0.11, 0.14, 0.07), 0.04),
    Tissue("lungs", [((side * 0.42, -0.1, 0.25), (0.32, 0.52, 0.19)) for side in (-1, 1)], (0.015, 0.3, 0.01), 0.15),
    Tissue("liver", [((0.22, 0.08, -0.12), (0.6, 0.66, 0.17))], (0.85, 0.95, 0.006), 0.1),
    Tissue("spleen", [((-0.65, -0.15, -0.15), (0.2, 0.32, 0.11))], (1.3, 2.0, 0.012), 0.2),
    Tissue("kidneys", [((side * 0.45, -0.35, -0.44), (0.2, 0.27, 0.11)) for side in (-1, 1)], (0.7, 0.3, 0.002), 0.15),
    Tissue("myocardium", [((-0.08, 0.3, 0.22), (0.34, 0.44, 0.15))], (0.6, 1.2, 0.17), 0.15),
    Tissue("blood", [((-0.08, 0.3, 0.22), (0.2, 0.26, 0.09)), ((0, -0.62, -0.15), (0.1, 0.13, 0.45))], (0, 1, 0), 1),
    Tissue("bladder", [((0, 0.15, -0.78), (0.24, 0.3, 0.09))], (0.14, 0.001, 0.1), 0),
    Tissue("lesion_lung", [((0.45, -0.15, 0.28), (0.1, 0.13, 0.042))], (0.2, 0.3, 0.1), 0.05),
    Tissue("lesion_liver", [((0.4, 0.15, -0.12), (0.12, 0.16, 0.05))], (0.5, 0.6, 0.12), 0.05),
    Tissue("lesion_muscle", [((-0.4, 0.4, -0.52), (0.08, 0.11, 0.035))], (0.25, 0.3, 0.09), 0.05),
)


def make(
    shape: tuple[int, int, int] = (64, 48, 128),
    frames: int | Timing = 20,
    *,
    voxel_mm: float = 1.0,
    fwhm_mm: float | None = None,
    noise: float = 0.1,
    fill: float = 0.8,
    seed: int = 0,
) -> Phantom:
    """Simulate a body of plain ellipsoids, in Bq/mL, on a grid of any size. The body scales with the grid.

    Args:
        shape: Voxels along x, y and z.
        frames: Their timing, or a number of ever longer frames that last an hour.
        voxel_mm: The side of a voxel.
        fwhm_mm: The blur; 0 for none. Default: two voxels.
        noise: The relative standard deviation at 10 kBq/mL in a frame of one minute; 0 for none.
        fill: The share of the image's width and depth that the body spans.
        seed: Draws the noise, and varies the organs' sizes and kinetics a little.

    Example:
        >>> phantom = petseg.phantom.make((32, 24, 64), frames=8)
        >>> petseg.evaluate(petseg.segment(phantom.scan), phantom.truth)
    """
    if len(shape) != 3 or min(shape) < 1 or (not isinstance(frames, Timing) and frames < 1):
        raise PetsegError(f"A phantom needs three axes and a frame or more, not shape {shape} and {frames} frames.")
    random = generator(seed)
    timing = frames if isinstance(frames, Timing) else _lengthening_frames(frames)
    names = {label: tissue.name for label, tissue in enumerate(TISSUES, 1)}
    truth = Segmentation(_paint(shape, fill, random), centred_grid(shape, voxel_mm), names)
    curves = [_curve(tissue, timing, random) for tissue in TISSUES]
    return scanned(truth, curves, timing, fwhm_mm=2 * voxel_mm if fwhm_mm is None else fwhm_mm, noise=noise, seed=seed)


def _lengthening_frames(count: int) -> Timing:
    relative = np.geomspace(1, 40, count)
    return Timing.from_durations(np.ceil(3600 * relative / relative.sum()))


def _paint(shape: tuple[int, int, int], fill: float, random: np.random.Generator) -> Labels:
    axes = [(2 * np.arange(n) + 1 - n) / (n * span) for n, span in zip(shape, (fill, fill, 0.92), strict=True)]
    labels = np.zeros(shape, np.uint32, order="F")
    for label, tissue in enumerate(TISSUES, 1):
        for centre, radii in tissue.ellipsoids:
            sized = np.multiply(radii, random.uniform(0.95, 1.05, 3))
            x, y, z = (((axis - at) / radius) ** 2 for axis, at, radius in zip(axes, centre, sized, strict=True))
            plane = np.add.outer(y, x).T
            for index in np.flatnonzero(z <= 1):
                labels[..., index][plane <= 1 - z[index]] = label
    return labels


def _curve(tissue: Tissue, timing: Timing, random: np.random.Generator) -> Doubles:
    """The tissue's frame means. Its input is a bolus with a tail of two exponentials."""
    minutes = tracer.seconds_of(timing) / 60
    blood = 1000 * (
        (850 * minutes - 42) * np.exp(-4.1 * minutes) + 21 * np.exp(-0.12 * minutes) + 21 * np.exp(-0.01 * minutes)
    )
    rates = np.multiply(tissue.rates, random.uniform(0.9, 1.1, 3))
    return tracer.frame_means(tracer.tissue_curve(blood, rates, tissue.blood), timing)
