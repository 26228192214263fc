"""Panels, curves and bars on Matplotlib axes, and the poster that they make together."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, StrMethodFormatter
from PIL import Image

from petseg._base.arrays import Doubles
from petseg.report import charts, listing, text
from petseg.report.findings import Findings
from petseg.report.listing import RegionRow
from petseg.report.scene import OUTLINE, Panel, Scene, ruler_mm

_INK, _SOFT, _GRID = "#e6ebf2", "#aab4c2", "#252b34"
_DARK: dict[Any, Any] = {
    "figure.facecolor": "black", "axes.facecolor": "black", "text.color": _INK, "axes.labelcolor": _SOFT,
    "xtick.color": _SOFT, "ytick.color": _SOFT, "grid.color": _GRID, "font.size": 10, "text.parse_math": False,
    "xtick.major.size": 0, "ytick.major.size": 0, "xtick.major.pad": 6, "axes.axisbelow": True,
    "legend.frameon": False, "legend.fontsize": 9.5, "legend.handlelength": 1.2, "legend.columnspacing": 1.1,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}  # fmt: skip
_WIDTH, _HEIGHT = 12.0, 5.6
_MOST_IN_LEGEND = 18


def show(ax: Axes, panel: Panel) -> None:
    """A panel with its sides and its caption. The axes are in mm."""
    ax.imshow(np.asarray(panel.image.convert("RGB")), extent=(0, panel.size_mm[0], panel.size_mm[1], 0))
    ax.set_title(panel.caption, color=_SOFT, fontsize=9)
    ax.set_axis_off()
    for side, x, align in zip(panel.sides, (0.02, 0.98), ("left", "right"), strict=True):
        ax.text(x, 0.99, side, color="white", ha=align, va="top", transform=ax.transAxes)


def poster(result: Findings, dpi: float, *, only_organs: bool) -> Image.Image:
    """Projections on the left; on the right, the first subject's curves with a legend, or bars for a static scan."""
    scene = Scene(result, int(14 * dpi**2), only_organs=only_organs)
    panels = [scene.maximum(scene.views[0]), *map(scene.glass, scene.views)]
    widths, heights = np.transpose([panel.size_mm for panel in panels])
    inches = min(6.3 / widths.sum(), (_HEIGHT - 0.55) / heights.max())
    with rc_context(_DARK):
        figure, left = Figure((_WIDTH, _HEIGHT), dpi), 0.15

        def place(left: float, bottom: float, width: float, height: float) -> Axes:
            return figure.add_axes((left / _WIDTH, bottom / _HEIGHT, width / _WIDTH, height / _HEIGHT))

        for panel, width, height in zip(panels, inches * widths, inches * heights, strict=True):
            show(place(left, (_HEIGHT - 0.25 - height) / 2, width, height), panel)
            left += width + 0.12
        mm, floor = ruler_mm(widths[0]), 0.98 * heights[0]
        figure.axes[0].plot([0, mm], [floor, floor], color=_INK, linewidth=1.5, scalex=False, scaley=False)
        figure.axes[0].annotate(f"{mm:g} mm", (0, floor), (0, 4), textcoords="offset points", fontsize=8)

        subject = next((entry.subject for entry in scene.listing.charted), None)
        entries = [entry for entry in scene.listing.charted if entry.subject == subject][:_MOST_IN_LEGEND]
        outlined = {entry.kind for entry in set(scene.listing.featured) - set(scene.listing.charted)}
        ring: dict[str, Any] = {"color": OUTLINE, "marker": "o", "fillstyle": "none", "linewidth": 0}
        keys = [Line2D([], [], label="hot spots" if outlined == {"spot"} else "other regions", **ring)] * (
            bool(outlined) and not only_organs
        )
        notes = [text.tracer(result.curves.metadata), subject and f"subject {text.shortened(subject, 20)}"]
        if len(result.curves.values) > 1:
            legend_height = 0.24 * -(-(len(entries) + len(keys)) // 3)
            ax = place(left + 0.6, legend_height + 0.75, _WIDTH - left - 0.85, _HEIGHT - legend_height - 1.3)
            keys = _curves(ax, result, scene, entries) + keys
        else:
            ax = place(left + 1.6, 0.45, _WIDTH - left - 2.5, _HEIGHT - 1.0)
            _bars(ax, result, scene, entries)
        if keys:
            anchor = ((left / _WIDTH + 1) / 2, 0.02)
            for line in figure.legend(handles=keys, loc="lower center", bbox_to_anchor=anchor, ncols=3).get_lines():
                line.set(alpha=1, linewidth=2.5 if line.get_linewidth() else 0)
        title = [charts.activity_title(result.curves.units), "corrected" if result.correction else None, *notes]
        ax.set_title(", ".join(filter(None, title)), loc="left", color=_INK, fontsize=11, pad=10)
        if any(_words(result, entry).endswith("*") for entry in entries):
            figure.text(0.99, 0.005, "* unreliable", color=_SOFT, fontsize=8, ha="right", va="bottom")
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _measured(result: Findings, entries: list[RegionRow]) -> list[tuple[RegionRow, Any, float]]:
    """The entries that have a curve, corrected if the result is, with that curve and its mean."""
    found = listing.measured(result.correction.curves if result.correction else result.curves, entries)
    return [(entry, *pair) for entry, pair in zip(entries, found, strict=True) if pair]


def _top(values: list[tuple[RegionRow, Any]], default: float = 1.0) -> float:
    """The end of an axis that holds all but urine."""
    tissues = [value for entry, value in values if not entry.holds_urine] or [value for _, value in values]
    highest = float(np.nan_to_num(tissues).max(initial=0))
    return 1.05 * highest if highest > 0 else default


def _curves(ax: Axes, result: Findings, scene: Scene, entries: list[RegionRow]) -> list[Line2D]:
    axis, drawn = charts.time_axis(result.curves), _measured(result, entries)
    lines = [
        ax.plot(axis.values, curve, color=scene.colours[entry.labels[0]], lw=1.9, label=_words(result, entry))[0]
        for entry, curve, _ in drawn
    ]
    # Urine and the noise of the smallest regions stay in the background.
    for line, (entry, curve, _) in zip(lines, drawn, strict=True):
        if entry.holds_urine or _is_noisy(curve):
            line.set(linewidth=0.8, alpha=0.65, zorder=1.9)
    # The bolus may leave the chart, or it would press the tissues' curves together.
    top = _top([(entry, curve) for entry, curve, _ in drawn])
    without_blood = _top([(entry, curve) for entry, curve, _ in drawn if not entry.holds_blood], top)
    ax.set(xlabel=axis.title, ylim=(0, top if top < 2 * without_blood else 1.2 * without_blood))
    # Short first frames are stretched, so that the bolus can be seen.
    if axis.values[0] >= 0 and 4 * (axis.values[1] - axis.values[0]) < axis.values[-1] - axis.values[-2]:
        ax.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, axis.values[-1]))
        ax.set_xticks([0, ticks[1] / 10, ticks[1] / 2, *ticks[1:]])
        ax.set(xlabel=f"{axis.title}, on a square-root scale", xlim=(0, axis.values[-1]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_major_formatter(EngFormatter(sep="") if ax.get_ylim()[1] > 1000 else StrMethodFormatter("{x:g}"))
    ax.grid(axis="y")
    return lines


def _bars(ax: Axes, result: Findings, scene: Scene, entries: list[RegionRow]) -> None:
    drawn = _measured(result, entries)
    top = _top([(entry, mean) for entry, _, mean in drawn])
    lengths = [min(np.nan_to_num(mean), top) for _, _, mean in drawn]
    bars = ax.barh(range(len(drawn)), lengths, 0.62, color=[scene.colours[entry.labels[0]] for entry, _, _ in drawn])
    figures = ["\u00bb " * (mean > top) + text.figure(mean) for _, _, mean in drawn]
    ax.bar_label(bars, figures, padding=5, color=_SOFT, annotation_clip=False)
    ax.set_yticks(range(len(drawn)), [_words(result, entry) for entry, _, _ in drawn], color=_INK)
    ax.set(xlim=(0, top), ylim=(max(len(drawn), 10) - 0.5, -0.5), xticks=[])


def _is_noisy(curve: Doubles) -> bool:
    """Whether a typical frame departs from the mean of its two neighbours by a tenth of the curve's level."""
    known = curve[np.isfinite(curve)]
    return len(known) > 8 and bool(np.median(abs(np.diff(known, 2))) / 2 > 0.1 * np.median(abs(known)))


def _words(result: Findings, entry: RegionRow) -> str:
    is_unreliable = result.correction is not None and entry.labels[0] in result.correction.unreliable
    return text.shortened(entry.title.replace("_", " "), 21) + " *" * is_unreliable
