"""The table of regions that `petseg edit` prints."""

from dataclasses import dataclass
from math import floor, isfinite, log10
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

if TYPE_CHECKING:
    from petseg.api.result import Result

_SORTED_BY = {"volume": "volume-mm3", "highest": "highest-mean", "last": "last-frame", "time": "peak-start-s"}
_FALLING = ("volume", "highest", "last")


@Parameter(name="*", group="Listing", negative=())
@dataclass(frozen=True, kw_only=True)
class Listing:
    """Which regions are listed, and in what order.

    Attributes:
        at: List only the region at this point, or with this name or organ.
        match: List only the regions whose name, organ or other column contains this text.
        named: List only the regions that have a name.
        min_ml: List only the regions of at least this many millilitres.
        sort: By index, name or time of the highest mean; or falling, by volume, highest mean or last frame.
        top: List only the first so many.
    """

    at: Annotated[list[str] | None, Parameter(metavar="REGION")] = None
    match: Annotated[str | None, Parameter(metavar="TEXT")] = None
    named: bool = False
    min_ml: float | None = None
    sort: Literal["index", "name", "time", "volume", "highest", "last"] | None = None
    top: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None

    @property
    def given(self) -> bool:
        return self != Listing()

    def table(self, result: "Result") -> tuple[list[str], list[list[str]]]:
        """The titles and the rows."""
        from petseg.model.editing import picking

        labels, every = result.segmentation, _rows(result)
        chosen = picking.given(labels, self.at) if self.at else every
        rows = [every[label] for label in chosen if self._shows(result, label)]
        if self.sort:
            title, sign = _SORTED_BY.get(self.sort, self.sort), -1 if self.sort in _FALLING else 1
            known = [row for row in rows if row[title] is not None]
            known.sort(key=lambda row: row[title].casefold() if title == "name" else sign * row[title])
            rows = known + [row for row in rows if row[title] is None]
        return list(next(iter(every.values()), ("index", "name"))), [
            list(map(_text, row.values())) for row in rows[: self.top]
        ]

    def _shows(self, result: "Result", label: int) -> bool:
        labels = result.segmentation
        texts = filter(None, [labels.name(label), *labels.row(label).values()])
        matches = any((self.match or "").casefold() in text.casefold() for text in texts)
        is_large = labels.sizes[label] * labels.grid.voxel_mm3 >= 1000 * (self.min_ml or 0)
        return matches and is_large and (label in labels.names or not self.named)


def _rows(result: "Result") -> dict[int, dict[str, Any]]:
    import numpy as np

    from petseg.model.editing.picking import inner_voxels
    from petseg.model.edits import mm, voxel

    labels, curves = result.segmentation, result.curves
    inner, decimals = inner_voxels(labels), 1 - floor(log10(labels.grid.voxel_mm.min()))
    rows = {}
    for label, volume, (name, values) in zip(curves.labels, curves.volumes_mm3, curves.items(), strict=True):
        highest = np.nan_to_num(values, nan=-np.inf).argmax()
        rows[label] = {
            "index": label,
            "name": name,
            "volume-mm3": _rounded(volume),
            "point": mm(*(labels.grid.affine @ (*inner[label], 1))[:3].round(decimals)),
            "voxel": voxel(*inner[label]),
            "highest-mean": _rounded(values[highest]),
            "peak-start-s": float(curves.timing.start[highest]) if curves.timing else None,
            "last-frame": _rounded(values[-1]),
        }
        rows[label] |= {title: text for title, text in labels.row(label).items() if title not in rows[label]}
    return rows


def _rounded(value: float) -> float | None:
    return float(f"{value:.4g}") if isfinite(value) else None


def _text(value: Any) -> str:
    return "n/a" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
