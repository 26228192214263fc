"""The order in which a result is shown: the organs and their parts, the hot spots, and then the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from petseg._base.arrays import Doubles
from petseg.model.anatomy import ORGANS
from petseg.model.curves import Curves
from petseg.report.findings import Findings

MOST_REGIONS = 1000
"""At most this many regions are listed: the named ones first, and then the largest of the others."""

Kind = Literal["organ", "spot", "lesion", "named", "other"]

TITLES: dict[Kind, str] = {
    "organ": "Organs",
    "spot": "Hot spots",
    "lesion": "The lesions as regions",
    "named": "Named regions",
    "other": "Unnamed regions",
}

_SPOT = re.compile(r"(?:hot_(spot)|(lesion))_\d+")
_URINE = re.compile(r"urinary_bladder|kidney\w*_pelvis")
_BLOOD = re.compile(r"blood_pool|aorta|heart")
_MOST_FEATURED, _ENOUGH_FEATURED = 120, 12


@dataclass(frozen=True, eq=False)
class RegionRow:
    """A line of the listing: one region, or the whole of an organ that has several.

    Attributes:
        name: That of its curve.
        labels: Its regions, the largest first.
        kind: The group that it is listed in.
        is_part: Whether it belongs to the whole organ that is listed before it.
        subject: Which animal it is in, where there are several.
        evidence: What the organ's name rests on.
    """

    name: str
    labels: tuple[int, ...]
    kind: Kind
    is_part: bool = False
    subject: str | None = None
    evidence: str | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.labels) > 1

    @property
    def holds_urine(self) -> bool:
        """Urine is many times as active as any tissue, so charts are not scaled to it."""
        return bool(_URINE.match(self.name))

    @property
    def holds_blood(self) -> bool:
        return bool(_BLOOD.match(self.name))

    @property
    def title(self) -> str:
        """The name without the subject."""
        return self.name.removesuffix(f"_subject{self.subject}")


class RegionRows:
    """A result's entries in order.

    Attributes:
        entries: All that are listed.
        regions: Those of them that are one region.
        featured: The regions that are drawn in projections and charts: the named ones and, where no organ is
            named, the most conspicuous others.
    """

    def __init__(self, result: Findings) -> None:
        segmentation, curves = result.segmentation, result.curves
        self._segmentation, self._organs = segmentation, segmentation.organs
        self._several = len(set(segmentation.columns.get("subject", {}).values())) > 1
        named = np.isin(curves.labels, [*segmentation.names, *(n for parts in self._organs.values() for n in parts)])
        columns = np.lexsort((-curves.volumes_mm3, ~named))[:MOST_REGIONS]
        means = np.nan_to_num(curves.means)
        self._volumes = {curves.labels[column]: curves.volumes_mm3[column] for column in columns}

        self.entries = list(self._organ_entries())
        taken = {entry.labels[0] for entry in self.entries if not entry.is_whole}
        by_activity = [curves.labels[column] for column in columns[np.argsort(-means[columns], kind="stable")]]
        others = [self._entry(label) for label in by_activity if label not in taken]
        self.entries += sorted(others, key=lambda e: (list(TITLES).index(e.kind), e.labels[0] * (e.kind != "other")))
        self.regions = [entry for entry in self.entries if not entry.is_whole]

        self.featured = [entry for entry in self.regions if entry.kind != "other"][:_MOST_FEATURED]
        if not taken:
            # Bright and large, as organs are; a speck of noise is only bright.
            merit = dict(zip(curves.labels, means * curves.volumes_mm3**0.25, strict=True))
            unnamed = sorted((e for e in self.regions if e.kind == "other"), key=lambda e: -merit[e.labels[0]])
            self.featured += unnamed[: max(_ENOUGH_FEATURED - len(self.featured), 0)]

    @property
    def charted(self) -> list[RegionRow]:
        """The featured regions whose curves are drawn at first: the organs, if there are any."""
        return [entry for entry in self.featured if entry.kind == "organ"] or self.featured

    def _organ_entries(self) -> Iterator[RegionRow]:
        organs = []
        for name, labels in self._organs.items():
            if all(label in self._volumes for label in labels) and not any(map(self._spot, labels)):
                organs.append((name, tuple(sorted(labels, key=lambda label: -self._volumes[label]))))
        for name, labels in sorted(organs, key=lambda organ: self._rank(organ[1][0])):
            parts = [self._entry(label, "organ", is_part=len(labels) > 1) for label in sorted(labels)]
            if len(labels) > 1:
                evidence = self._segmentation.row(labels[0])["evidence"]
                yield RegionRow(name, labels, "organ", subject=parts[0].subject, evidence=evidence)
            yield from parts

    def _rank(self, label: int) -> tuple[int, str, int, int]:
        subject, organ = self._subject(label) or "", self._segmentation.organ(label)
        return len(subject), subject, ORGANS.index(organ) if organ in ORGANS else len(ORGANS), label

    def _entry(self, label: int, kind: Kind | None = None, *, is_part: bool = False) -> RegionRow:
        segmentation = self._segmentation
        kind = kind or self._spot(label) or ("named" if label in segmentation.names else "other")
        evidence = segmentation.row(label)["evidence"] if kind == "organ" else None
        return RegionRow(segmentation.name(label), (label,), kind, is_part, self._subject(label), evidence)

    def _spot(self, label: int) -> Kind | None:
        match = _SPOT.fullmatch(self._segmentation.names.get(label, ""))
        return None if match is None else "spot" if match[1] else "lesion"

    def _subject(self, label: int) -> str | None:
        return self._segmentation.columns["subject"].get(label) if self._several else None


def measured(curves: Curves, entries: list[RegionRow]) -> list[tuple[Doubles, float] | None]:
    """Each entry's curve and its mean over time; None where `curves` lacks it."""
    wholes = curves.of_organs() if any(entry.is_whole for entry in entries) else curves
    by_label = dict(zip(curves.labels, zip(curves.values.T, curves.means.tolist(), strict=True), strict=True))
    by_organ = dict(zip(wholes.names, zip(wholes.values.T, wholes.means.tolist(), strict=True), strict=True))
    return [by_organ.get(entry.name) if entry.is_whole else by_label.get(entry.labels[0]) for entry in entries]
