"""The report's pictures as Matplotlib figures, to restyle or to save for a paper."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from petseg._core import PetsegError
from petseg.model.editing import picking
from petseg.model.edits import Region
from petseg.report import charts, drawing
from petseg.report.findings import Findings
from petseg.report.listing import RegionRows
from petseg.report.orientation import PLANES
from petseg.report.scene import Panel, Scene

_LEGEND = 20


def plot_projections(result: Findings) -> Figure:
    """The mean image's maximum along each ray, and the organs, from the front and the side. Axes are in mm."""
    return _figure(Scene(result).projections())


def plot_slices(result: Findings, plane: str = "coronal", count: int = 4) -> Figure:
    """Up to `count` coronal, sagittal or transaxial slices of the mean image, with outlines. Axes are in mm."""
    planes = {known.name.lower(): known for known in PLANES}
    if plane not in planes or count < 1:
        raise PetsegError(f"Cannot draw {count} {plane!r} slices. Ask for 1 or more of {', '.join(planes)}.")
    return _figure(Scene(result).slices(planes[plane], count))


def plot_curves(result: Findings, regions: Iterable[Region] | Region | None = None, ax: Any = None) -> Axes:
    """Time-activity curves in their regions' colours. Beside corrected curves, the measured ones are dashed.

    Args:
        result: From `petseg.segment` or `petseg.load`.
        regions: Numbers, names or points. Default: the regions of the organs or, where none is named, all.
        ax: The Matplotlib axes to draw on. Default: those of a new figure.

    Example:
        >>> petseg.report.plot_curves(result, [1, 2]).figure.savefig("curves.pdf")
    """
    curves, fixed = result.curves, result.correction and result.correction.curves
    organs = [entry.labels[0] for entry in RegionRows(result).regions if entry.kind == "organ"]
    labels = (organs or curves.labels) if regions is None else picking.given(result.segmentation, regions)
    ax = ax or pyplot.subplots(layout="constrained")[1]
    axis, lines = charts.time_axis(curves), []
    for label in labels:
        style = {"color": result.segmentation.color(label), "marker": "o" if len(axis.values) == 1 else None}
        name, values = result.segmentation.name(label), curves[label]
        if fixed and label in fixed.labels:
            ax.plot(axis.values, values, linestyle="--", linewidth=1, **style)
            values = fixed[label]
        lines += ax.plot(axis.values, values, linestyle="--" if fixed and label not in fixed.labels else "-", **style)
        lines[-1].set_label(name)
    ax.set_xlabel(axis.title)
    ax.set_ylabel(charts.activity_title(curves.units), parse_math=False)
    if 0 < len(lines) <= _LEGEND:
        legend = ax.legend(handles=lines, frameon=False, title="dashed: uncorrected" if fixed else None)
        for entry in legend.get_texts():
            entry.set_parse_math(False)
    return ax


def _figure(panels: list[Panel]) -> Figure:
    widths, heights = np.transpose([panel.size_mm for panel in panels])
    inches = min(11 / widths.sum(), 6 / heights.max())
    size = (widths.sum() * inches + 0.2, heights.max() * inches + 0.5)
    figure, axes = pyplot.subplots(
        1, len(panels), figsize=size, width_ratios=widths, squeeze=False, layout="constrained", facecolor="black"
    )
    for ax, panel in zip(axes[0], panels, strict=True):
        drawing.show(ax, panel)
    return figure
