"""A simulated dynamic scan of ellipsoids, whose organs and curves are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg._core import PetsegError
from petseg.filters import SIGMA_PER_FWHM, gaussian
from petseg.model.curves import Curves
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.timing import Timing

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


@dataclass(frozen=True, eq=False)
class Phantom:
    """A simulated scan and its truth.

    Attributes:
        scan: Its frames are made as they are read, the same each time.
        truth: The named tissues. On a very coarse grid the smallest have no voxels.
        curves: The tissues' true curves, before blur and noise.
        fwhm_mm: The width of the Gaussian blur.
    """

    scan: Scan
    truth: Segmentation
    curves: Curves
    fwhm_mm: float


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
    """Simulate a scan in Bq/mL. The body scales with the grid.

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
    if seed < 0:
        raise PetsegError(f"Cannot use the seed {seed}. Give a whole number, 0 or more.")
    timing = frames if isinstance(frames, Timing) else _lengthening_frames(frames)
    fwhm = 2 * voxel_mm if fwhm_mm is None else fwhm_mm
    affine = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    affine[:3, 3] = -voxel_mm * (np.array(shape) - 1) / 2
    random = np.random.default_rng(seed)
    names = {label: tissue.name for label, tissue in enumerate(TISSUES, 1)}
    truth = Segmentation(_paint(shape, fill, random), Grid(shape, affine), names)
    activity = np.column_stack([np.zeros(len(timing)), *(_curve(tissue, timing, random) for tissue in TISSUES)])

    def read() -> Iterator[Volume]:
        for index, (levels, seconds) in enumerate(zip(activity.astype(np.float32), timing.duration, strict=True)):
            frame = gaussian(levels[truth.labels.T].T, fwhm / voxel_mm * SIGMA_PER_FWHM)
            if noise:
                variance_per_activity = float(noise**2 * 10_000 * 60 / seconds)
                frame += np.sqrt(frame * variance_per_activity) * _grain(shape, np.random.default_rng([seed, index]))
            yield frame

    labels, sizes = zip(*truth.sizes.items(), strict=True)
    volumes = np.array(sizes) * truth.grid.voxel_mm3
    curves = Curves(activity[:, labels], labels, tuple(map(truth.name, labels)), volumes, timing, "Bq/mL")
    return Phantom(Scan(truth.grid, len(timing), read, timing, "Bq/mL", "phantom"), truth, curves, fwhm)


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


def _curve(tissue: Tissue, timing: Timing, random: np.random.Generator) -> NDArray[np.float64]:
    """The frame means of an irreversible two-tissue model, driven by a bolus with a tail of two exponentials."""
    seconds = np.arange(max(timing.end.max(), 0) + 2)
    minutes = seconds / 60
    blood = 1000 * (
        (850 * minutes - 42) * np.exp(-4.1 * minutes) + 21 * np.exp(-0.12 * minutes) + 21 * np.exp(-0.01 * minutes)
    )
    k1, k2, k3 = np.multiply(tissue.rates, random.uniform(0.9, 1.1, 3))
    response = k1 * (k3 + k2 * np.exp(-(k2 + k3) * minutes)) / (k2 + k3)
    padded = 1 << (2 * len(seconds)).bit_length()
    uptake = np.fft.irfft(np.fft.rfft(blood, padded) * np.fft.rfft(response, padded))[: len(seconds)] / 60
    area = np.cumsum(np.maximum((1 - tissue.blood) * uptake + tissue.blood * blood, 0))
    return (np.interp(timing.end, seconds, area) - np.interp(timing.start, seconds, area)) / timing.duration


def _grain(shape: tuple[int, int, int], random: np.random.Generator) -> Volume:
    """Noise of standard deviation 1 that neighbours share in part, as after a reconstruction."""
    grain = gaussian(random.standard_normal(shape[::-1], np.float32).T, 0.6)
    return grain / np.sqrt(np.mean(grain**2))
