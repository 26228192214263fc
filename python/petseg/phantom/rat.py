"""A simulated dynamic FDG scan of a rat."""

from dataclasses import replace

import numpy as np

from petseg._base.arrays import Doubles, Floats
from petseg._core import PetsegError
from petseg.filters import gaussian
from petseg.model.grid import Grid
from petseg.model.scan import Subject, Volume
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.timing import Timing
from petseg.phantom import tracer
from petseg.phantom.rat_anatomy import CENTRE_MM, FIELD_MM, OUTLINE, PARTS, Ellipsoid
from petseg.phantom.scanner import Phantom, centred_grid, generator, random_field, scanned

DOSE_MBQ = 20.0
_GRAMS_PER_ML = 1.04
_WARP_MM = 0.9
_ACQUISITION = {
    "TracerName": "FDG",
    "TracerRadionuclide": "F18",
    "InjectedRadioactivity": DOSE_MBQ,
    "InjectedRadioactivityUnits": "MBq",
    "InjectionStart": 0,
    "ScanStart": 0,
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
}


def rodent(
    frames: str | Timing = "8x5,2x10,2x30,3x60,3x300,4x600",
    *,
    voxel_mm: float = 1.0,
    fwhm_mm: float | None = None,
    noise: float = 0.8,
    seed: int = 0,
) -> Phantom:
    """Simulate an hour's FDG scan of a rat with a tumour on its shoulder, in Bq/mL, with its weight and dose.

    The bolus passes the right heart and the lungs before it reaches the arteries. Each tissue is uneven, and follows
    an irreversible two-tissue model. The scan is for trying petseg out: it is no evidence of accuracy.

    Args:
        frames: Their timing, or count x seconds like "12x5,9x60,10x300".
        voxel_mm: The side of a voxel, from 0.4 to 4. 2 gives a small scan that is quick to work on.
        fwhm_mm: The blur; 0 for none. Default: 2 mm, or 1.5 voxels if that is more.
        noise: The relative standard deviation at 10 kBq/mL in a frame of one minute; 0 for none.
        seed: Draws the noise, and varies the animal's shape and kinetics a little.

    Example:
        >>> result = petseg.segment(petseg.phantom.rodent().scan, suv=True)
        >>> result.curves["liver"]
    """
    if not 0.4 <= voxel_mm <= 4:
        raise PetsegError(f"The rodent's voxels must be from 0.4 to 4 mm wide, not {voxel_mm:g}.")
    random = generator(seed)
    timing = frames if isinstance(frames, Timing) else Timing.parse(frames)
    x, y, z = (round(mm / voxel_mm) for mm in FIELD_MM)
    grid = centred_grid((x, y, z), voxel_mm)
    labels = _paint(grid, random)
    truth = Segmentation(labels, grid, {label: part.name for label, part in enumerate(PARTS, 1)})
    grams = round(np.count_nonzero(labels) * grid.voxel_mm3 / 1000 * _GRAMS_PER_ML)

    supplies = _supplies(timing)
    curves = []
    for part in PARTS:
        rates = np.multiply(part.rates, random.uniform(0.92, 1.08, 3))
        suv = tracer.tissue_curve(supplies[part.supply], rates, part.blood_volume)
        curves.append(tracer.frame_means(suv, timing) * DOSE_MBQ * 1e6 / grams)

    fwhm = max(2, 1.5 * voxel_mm) if fwhm_mm is None else fwhm_mm
    phantom = scanned(truth, curves, timing, fwhm_mm=fwhm, noise=noise, seed=seed, texture=_texture(truth, random))
    metadata = _ACQUISITION | {"BodyWeight": grams / 1000}
    return replace(phantom, scan=replace(phantom.scan, metadata=metadata, subject=Subject(grams / 1000)))


