"""The shape and FDG kinetics of the simulated rat. The figures are plausible, not measured."""

from typing import Literal, NamedTuple

Triple = tuple[float, float, float]


class Ellipsoid(NamedTuple):
    """In mm from a point between the lungs, towards the right, the belly and the nose.

    `turn` is a rotation vector in degrees about those axes.
    """

    centre: Triple
    radii: Triple
    turn: Triple = (0, 0, 0)


class BodyPart(NamedTuple):
    """A tissue of the rat.

    Attributes:
        rates: K1, k2 and k3 per minute.
        blood_volume: The share of its volume that is blood.
        unevenness: The relative standard deviation of its activity from place to place.
        supply: The curve that feeds it.
    """

    name: str
    ellipsoids: list[Ellipsoid]
    rates: Triple
    blood_volume: float
    unevenness: float = 0.08
    supply: Literal["artery", "vein", "portal", "ureter"] = "artery"


def _pair(centre: Triple, radii: Triple, turn: Triple = (0, 0, 0)) -> list[Ellipsoid]:
    """An ellipsoid and its mirror image."""
    (x, y, z), (pitch, yaw, roll) = centre, turn
    return [Ellipsoid((side * x, y, z), radii, (pitch, side * yaw, side * roll)) for side in (1, -1)]


FIELD_MM = (88, 60, 212)
CENTRE_MM = (0, 4, -15)

OUTLINE = [
    Ellipsoid((0, 8, 72), (6.5, 6.5, 15), (-15, 0, 0)),  # snout
    Ellipsoid((0, 4, 54), (14, 13, 20)),
    Ellipsoid((0, 3, 30), (16, 15, 22)),  # neck
    Ellipsoid((0, 2, 0), (23, 20, 34)),
    Ellipsoid((0, 2, -42), (29, 22, 40)),
    Ellipsoid((0, 3, -74), (22, 18, 26)),  # pelvis
    Ellipsoid((2, -2, -104), (4, 4, 20), (0, -10, 0)),  # tail
    *_pair((13, -5, 47), (4.5, 2, 5), (0, 40, 0)),  # ears
    *_pair((19, 11, 20), (7, 8, 15), (-25, 20, 0)),  # forelegs
    *_pair((25, 20, 38), (3.5, 3.5, 15), (-10, 12, 0)),
    *_pair((23, 10, -76), (11, 12, 19), (20, -25, 0)),  # hind legs
    *_pair((32, 19, -98), (4, 4, 17), (10, -10, 0)),
]
"""The body is the union of these, with the creases between them smoothed."""

_HEART_AXIS = (10, 20, 0)
_BLOOD = (0, 1, 0)
_ARCH = (-5, -6, -8, -10, -12, -13, -13, -13, -14, -14, -14, -14, -14, -14, -14, -12, -10, -8)
_VERTEBRAE = [Ellipsoid((0, y, 40 - 7 * index), (3, 3, 3.2)) for index, y in enumerate(_ARCH)]

PARTS = (
    BodyPart("muscle", [], (0.06, 0.25, 0.018), 0.03, 0.2),
    BodyPart("gut", [Ellipsoid((0, 7, -50), (22, 13, 19))], (0.3, 0.6, 0.022), 0.05, 0.45),
    BodyPart("spine", _VERTEBRAE, (0.2, 0.5, 0.03), 0.06),
    BodyPart("brown_fat", _pair((4, -12, 20), (3.5, 2, 5)), (0.2, 0.4, 0.05), 0.05, 0.2),
    BodyPart(
        "brain",
        [
            Ellipsoid((0, -1, 56), (7.5, 5, 9)),
            Ellipsoid((0, -1, 47), (5.5, 4.5, 4.5)),
            Ellipsoid((0, 0, 65), (2.5, 2.5, 4)),
        ],
        (0.13, 0.22, 0.06),
        0.04,
        0.12,
    ),
    BodyPart("harderian_glands", _pair((6, 5, 68), (2.2, 2.6, 3)), (0.25, 0.3, 0.08), 0.05),
    BodyPart("lung_left", [Ellipsoid((-9, -1, -2), (8, 10.5, 16), (0, 15, 0))], (0.02, 0.25, 0.02), 0.16, 0.12, "vein"),
    BodyPart("lung_right", [Ellipsoid((8.5, 0, -2), (9, 12, 17), (0, -15, 0))], (0.02, 0.25, 0.02), 0.16, 0.12, "vein"),
    BodyPart(
        "liver",
        [
            Ellipsoid((2, 4, -21), (19, 14, 10)),
            Ellipsoid((14, 1, -28), (10, 13, 11)),
            Ellipsoid((-6, 13, -29), (14, 6, 9)),
        ],
        (0.9, 0.85, 0.005),
        0.15,
        0.05,
        "portal",
    ),
    BodyPart("stomach", [Ellipsoid((-15, 0, -31), (7.5, 7.5, 8))], (0.04, 0.3, 0.02), 0.02, 0.3),
    BodyPart("spleen", [Ellipsoid((-22, -3, -40), (3, 11, 4.5), (-20, 0, 18))], (1.0, 1.5, 0.025), 0.2),
    BodyPart("kidney_left", [Ellipsoid((-13, -8, -51), (5.2, 5.2, 9), (0, 10, 0))], (1.1, 0.45, 0.003), 0.18, 0.12),
    BodyPart("kidney_right", [Ellipsoid((14, -8, -46), (5.2, 5.2, 9), (0, -10, 0))], (1.1, 0.45, 0.003), 0.18, 0.12),
    BodyPart("vena_cava", [Ellipsoid((3, -4, -38), (1.7, 1.7, 52))], _BLOOD, 1, 0, "vein"),
    BodyPart("aorta", [Ellipsoid((-1.5, -7, -28), (1.3, 1.3, 46))], _BLOOD, 1, 0),
    BodyPart("right_ventricle", [Ellipsoid((2.5, 10, 4), (5, 5.5, 7), _HEART_AXIS)], _BLOOD, 1, 0, "vein"),
    BodyPart("myocardium", [Ellipsoid((-3, 9.5, 1), (6.3, 6.3, 9), _HEART_AXIS)], (0.7, 1.1, 0.075), 0.12),
    BodyPart("blood_pool", [Ellipsoid((-2.5, 9.3, 2.5), (3.9, 3.9, 7.2), _HEART_AXIS)], _BLOOD, 1, 0),
    BodyPart("urinary_bladder", [Ellipsoid((1, 13, -76), (5.5, 5, 6.5))], (0.3, 0, 1), 0, 0, "ureter"),
    BodyPart("tumour", [Ellipsoid((17, -5, 19), (4.5, 4.5, 5.5))], (0.2, 0.3, 0.1), 0.05, 0.15),
)
"""Painted in this order, and numbered from 1. Muscle fills the outline."""
