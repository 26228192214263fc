"""What a batch remembers of each scan, in a hidden folder of the derivative. One file each, so jobs need no lock."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError
from petseg.api.loading import load, reopen
from petseg.api.result import Result, with_labels
from petseg.io import outputs
from petseg.io.text.sidecar import read_json, write_json
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.timing import Timing
from petseg.qc import cohort
from petseg.store import derivatives
from petseg.store.manual_work import holds_manual_work
from petseg.studies import fingerprints

FORMAT_VERSION = 1
_BEHIND = "Its own curves lag behind its edits, unlike the cohort's. Update them with petseg edit DIR --scan SCAN."


@dataclass(frozen=True)
class Record:
    """The record of the result whose files begin with `base`.

    Its keys are Begun, Status (pending, done, outdated or failed) under the Protocol of that digest, and the Input
    that the result was made from. A summary of the result lies beside it, so that gathering reads no label image.
    """

    root: Path
    base: Path

    def read(self) -> dict[str, Any]:
        return self._read("state")

    def update(self, **values: Any) -> None:
        if (known := self.read()) | values != known:
            self._write("state", known | values)

    @property
    def stamp(self) -> str:
        """Of the result's files as they are now."""
        return fingerprints.stamp(outputs.named(self.base.parent, self.base.name))

    def member(self, scan: Callable[[], Scan]) -> tuple[cohort.Member, bool]:
        """The result as it is now, and whether it was edited. Its files stay as they are."""
        if (known := self._read("summary")).get("Stamp") != self.stamp:
            labels = derivatives.file(self.base, "dseg.nii.gz")
            try:  # painted borders are measured in the scan, and edited regions corrected in it
                saved, present, _ = reopen(labels, scan())
                result = with_labels(saved, present).completed()
                behind = present.edits != saved.edits or bool(result.correction and not saved.correction)
            except (PetsegError, OSError):  # it is no longer the scan that was segmented
                result, behind = load(labels), False
            known = self.summarise(result, *[_BEHIND] * behind, edited=holds_manual_work(labels))
        curves, corrected = _curves(known["Curves"]), known["Corrected"] and _curves(known["Corrected"])
        organs, warnings = tuple(known["Organs"]), tuple(known["Warnings"])
        return cohort.Member(known["Name"], curves, corrected, organs, warnings, known["Thumbnail"]), known["Edited"]

    def summarise(self, result: Result, *warnings: str, edited: bool) -> dict[str, Any]:
        from petseg.report import poster, text

        summary = {
            "Stamp": self.stamp,
            "Name": result.name,
            "Edited": edited,
            "Curves": _plain(result.curves),
            "Corrected": result.correction and _plain(result.correction.curves),
            "Organs": [cohort.organ_of(result.segmentation, label) for label in result.curves.labels],
            "Warnings": [*text.warnings_of(result), *warnings],
            # Without the scan, lest a result that has no report cost a pass over it.
            "Thumbnail": poster.thumbnail(replace(result, scan=None)),
        }
        self._write("summary", summary)
        return summary

    def _path(self, kind: str) -> Path:
        return self.root / ".petseg" / f"{self.base.name}_{kind}.json"

    def _read(self, kind: str) -> dict[str, Any]:
        """Nothing where it is absent, damaged or of another version: the work is then done again."""
        try:
            known = read_json(self._path(kind))
        except PetsegError:
            return {}
        return known if known.get("FormatVersion") == FORMAT_VERSION else {}

    def _write(self, kind: str, values: dict[str, Any]) -> None:
        with outputs.staged(self._path(kind).parent, force=True) as scratch:
            write_json(scratch / self._path(kind).name, values | {"FormatVersion": FORMAT_VERSION})


def _plain(curves: Curves) -> dict[str, Any]:
    return {
        "values": np.where(np.isfinite(curves.values), curves.values, np.array(None)).tolist(),
        "labels": curves.labels,
        "names": curves.names,
        "volumes": curves.volumes_mm3.tolist(),
        "times": curves.timing and [curves.timing.start.tolist(), curves.timing.duration.tolist()],
        "units": curves.units,
    }


def _curves(plain: dict[str, Any]) -> Curves:
    values, volumes, timing = np.array(plain["values"], float), np.array(plain["volumes"]), plain["times"]
    return Curves(
        values, tuple(plain["labels"]), tuple(plain["names"]), volumes, timing and Timing(*timing), plain["units"]
    )
