"""A comparison's heat maps and curves."""

from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from petseg.qc.comparison import Comparison, plateau

_COLUMNS = 4
_MOST_ORGANS = 40
_LABEL = "Mean Jaccard index"


def figures(comparison: Comparison) -> dict[str, Figure]:
    """A heat map for each factor that was varied, and curves for the number of segments, by a name for their file."""
    varied = [factor for factor in comparison.factors if comparison.means(factor)]
    made = {f"heatmap-{factor.replace('_', '')}": heatmap(comparison, factor) for factor in varied}
    return made | ({"curves": curves(comparison)} if "segments" in varied else {})


def heatmap(comparison: Comparison, factor: str) -> Figure:
    """For each method, the organs by the values of `factor`, averaged over the scans and the other factors."""
    means, levels, organs = comparison.means(factor), comparison.factors[factor], comparison.organs[:_MOST_ORGANS]
    figure, panels = _panels(len(means), 1.3 + 0.55 * len(levels), 1.5 + 0.3 * len(organs))
    for panel, (method, values) in zip(panels, means.items(), strict=True):
        shown = values.T[: len(organs)]
        image = panel.imshow(shown, vmin=0, vmax=1, aspect="auto")
        panel.set_title(f"{factor}: {method}" if factor != "method" else "", parse_math=False)
        panel.set_xticks(range(len(levels)), map(str, levels), rotation=40, ha="right", parse_math=False)
        panel.set_yticks(range(len(organs)), organs, parse_math=False)
        for (row, column), value in np.ndenumerate(shown):
            text, color = f"{value:.2f}" if np.isfinite(value) else "n/a", "white" if value < 0.6 else "black"
            panel.text(column, row, text, ha="center", va="center", color=color, size=8, in_layout=False)
    figure.colorbar(image, ax=panels, label=_LABEL)
    return figure


def curves(comparison: Comparison) -> Figure:
    """For each method, each organ's score against the number of segments, with a dot where it levels off."""
    means, counts = comparison.means("segments"), comparison.factors["segments"]
    organs = comparison.organs[:_MOST_ORGANS]
    figure, panels = _panels(len(means), 4, 3.2, margin=2)
    for panel, (method, values) in zip(panels, means.items(), strict=True):
        for index, curve in enumerate(values.T[: len(organs)]):
            style = {"color": colormaps["tab10"](index % 10), "linestyle": ("-", "--", ":", "-.")[index // 10]}
            panel.plot(counts, curve, marker="o", markevery=[plateau(curve)], **style)  # type: ignore[arg-type]
        panel.set(xlabel="Segments", ylabel=_LABEL, ylim=(0, 1))
        panel.set_title(method, parse_math=False)
    legend = figure.legend(panels[0].lines, organs, loc="outside right upper", ncols=ceil(len(organs) / 12))
    for text in legend.texts:
        text.set_parse_math(False)
    return figure


def _panels(count: int, width: float, height: float, margin: float = 1) -> tuple[Figure, list[Axes]]:
    columns = min(count, _COLUMNS)
    rows = ceil(count / columns)
    figure = Figure((columns * width + margin, rows * height), dpi=130, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
