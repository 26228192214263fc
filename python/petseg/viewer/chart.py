"""The curves of the selected region and of those that it is compared with."""

from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QTimer

from petseg.api.result import Result
from petseg.report import charts


class Chart(FigureCanvasQTAgg):
    """Measured curves, with the corrected ones dashed. The list of regions is its legend."""

    def __init__(self) -> None:
        super().__init__(Figure((3.2, 2.2), facecolor="none"))
        self.setMinimumSize(300, 160)
        self.setStyleSheet("background: transparent")
        self.axes = self.figure.add_axes((0.2, 0.24, 0.77, 0.66), facecolor="none")
        self.axes.tick_params(colors="grey", labelsize=8)
        self.axes.spines[:].set_color("grey")
        self.axes.locator_params(nbins=5)
        self._plotted: Any = None
        # Matplotlib is slower than the picture, so the curves are drawn once a slider rests.
        self._timer = QTimer(self, singleShot=True, interval=250)
        self._timer.timeout.connect(self.draw_idle)

    def plot(self, result: Result, labels: list[int]) -> None:
        """The first of `labels` is drawn boldest."""
        fixed = result.correction.curves if result.correction else None
        lines = [(label, ".-", result.curves[label]) for label in labels]
        lines += [(label, "--", fixed[label]) for label in labels if fixed and label in fixed]
        shown = [(result.segmentation.color(label), style, values.tobytes()) for label, style, values in lines]
        if shown == self._plotted:
            return
        self._plotted, axes, time = shown, self.axes, charts.time_axis(result.curves)
        for line in list(axes.lines):
            line.remove()
        for label, style, values in lines:
            width = 1.8 if label == labels[0] else 1
            axes.plot(time.values, values, style, color=result.segmentation.color(label), lw=width, ms=3 * width)
        axes.set_xlabel(time.title + ", dashed: corrected" * (len(lines) > len(labels)), color="grey", size=9)
        axes.set_ylabel(charts.activity_title(result.curves.units), color="grey", size=9, parse_math=False)
        axes.relim()
        axes.autoscale_view()
        self._timer.start()
