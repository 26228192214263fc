"""PERCIST's reference regions, placed from the named organs: a sphere in the liver and a cylinder in the aorta."""

from dataclasses import dataclass

import numpy as np

from petseg import filters, morphology
from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.features import Mask, bounding_box
from petseg.model.scan import Volume
from petseg.organs.found import Organs, Pose
from petseg.spots import shapes, solids
from petseg.spots.shapes import Patch, Voxel

__all__ = ["Reference", "blood", "liver", "liver_at", "measurable_level"]

_LIVER_RADIUS_MM = 15.0
_BLOOD_RADIUS_MM, _BLOOD_LENGTH_MM = 5.0, 20.0
_BLOOD_PER_LIVER = 0.58, 1.1
_CLEARANCE_MM = 4.0
"""Between the liver's sphere and its edge or a lesion, whose spill would bias the mean."""


@dataclass(frozen=True)
class Reference:
    """Normal uptake.

    Attributes:
        voxel: At its centre.
        size_mm: Its extent along x, y and z.
        mean: Of its voxels, each weighted by the share of it that lies inside.
        sd: Their standard deviation.
    """

    voxel: Voxel
    size_mm: tuple[float, ...]
    mean: float
    sd: float


def measurable_level(references: dict[str, Reference]) -> float | None:
    """PERCIST's threshold: 1.5 x the liver's mean + 2 SD or, without a liver, 2 x the blood's mean + 2 SD."""
    for name, factor in (("liver", 1.5), ("blood", 2.0)):
        if found := references.get(name):
            return factor * found.mean + 2 * found.sd
    return None


def liver(image: Volume, organs: Organs, diseased: Mask, pose: Pose) -> Reference | None:
    """A sphere of 3 cm where the liver is thickest, which is its right lobe, and near its middle height.

    None if there is no room for it beside the `diseased` voxels.
    """
    whole = np.isin(organs.labels, organs.numbers("liver"))
    if not whole.any():
        return None
    box, voxel_mm = bounding_box(whole), organs.grid.voxel_mm
    depth = shapes.depths(whole[box] & ~diseased[box] & np.isfinite(image[box]), voxel_mm)
    places = np.argwhere(depth >= _LIVER_RADIUS_MM + _CLEARANCE_MM)
    if not len(places):
        return None
    heights = np.argwhere(whole[box]) * voxel_mm @ pose.head
    off_middle = abs(places * voxel_mm @ pose.head - np.quantile(heights, (0.01, 0.99)).mean())
    best = places[np.argmax(depth[tuple(places.T)] - 0.3 * off_middle)]
    return liver_at(image, tuple((best + Patch(box, whole[box]).corner).tolist()), voxel_mm)


def liver_at(image: Volume, voxel: Voxel, voxel_mm: Doubles) -> Reference:
    """The sphere of 3 cm around a voxel."""
    found = _measured(image, voxel, solids.sphere(_LIVER_RADIUS_MM, voxel_mm), (2 * _LIVER_RADIUS_MM,) * 3)
    if found is None:
        raise PetsegError("The liver's sphere of 3 cm holds no activity there, or leaves the image. Move --liver.")
    return found


def blood(image: Volume, organs: Organs, diseased: Mask, pose: Pose, liver: Reference | None) -> Reference | None:
    """A cylinder 1 cm wide and 2 cm long in the descending aorta; None if that cannot be seen.

    Behind the heart, the aorta is the one straight, even tube that is brighter than what lies around it. The spine's
    marrow can pass for it, so a level that is unlikely for blood beside that of the `liver` is not trusted.
    """
    from scipy import ndimage

    voxel_mm, axis = organs.grid.voxel_mm, int(np.argmax(np.abs(pose.head)))
    if (zone := _behind_the_heart(organs, pose)) is None:
        return None
    smooth = filters.gaussian(np.nan_to_num(image[zone.box]), 3 / voxel_mm)
    length = 2 * round(25 / voxel_mm[axis]) + 1
    along = ndimage.uniform_filter1d(smooth, length, axis)
    unevenness = np.sqrt(np.maximum(ndimage.uniform_filter1d(smooth**2, length, axis) - along**2, 0))
    across_mm = np.where(np.arange(3) == axis, np.inf, voxel_mm)
    contrast = along - filters.gaussian(along, 14 / across_mm)
    near_disease = morphology.dilated(diseased[zone.box], np.ceil(20 / voxel_mm).astype(int))
    score = np.where(zone.mask & ~near_disease, contrast - 1.5 * unevenness, -np.inf)
    best = np.unravel_index(np.argmax(score), score.shape)
    if not score[best] > 0.05 * along[best]:
        return None
    size = tuple(_BLOOD_LENGTH_MM if other == axis else 2 * _BLOOD_RADIUS_MM for other in range(3))
    weights = solids.cylinder(_BLOOD_RADIUS_MM, _BLOOD_LENGTH_MM, axis, voxel_mm)
    found = _measured(image, tuple((best + zone.corner).tolist()), weights, size)
    least, most = _BLOOD_PER_LIVER
    return None if found and liver and not least <= found.mean / liver.mean <= most else found


def _behind_the_heart(organs: Organs, pose: Pose) -> Patch | None:
    """Where the descending aorta may be: between the lungs, left of the spine, at the height of the upper heart."""
    voxel_mm, step = organs.grid.voxel_mm, 2
    coarse = organs.labels[::step, ::step, ::step]
    frame = np.column_stack([pose.left, pose.back, pose.head])
    heart, lungs = (
        np.argwhere(np.isin(coarse, organs.numbers(*names))) * step * voxel_mm @ frame
        for names in (["heart"], ["lung", "lung_left", "lung_right"])
    )
    if not (len(heart) and len(lungs) and "back" in pose.settled):
        return None
    (right, _, _), (left, rear, _) = np.quantile(lungs, (0.02, 0.98), axis=0)
    midline, top = (left + right) / 2, np.quantile(heart[:, 2], 0.95)
    low = np.array([midline - (0 if "left" in pose.settled else 45), rear - 95, top - 45])
    high = np.array([midline + 45, rear - 30, top + 10])
    centre = np.round(frame @ ((low + high) / 2) / voxel_mm).astype(int)
    if ((centre < 0) | (centre >= organs.grid.shape)).any():
        return None
    box = Patch.of(centre, organs.grid.shape, np.ceil(80 / voxel_mm).astype(int)).box
    places = np.moveaxis(np.mgrid[box], 0, -1) * voxel_mm @ frame
    elsewhere = np.isin(organs.labels[box], organs.numbers("heart", "liver", "spleen"))
    return Patch(box, ((places >= low) & (places <= high)).all(axis=-1) & ~elsewhere)


def _measured(image: Volume, voxel: Voxel, weights: Doubles, size_mm: tuple[float, ...]) -> Reference | None:
    inside = weights > 0
    values = solids.around(image, Patch.of(voxel, image.shape), weights.shape)[inside]
    if not (mean := float(values @ weights[inside])) > 0:
        return None
    return Reference(voxel, size_mm, mean, float(np.sqrt((values - mean) ** 2 @ weights[inside])))
