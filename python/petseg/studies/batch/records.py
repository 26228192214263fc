"""What a batch remembers of each scan, in a hidden folder of the derivative. One file each, so jobs need no lock."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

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
from petseg.studies.batch.organ_table import OrganRow, organ_rows

FORMAT_VERSION = 1
_BEHIND = "Its own curves lag behind its edits, unlike the cohort's. Update them with petseg edit DIR --scan SCAN."


class Summary(NamedTuple):
    """What the cohort's tables and page take from one result."""

    member: cohort.Member
    rows: list[OrganRow]
    edited: bool


@dataclass(frozen=True)
class Record:
    """The record of the result whose files begin with `base`.

    Its keys are Begun, Group, Status (pending, done, outdated or failed) under the Protocol of that digest, and the
    Input that the result was made from. A summary lies beside it, so that gathering reads no label image.
    """

    root: Path
    base: Path

    @classmethod
    def every(cls, root: Path) -> list["Record"]:
        """Those of all the results that batches have left in a derivative."""
        bases = (base for folder in derivatives.scan_folders(root) for base in derivatives.bases(folder, "dseg.nii.gz"))
        return [record for base in bases if (record := cls(root, base)).read().get("Input")]

    @property
    def name(self) -> str:
        """The scan's BIDS entities."""
        return self.base.name.rpartition("_seg-")[0]

    @property
    def labels(self) -> Path:
        return derivatives.file(self.base, "dseg.nii.gz")

    @property
    def lesion_labels(self) -> Path:
        return derivatives.file(self._lesions, "dseg.nii.gz")

    @property
    def lesion_table(self) -> Path:
        return derivatives.file(self._lesions, "stats.tsv")

    @property
    def _lesions(self) -> Path:
        return self.base.with_name(derivatives.prefix(self.name, "lesions"))

    @property
    def has_lesions(self) -> bool:
        return self.lesion_table.exists()

    def read(self) -> dict[str, Any]:
        return self._read("state")

    def update(self, **values: Any) -> None:
        if (known := self.read()) | values != known:
            self._write("state", known | values)

    @property
    def stamp(self) -> str:
        """Of the result's files as they are now."""
        return fingerprints.stamp(outputs.named(self.base.parent, self.base.name))

    def summary(self, scan: Callable[[], Scan] | None) -> Summary:
        """The result as it is now. Its files stay as they are. `scan` opens its scan, where that is known."""
        known = self._read("summary")
        if known.get("Stamp") != self.stamp or "Regions" not in known:
            result, is_behind = self._present(scan)
            known = self.summarise(result, *[_BEHIND] * is_behind, edited=holds_manual_work(self.labels))
        curves, corrected = _curves(known["Curves"]), known["Corrected"] and _curves(known["Corrected"])
        shown = {"warnings": tuple(known["Warnings"]), "thumbnail": known["Thumbnail"], **known["Regions"]}
        member = cohort.Member(known["Name"], curves, corrected, **shown)
        return Summary(member, [OrganRow(**row) for row in known["Rows"]], known["Edited"])

    def _present(self, scan: Callable[[], Scan] | None) -> tuple[Result, bool]:
        """The result with all its edits, and whether its own files lag behind them."""
        # Painted borders are measured in the scan, and edited regions corrected in it, if it is still the same scan.
        with suppress(PetsegError, OSError):
            if scan:
                saved, present, _ = reopen(self.labels, scan())
                return with_labels(saved, present).completed(), present.edits != saved.edits or bool(saved.outdated)
        return load(self.labels), False

    def summarise(self, result: Result, *warnings: str, edited: bool) -> dict[str, Any]:
        from petseg.report import poster, text

        summary = {
            "Stamp": self.stamp,
            "Name": result.name,
            "Edited": edited,
            "Curves": _plain(result.curves),
            "Corrected": result.correction and _plain(result.correction.curves),
            "Regions": cohort.described(result.segmentation),
            "Rows": [row._asdict() for row in organ_rows(result)],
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
        "metadata": curves.metadata,
    }


def _curves(plain: dict[str, Any]) -> Curves:
    values, volumes, timing = np.array(plain["values"], float), np.array(plain["volumes"]), plain["times"]
    return Curves(
        values,
        tuple(plain["labels"]),
        tuple(plain["names"]),
        volumes,
        timing and Timing(*timing),
        plain["units"],
        metadata=plain["metadata"],
    )