def _supplies(timing: Timing) -> dict[str, Doubles]:
    """In SUV: a bolus into a vein, and the same after the lungs, the gut and the kidneys have delayed and spread it."""
    seconds = tracer.seconds_of(timing)
    minutes = np.maximum(seconds - 4, 0) / 60
    first_pass = 550 * minutes * np.exp(-8 * minutes)
    recirculation = 4 * np.exp(-0.6 * minutes) + 2 * np.exp(-0.07 * minutes) + 1.2 * np.exp(-0.01 * minutes)
    vein = first_pass + recirculation * (1 - np.exp(-5 * minutes))

    def dispersed(curve: Doubles, delay_s: float, spread_s: float) -> Doubles:
        """Delay a curve and disperse it by an exponential of unit area."""
        kernel = np.exp(-np.maximum(seconds - delay_s, 0) / spread_s) * (seconds >= delay_s)
        return tracer.convolved(curve, kernel * (1 - np.exp(-1 / spread_s)))

    artery = dispersed(vein, 2, 2)
    portal = 0.2 * artery + 0.8 * dispersed(artery, 0, 25)
    return {"vein": vein, "artery": artery, "portal": portal, "ureter": dispersed(artery, 90, 180)}


def _paint(grid: Grid, random: np.random.Generator) -> Labels:
    positions = _warped_positions(grid, random)

    def union(ellipsoids: list[Ellipsoid]) -> np.ndarray:
        inside = np.zeros(grid.shape, bool, order="F")
        for ellipsoid in ellipsoids:
            box = _box(grid, ellipsoid)
            local = (positions[box] - ellipsoid.centre) @ _rotation(ellipsoid.turn) / ellipsoid.radii
            inside[box] |= np.square(local).sum(axis=-1) <= 1
        return inside

    body = gaussian(union(OUTLINE).astype(np.float32), 2 / grid.voxel_mm) > 0.35
    labels = body.astype(np.uint32)
    for label, part in enumerate(PARTS, 1):
        labels[union(part.ellipsoids) & body] = label
    return labels


def _warped_positions(grid: Grid, random: np.random.Generator) -> Floats:
    """Each voxel's place in the anatomy, shape (x, y, z, 3). Sine waves bend it, so that no organ is an ellipsoid."""
    axes = np.ix_(*(grid.affine[i, 3] + grid.voxel_mm[i] * np.arange(grid.shape[i]) + CENTRE_MM[i] for i in range(3)))
    positions = np.empty((*grid.shape, 3), np.float32)
    for index, axis in enumerate(axes):
        waves = (
            np.sin(along / random.uniform(5, 9) + random.uniform(0, 2 * np.pi)) for along in axes if along is not axis
        )
        positions[..., index] = axis + _WARP_MM * sum(waves)
    return positions


def _box(grid: Grid, ellipsoid: Ellipsoid) -> tuple[slice, ...]:
    """The voxels that the ellipsoid can reach, however it is bent."""
    reach = np.linalg.norm(_rotation(ellipsoid.turn) * ellipsoid.radii, axis=1) + 2 * _WARP_MM
    centre = np.subtract(ellipsoid.centre, CENTRE_MM) - grid.affine[:3, 3]
    low, high = (np.clip(np.ceil((centre + side * reach) / grid.voxel_mm), 0, None).astype(int) for side in (-1, 1))
    return tuple(map(slice, low, high))


def _rotation(turn: tuple[float, float, float]) -> Doubles:
    """The matrix of a rotation vector in degrees, by Rodrigues' formula."""
    vector = np.radians(turn)
    angle, cross = np.linalg.norm(vector), np.cross(np.eye(3), vector)
    matrix: Doubles = np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross
    return matrix


def _texture(truth: Segmentation, random: np.random.Generator) -> Volume:
    """A log-normal factor for each voxel. Its mean in each tissue is 1, so the true curves stay the tissues' means."""
    labels = truth.labels
    unevenness = np.array([0, *(part.unevenness for part in PARTS)], np.float32)
    factors = np.exp(unevenness[labels] * random_field(truth.shape, 2.2 / float(truth.grid.voxel_mm[0]), random))
    means = np.bincount(labels.ravel(), factors.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
    return np.asfortranarray(factors / means[labels], np.float32)
