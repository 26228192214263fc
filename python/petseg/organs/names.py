"""Each name's number, colour and organ, which are the same in every scan."""

from typing import NamedTuple

__all__ = ["NAMES", "NUMBERS_PER_SUBJECT", "Name", "number"]


class Name(NamedTuple):
    """A name's label in the first subject, its colour as "#rrggbb", and the whole organ that it is, or is part of."""

    number: int
    color: str
    organ: str


NAMES = {
    "brain": Name(1, "#f2c14e", "brain"),
    "heart": Name(2, "#d1353f", "heart"),
    "lung_left": Name(3, "#5fb7e5", "lung_left"),
    "lung_right": Name(4, "#3a86c8", "lung_right"),
    "liver": Name(5, "#b5651d", "liver"),
    "spleen": Name(6, "#9b5fc0", "spleen"),
    "kidney_left": Name(7, "#52b760", "kidney_left"),
    "kidney_right": Name(8, "#23875a", "kidney_right"),
    "urinary_bladder": Name(9, "#e6e04b", "urinary_bladder"),
    # Both of a pair, where neither the image nor its header tells left from right.
    "lung": Name(10, "#4c9fd6", "lung"),
    "kidney": Name(11, "#3a9f5d", "kidney"),
    "myocardium": Name(12, "#f0776c", "heart"),
    "blood_pool": Name(13, "#a3122b", "heart"),
    "kidney_left_cortex": Name(14, "#52b760", "kidney_left"),
    "kidney_left_pelvis": Name(15, "#b4e197", "kidney_left"),
    "kidney_right_cortex": Name(16, "#23875a", "kidney_right"),
    "kidney_right_pelvis": Name(17, "#8fd9c0", "kidney_right"),
    "kidney_cortex": Name(18, "#3a9f5d", "kidney"),
    "kidney_pelvis": Name(19, "#a1ddab", "kidney"),
    "aorta": Name(20, "#ff4f9a", "aorta"),
    "thyroid_gland": Name(21, "#2fd0c8", "thyroid_gland"),
    "harderian_glands": Name(22, "#f58f29", "harderian_glands"),
    "heart_mixed": Name(23, "#d1353f", "heart"),
}
"""Whole organs bear TotalSegmentator's names."""

NUMBERS_PER_SUBJECT = 25


def number(name: str, subject: int = 1) -> int:
    """The label of a name. Each further subject of a scan, counted from 1, takes the next 25 numbers."""
    return NAMES[name].number + NUMBERS_PER_SUBJECT * (subject - 1)
