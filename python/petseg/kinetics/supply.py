"""How tracer reaches a region, judged by its organ and its name."""

import re
from typing import Literal

__all__ = ["NOT_TISSUE", "Supply", "supply"]

Supply = Literal["artery", "lung", "liver", "heart", "mixed", "urine", "bile", "blood", "right ventricle"]

NOT_TISSUE = {
    "urine": "It holds urine, which arrives by flow and not from plasma, so no model applies.",
    "bile": "It holds bile, which arrives by flow and not from plasma, so no model applies.",
    "mixed": "It is a mix of the heart's wall and its blood.",
    "blood": "It is blood, not tissue.",
    "right ventricle": "It is blood, not tissue.",
}
"""Why these get no parameters."""

_RIGHT_VENTRICLE = r"^(heart )?(right ventricle|ventricle right|rv|blood right|right blood|pulmonary (artery|trunk))$"
# The first that matches decides. Tumours are fed by arteries, even in the lung and the liver.
_PATTERNS: dict[Supply, str] = {
    "artery": r"\b(lesions?|tumou?rs?|metasta\w+|mets?|nodules?|nodes?|spots?|\w+oma|cancer|hcc|walls?|plaques?)\b",
    "mixed": r"^heart mixed\b",
    "right ventricle": _RIGHT_VENTRICLE,
    "bile": r"\bgall ?bladder|\bbile\b",
    "urine": r"bladder|\burin(e|ary)\b|\bureters?\b|\burethra\b|\b(kidneys?|renal)\b.*\b(pelv[ie]s|caly(x|ces))\b",
    "blood": r"\baorta\b|\b(whole ?)?blood(pool)?\b|^(idif|aif|plasma)$|\bvena\b|\bvein\b|\bartery\b",
    "lung": r"\blungs?\b",
    "liver": r"\bliver\b",
    "heart": r"\bheart\b|\bmyocard",
}


def supply(name: str, organ: str | None = None) -> Supply:
    """What the name says, as in "Left lung" or "kidney_left_pelvis"; where it says nothing, what the organ does."""
    for text in (name, organ or ""):
        words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))
        words = words.removesuffix(" subject")  # as in "right_ventricle_subject2"
        for kind, pattern in _PATTERNS.items():
            if re.search(pattern, words):
                return kind
    return "artery"
