"""The parts of organs, in a chest and neck of simple shapes whose whole organs are given."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import petseg
from petseg import bodies
from petseg.organs import Organ, Organs, Pose, names, parts

VOXEL = 4.0
X, Y, Z = (VOXEL * (axis - centre) for axis, centre in zip(np.indices((72, 60, 130)), (36, 30, 70), strict=True))
TIMING = petseg.Timing.parse("2x20,80,2x600")


def ellipsoid(centre, radii):
    return sum(((axis - at) / radius) ** 2 for axis, at, radius in zip((X, Y, Z), centre, radii, strict=True)) <= 1


def pair(centre, radii):
    return ellipsoid(centre, radii) | ellipsoid(np.multiply(centre, (-1, 1, 1)), radii)


SHAPES = {
    "body": ellipsoid((0, 0, 0), (135, 110, 1e4)),
    "lung": pair((80, 10, 50), (40, 55, 100)),
    "myocardium": ellipsoid((0, -25, 0), (50, 45, 55)),
    "blood_pool": ellipsoid((0, -25, 0), (36, 31, 41)),
    "aorta": ellipsoid((10, 45, 0), (12, 12, 1e4)) & (Z < 70),
    "kidney_cortex": pair((70, 45, -200), (28, 28, 52)),
    "kidney_pelvis": pair((66, 45, -200), (14, 14, 26)),
    "thyroid_gland": pair((15, -35, 150), (9, 10, 20)),
}
WHOLE = {"lung": "lung", "heart": "myocardium", "kidney": "kidney_cortex"}
BLOOD = (60, 30, 8, 4, 3)
CURVES = {
    "body": (1, 2, 2, 2, 2),
    "lung": (8, 4, 1.5, 1, 1),
    "myocardium": (10, 10, 8, 12, 16),
    "blood_pool": BLOOD,
    "aorta": BLOOD,
    "kidney_cortex": (15, 25, 15, 8, 6),
    "kidney_pelvis": (2, 4, 10, 30, 25),
    "thyroid_gland": (4, 8, 8, 8, 8),
}


def found(curves, frames=slice(None), order=(0, 1, 2), shapes=SHAPES):
    """{name: voxels} of what is found in a scan with these curves, stored with its axes in this order."""
    data = np.zeros((*X.shape, 5))
    for name, curve in curves.items():
        data[shapes[name]] = curve
    data = gaussian_filter(data, (0.7, 0.7, 0.7, 0))
    data += np.random.default_rng(0).normal(0, 0.1 * np.sqrt(data))
    timing = petseg.Timing(TIMING.start[frames], TIMING.duration[frames])
    scan = petseg.Scan.from_array(data[..., frames].transpose(*order, 3), np.diag([VOXEL] * 3 + [1]), timing)
    labels = np.zeros(X.shape, np.uint32)
    for organ, shape in WHOLE.items():
        labels[SHAPES[shape]] = names.number(organ)
    left, back, head = (tuple(axis) for axis in np.eye(3)[:, order])
    whole = Organs(
        np.asfortranarray(labels.transpose(order)),
        scan.grid,
        {names.number(organ): Organ(organ, "seen") for organ in WHOLE},
        {1: Pose("human", head, back, left, frozenset({"head", "back"}))},
    )
    result = parts.add(bodies.read(scan, SHAPES["body"].transpose(order)), whole)
    return {organ.name: (result.labels == label).transpose(np.argsort(order)) for label, organ in result.found.items()}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_parts_that_the_scan_shows_are_found_in_any_axis_order(order):
    regions = found(CURVES, order=order)
    assert set(regions) == set(SHAPES) - {"body"} | {"heart_mixed"}
    assert dice(regions["blood_pool"], SHAPES["blood_pool"]) > 0.9
    assert ((regions["myocardium"] | regions["blood_pool"] | regions["heart_mixed"]) == SHAPES["myocardium"]).all()
    assert SHAPES["blood_pool"][regions["myocardium"]].mean() < 0.02
    assert dice(regions["kidney_pelvis"], SHAPES["kidney_pelvis"]) > 0.75
    assert dice(regions["thyroid_gland"], SHAPES["thyroid_gland"]) > 0.75
    assert SHAPES["aorta"][regions["aorta"]].mean() > 0.85


def test_static_scan_shows_a_bright_wall_but_no_aorta():
    regions = found(CURVES, frames=slice(4, 5))
    assert dice(regions["blood_pool"], SHAPES["blood_pool"]) > 0.85
    assert "aorta" not in regions


def test_even_organs_stay_whole_and_nothing_is_added():
    even = {name: CURVES[name] for name in ("body", "lung", "myocardium", "kidney_cortex")}
    assert set(found(even | {"myocardium": BLOOD})) == set(WHOLE)


def test_vessels_of_the_neck_are_no_thyroid():
    vessels = SHAPES | {"thyroid_gland": pair((19, -35, 150), (7, 7, 1e4)) & (Z > 60)}
    assert "thyroid_gland" not in found(CURVES | {"thyroid_gland": BLOOD}, shapes=vessels)
