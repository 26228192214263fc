"""The scores of a grid of settings on several scans, and the statistics that Jaakkola et al. 2025 drew from theirs."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg.metrics import MEASURES, Score

Row = dict[str, Any]

ALL = "all"
"""In place of an organ's or a method's name."""

PLATEAU_RISE = 0.05


class Cell(NamedTuple):
    """One run: its scores and how many segments it found, or else its error."""

    scores: tuple[Score, ...] = ()
    found: int | None = None
    seconds: float | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` measured. Each table is a list of dictionaries, as `pandas.DataFrame` takes it.

    Attributes:
        scans: Their names.
        factors: The values that were tried of each setting, "method" first.
        settings: For each place in the grid, the factors' values in force; None where the method has no use for one.
        cells: For each scan's index followed by a place in the grid, the run.
        selection: Which of each organ's scores the statistics use.
    """

    scans: list[str]
    factors: dict[str, list[Any]]
    settings: dict[tuple[int, ...], Row]
    cells: dict[tuple[int, ...], Cell]
    selection: str = "union"

    def __repr__(self) -> str:
        return f"<Comparison of {len(self._distinct)} settings on {len(self.scans)} scans>"

    @cached_property
    def organs(self) -> list[str]:
        return list(dict.fromkeys(score.organ for cell in self.cells.values() for score in cell.scores))

    @cached_property
    def values(self) -> Doubles:
        """Shape (scans, *factors, organs, measures); NaN where a run failed or a scan lacks the organ."""
        values = np.full((len(self.scans), *map(len, self.factors.values()), len(self.organs), len(MEASURES)), np.nan)
        columns = {organ: column for column, organ in enumerate(self.organs)}
        for place, cell in self.cells.items():
            for score in cell.scores:
                if score.selection == self.selection:
                    values[*place, columns[score.organ]] = [getattr(score, measure) for measure in MEASURES]
        return values

    def scores(self) -> list[Row]:
        """A row for each scan, setting, organ and selection, and one for each run that failed."""
        rows = []
        for scan, name in enumerate(self.scans):
            for place in self._distinct:
                cell = self.cells[scan, *place]
                run = {"found": cell.found, "seconds": cell.seconds, "error": cell.error}
                for score in cell.scores or [None]:
                    measured = {column: getattr(score, column, None) for column in ("organ", "selection", *MEASURES)}
                    rows.append({"scan": name, **self.settings[place], **measured, **run})
        return rows

    def medians(self) -> list[Row]:
        """Each setting's median and standard deviation over the scans, for each organ and for a scan's mean."""
        values = np.concatenate([self.values, mean(self.values, -2)[..., None, :]], axis=-2)
        medians, deviations = _quietly(np.nanmedian, values, 0), _quietly(np.nanstd, values, 0, ddof=1)
        counts = np.isfinite(values[..., 0]).sum(axis=0)
        return [
            {**self.settings[place], "organ": organ, "scans": int(counts[*place, column])}
            | {
                f"{measure}_{statistic}": float(table[*place, column, index])
                for index, measure in enumerate(MEASURES)
                for statistic, table in (("median", medians), ("sd", deviations))
            }
            for place in self._distinct
            for column, organ in enumerate([*self.organs, ALL])
        ]

    def wilcoxon(self) -> list[Row]:
        """Two-sided signed-rank tests between each two values of each factor, within each method.

        A pair is one organ of one scan. Its difference is the mean over the other factors, so that a larger grid
        does not make for more pairs. The p-values are not corrected for their number.
        """
        rows = []
        for factor, method, values in self._by_factor():
            for (first, a), (second, b) in combinations(zip(self.factors[factor], values, strict=True), 2):
                differences = mean(a - b, 1)
                each = zip(self.organs, differences.swapaxes(0, 1), strict=True) if len(self.scans) > 1 else ()
                for organ, sample in [(ALL, differences.reshape(-1, len(MEASURES))), *each]:
                    named = {"factor": factor, "method": method, "first": first, "second": second, "organ": organ}
                    rows += [named | {"measure": m} | _signed_rank(d) for m, d in zip(MEASURES, sample.T, strict=True)]
        return rows

    def plateaus(self) -> list[Row]:
        """The fewest segments after which more raise the mean Jaccard index by at most 0.05, and the organs' median."""
        rows = []
        for method, curves in self.means("segments").items():
            found = {
                organ: self.factors["segments"][plateau(curve)]
                for organ, curve in zip(self.organs, curves.T, strict=True)
                if np.isfinite(curve).any()
            }
            overall = {ALL: float(np.median(list(found.values())))} if found else {}
            rows += [
                {"method": method, "organ": organ, "segments": n} for organ, n in [*found.items(), *overall.items()]
            ]
        return rows

    def means(self, factor: str) -> dict[str, Doubles]:
        """For each method that `factor` was varied for, the mean Jaccard index, of shape (its values, organs)."""
        return {method: mean(values[..., 0], (1, 2)) for name, method, values in self._by_factor() if name == factor}

    def _by_factor(self) -> Iterator[tuple[str, str, Doubles]]:
        """Each factor, a method that takes it, and scores of shape (values, scans, the rest, organs, measures)."""
        methods = self.factors["method"]
        for axis, (factor, levels) in enumerate(self.factors.items(), 1):
            parts = {ALL: self.values}
            if factor != "method":
                takers = sorted({place[0] for place, used in self.settings.items() if used[factor] is not None})
                parts = {methods[index]: self.values[:, [index]] for index in takers}
            for method, values in parts.items() if self.organs and (len(levels) > 1 or factor == "method") else ():
                shape = (len(levels), len(self.scans), -1, *values.shape[-2:])
                yield factor, method, np.moveaxis(values, axis, 0).reshape(shape)

    @cached_property
    def _distinct(self) -> list[tuple[int, ...]]:
        """The places in the grid, less those that differ only in what their method has no use for."""
        return list({tuple(used.values()): place for place, used in self.settings.items()}.values())


def plateau(curve: Doubles) -> int:
    """The first point of `curve` that no later one exceeds by more than `PLATEAU_RISE`."""
    return int(np.argmax(np.fmax.accumulate(curve[::-1])[::-1] - curve <= PLATEAU_RISE))


def mean(values: Doubles, axis: int | tuple[int, ...]) -> Doubles:
    return _quietly(np.nanmean, values, axis)


def _quietly(statistic: Callable[..., Doubles], *arguments: Any, **options: Any) -> Doubles:
    """A statistic of too few values is NaN, which the tables show."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return statistic(*arguments, **options)


def _signed_rank(differences: Doubles) -> Row:
    from scipy.stats import wilcoxon

    known = differences[np.isfinite(differences)]
    if not len(known):
        return {"pairs": 0, "median_difference": None, "p": None}
    p = float(wilcoxon(known[known != 0]).pvalue) if np.count_nonzero(known) > 1 else 1.0
    return {"pairs": len(known), "median_difference": float(np.median(known)), "p": p}
