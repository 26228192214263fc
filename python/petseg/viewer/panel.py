"""The dock widget: the level, the slices, the curves, the regions, and a button for each edit."""

import warnings
from collections.abc import Callable, Iterator
from math import exp, log
from typing import Any

import napari
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, Qt

from petseg._core import PetsegError
from petseg.report.orientation import PLANES
from petseg.viewer import brush
from petseg.viewer.chart import Chart
from petseg.viewer.layers import Layers
from petseg.viewer.region_list import LABEL, RegionList
from petseg.viewer.session import Session

_SLIDER_STEPS = 1000
_CLICK_PIXELS = 4


class Panel(qt.QWidget):
    """Made by napari from the Plugins menu, or by `petseg view`, which then calls `start`."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.session: Session
        self.layers: Layers
        self.buttons: dict[str, qt.QPushButton] = {}
        self.title, self.status = (qt.QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText) for _ in range(2))
        self.level = qt.QSlider(Qt.Orientation.Horizontal, maximum=_SLIDER_STEPS)
        self.count = qt.QSpinBox(keyboardTracking=False, minimumWidth=90)
        self.slices = [qt.QSlider(Qt.Orientation.Horizontal) for _ in PLANES]
        self.numbers = [qt.QSpinBox(keyboardTracking=False, minimumWidth=90) for _ in PLANES]
        self.averaged = qt.QCheckBox("Mean of all frames", checked=True)
        self.name = qt.QLineEdit(placeholderText="Type a name, then Enter")
        self.regions, self.chart = RegionList(), Chart()
        self.tool = qt.QComboBox(toolTip="What the mouse does in the three planes")
        self.tool.addItems(["Select", "Paint", "Erase"])
        self.radius = qt.QDoubleSpinBox(suffix=" mm", decimals=1, minimum=0.1, toolTip="The radius of the brush")
        self.ball = qt.QCheckBox("3D", toolTip="Paint in the slices before and behind too")
        self._body = qt.QWidget(enabled=False)
        self.setMaximumWidth(400)
        self._lay_out()
        self._connect()

    def _lay_out(self) -> None:
        def row(*items: qt.QWidget) -> qt.QHBoxLayout:
            line = qt.QHBoxLayout()
            for item in items:
                line.addWidget(item)
            return line

        def edit(text: str, method: str, tip: str) -> qt.QPushButton:
            return self._button(text, tip, lambda: self._edit(method))

        form = qt.QFormLayout(self._body)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Regions", row(self.level, self.count))
        for plane, slider, number in zip(PLANES, self.slices, self.numbers, strict=True):
            form.addRow(plane.name, row(slider, number))
        for widget in (self.averaged, self.title, self.chart, self.regions):
            form.addRow(widget)
        form.addRow("Name", self.name)
        coarser = edit("Coarser", "coarser", "Take in what the hierarchy joins this region with next")
        finer = edit("Finer", "finer", "Keep only the part at the crosshair")
        form.addRow(row(coarser, finer, edit("Split", "split", "Into its separate pieces, or in two")))
        grow, shrink = edit("Grow", "grow", "By one voxel"), edit("Shrink", "shrink", "By one voxel")
        form.addRow(row(grow, shrink, edit("Drop", "drop", "Make it background")))
        form.addRow(row(self.tool, self.radius, self.ball))
        form.addRow(self._button("Add lesion", "Outline one at the crosshair", lambda: self.session.add_lesion()))
        undo = self._button("Undo", "The last edit", lambda: self.session.undo())
        redo = self._button("Redo", "The last edit that was undone", lambda: self.session.redo())
        form.addRow(row(undo, redo, self._button("Save", "Labels, curves, tables and report", self._save)))
        layout = qt.QVBoxLayout(self)
        for widget in (
            self._button("Open results…", "The _dseg.nii.gz of a result", self._ask),
            self._body,
            self.status,
        ):
            layout.addWidget(widget)

    def _button(self, text: str, tip: str, action: Callable[[], object]) -> qt.QPushButton:
        button = self.buttons[text] = qt.QPushButton(text, toolTip=tip)
        button.clicked.connect(lambda: self.run(action))
        return button

    def _connect(self) -> None:
        self.level.valueChanged.connect(lambda step: self.run(lambda: self.session.set_level(self._segments(step))))
        self.count.valueChanged.connect(lambda count: self.run(lambda: self.session.set_level(count)))
        self.name.returnPressed.connect(lambda: self.run(lambda: self._edit("rename", self.name.text())))
        self.regions.currentItemChanged.connect(lambda line: self.run(lambda: self.session.go_to(line.data(LABEL))))
        self.regions.itemChanged.connect(lambda line: self.run(lambda: self._compare(line.data(LABEL))))
        for plane, widget in (*enumerate(self.slices), *enumerate(self.numbers)):
            widget.valueChanged.connect(lambda index, plane=plane: self.run(lambda: self._slide(plane, index)))
        self.tool.currentTextChanged.connect(self._take_tool)
        self.averaged.toggled.connect(self._average)
        self._viewer.dims.events.current_step.connect(self._frame_chosen)
        self._viewer.mouse_drag_callbacks.append(self._clicked)

    def start(self, session: Session) -> None:
        """Show a result in place of any other."""
        layers = Layers(self._viewer, session)
        for layer in self.layers.all if self._body.isEnabled() else ():
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        self.session, self.layers = session, layers
        self._body.setEnabled(True)
        self.averaged.setChecked(True)
        for widget in (self.level, self.count, self.buttons["Coarser"], self.buttons["Finer"]):
            widget.setEnabled(session.labels.hierarchy is not None)
        self.buttons["Add lesion"].setVisible(session.result.lesions is not None)
        self.radius.setValue(2 * session.labels.grid.voxel_mm.min())
        self.tool.setCurrentText("Select")
        for number, axis in zip(self.numbers, layers.planes.axes, strict=True):
            number.setPrefix(f"{'xyz'[axis]} ")
        self._refresh()
        self.status.setText(f"Click a region. Shift-click another to merge it in. {layers.planes.basis}")

    def run(self, action: Callable[[], object]) -> None:
        """Act, show the outcome, and put any error or warning in the status line."""
        self.status.clear()
        try:
            with warnings.catch_warnings(record=True) as heard:
                warnings.simplefilter("always", UserWarning)
                action()
            messages = [self.status.text(), *(str(w.message) for w in heard if w.category is UserWarning)]
        except (PetsegError, OSError) as error:
            messages = [str(error)]
        self.status.setText(" ".join(messages).strip())
        if self._body.isEnabled():
            self._refresh()

    def _edit(self, method: str, *arguments: Any) -> None:
        self.session.change(lambda labels: getattr(labels, method)(self.session.here, *arguments))

    def _save(self) -> None:
        self.session.save()
        self.status.setText(f"Saved as {self.session.result.prefix}_*.")

    def _ask(self) -> None:
        if not self._may_leave():
            return
        if labels := qt.QFileDialog.getOpenFileName(self, "The labels of a result", filter="*_dseg.nii.gz")[0]:
            scan = qt.QFileDialog.getOpenFileName(self, "Its scan, or one of its DICOM files; cancel to do without")[0]
            self.start(Session(labels, scan or None))

    def _clicked(self, _: Any, event: Any) -> Iterator[None]:
        """napari resumes this at each move until the button is let go. A drag pans, and selects nothing."""
        if self._body.isEnabled() and event.button == 1 and self.tool.currentText() != "Select":
            yield from self._stroke(event)
            return
        pressed, position, keys = event.pos, event.position, event.modifiers
        yield
        while event.type == "mouse_move":
            yield
        if not self._body.isEnabled() or event.button != 1 or abs(event.pos - pressed).max() > _CLICK_PIXELS:
            return
        if (voxel := self.layers.voxel_at(position, self.session.labels.grid.shape)) is not None:
            self.run(lambda: self._pick(voxel, keys))

    def _pick(self, voxel: tuple[int, ...], keys: Any) -> None:
        if "Control" in keys or "Meta" in keys:
            self.session.compared |= {self.session.selected} - {0}
        first, self.session.point = self.session.here, voxel
        if "Shift" in keys:
            self.session.change(lambda labels: labels.merge(first, self.session.here))

    def _compare(self, label: int) -> None:
        self.session.compared ^= {label}

    def _take_tool(self, tool: str) -> None:
        """A drag either pans or paints."""
        self.layers.image.mouse_pan = tool == "Select"
        self._viewer.layers.selection.active = self.layers.image

    def _stroke(self, event: Any) -> Iterator[None]:
        """A stroke keeps to the plane in which it began, and is one edit."""
        session, layers, radius_mm = self.session, self.layers, self.radius.value()
        axis, erasing, path = layers.axis_at(event.position), self.tool.currentText() == "Erase", []
        while axis is not None and event.type != "mouse_release":
            if layers.axis_at(event.position) == axis and (
                voxel := layers.voxel_at(event.position, session.labels.shape)
            ):
                path.append(voxel)
                layers.dab(event.position, radius_mm, 0 if erasing else session.selected or 1)
            yield
        if path:
            mask = brush.stroke(session.labels.grid, path, radius_mm, None if self.ball.isChecked() else axis)
            self.run(lambda: session.erase(mask) if erasing else session.paint(mask))

    def _slide(self, plane: int, index: int) -> None:
        axis = self.layers.planes.axes[plane]
        self.session.point = (*self.session.point[:axis], index, *self.session.point[axis + 1 :])

    def _average(self, averaged: bool) -> None:
        self.layers.movie.averaged = averaged
        self.layers.image.refresh()

    def _frame_chosen(self) -> None:
        if self._body.isEnabled():
            self.averaged.setChecked(False)

    def _segments(self, step: int) -> int:
        """The slider is logarithmic: organs are among the first hundred of thousands of levels."""
        least, most = self.count.minimum(), self.count.maximum()
        return round(least * exp(log(most / least) * step / _SLIDER_STEPS))

    def _refresh(self) -> None:
        session, labels = self.session, self.session.labels
        self.layers.show(session)
        if tree := labels.hierarchy:
            count = min(max(session.level, tree.least), tree.most)
            _set(self.count, tree.least, tree.most, count)
            if self._segments(self.level.value()) != count:
                share = log(count / tree.least) / log(tree.most / tree.least)
                _set(self.level, 0, _SLIDER_STEPS, round(share * _SLIDER_STEPS))
        for widget, axis in zip(self.slices + self.numbers, self.layers.planes.axes * 2, strict=True):
            _set(widget, 0, labels.grid.shape[axis] - 1, session.point[axis])

        label = session.selected
        size = labels.sizes.get(label, 0) * labels.grid.voxel_mm3
        self.title.setText(
            f"{labels.name(label)}, {size:,.0f} mm³\n{session.here}" if label else f"No region\n{session.here}"
        )
        self.name.setText(labels.names.get(label, ""))
        self.regions.follow(session)
        self.buttons["Save"].setText("Save *" if session.unsaved else "Save")
        self.chart.plot(session.result, [n for n in dict.fromkeys([label, *sorted(session.compared)]) if n])

    def showEvent(self, _: QEvent) -> None:
        self.window().installEventFilter(self)

    def eventFilter(self, _: Any, event: QEvent) -> bool:
        """Closing the window loses no edit unasked."""
        if event.type() == QEvent.Type.Close and not self._may_leave():
            event.ignore()
            return True
        return False

    def _may_leave(self) -> bool:
        if not (self._body.isEnabled() and self.session.unsaved):
            return True
        choice = qt.QMessageBox.StandardButton
        answer = qt.QMessageBox.question(
            self, "petseg", "Save your edits?", choice.Save | choice.Discard | choice.Cancel
        )
        if answer == choice.Save:
            self.run(self._save)
        return answer == choice.Discard or not self.session.unsaved


def _set(widget: Any, least: int, most: int, value: int) -> None:
    """Show a value as if the user had not chosen it."""
    widget.blockSignals(True)
    widget.setRange(least, most)
    widget.setValue(value)
    widget.blockSignals(False)
