"""A user's clicks and keys in a real window. test_viewer.py runs it under Xvfb with RESULTS SCAN PICTURE."""

import faulthandler
import sys
from importlib.resources import files

import napari
import numpy as np
from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QMessageBox, QOpenGLWidget

import petseg
from petseg.cli import main
from petseg.viewer.panel import Panel

faulthandler.dump_traceback_later(280, exit=True)  # a dialog that nobody answers
results, scan, picture = sys.argv[1:]
data = np.stack(list(petseg.io.load_scan(scan).frames()), axis=-1)
LEFT, CHOICE = Qt.MouseButton.LeftButton, QMessageBox.StandardButton


def use():
    viewer = napari.current_viewer()
    (panel,) = (widget for widget in QApplication.allWidgets() if isinstance(widget, Panel))
    session, layers, window = panel.session, panel.layers, panel.window()
    window.resize(1400, 860)
    QTest.qWait(200)
    viewer.reset_view()
    camera = viewer.scene.camera
    canvas = max(window.findChildren(QOpenGLWidget), key=lambda widget: widget.width())

    def on_screen(pixel):
        offset = (np.array(pixel) - camera.center[-2:]) * camera.zoom
        return canvas.rect().center() + QPoint(round(offset[1]), round(offset[0]))

    def click(label, keys=Qt.KeyboardModifier.NoModifier):
        """Well inside a region, wherever the planes show it."""
        from scipy.ndimage import distance_transform_edt

        depth = distance_transform_edt(layers.picture == label)
        QTest.mouseClick(canvas, LEFT, keys, on_screen(np.unravel_index(depth.argmax(), depth.shape)))
        QTest.qWait(20)

    def press(text):
        QTest.mouseClick(panel.buttons[text], LEFT)

    def close(answer):
        QTimer.singleShot(50, lambda: QApplication.activeModalWidget().button(answer).click())
        return window.close()

    (command,) = PluginManifest.from_file(files("petseg.viewer") / "napari.yaml").contributions.commands
    assert import_python_name(command.python_name) is Panel

    for step in (300, 400, 500):
        panel.level.setValue(step)
    panel.count.setValue(12)
    assert len(session.labels.sizes) == 12 and len(session.result.edits) == 1
    assert set(np.unique(layers.picture)) <= {0, *session.labels.sizes}

    shown = np.bincount(layers.picture.ravel())
    first = int(np.argsort(shown[1:])[-2] + 1)
    click(first)
    assert session.selected == first
    curve = data[session.result.labels == first].mean(axis=0, dtype=float)
    np.testing.assert_allclose(panel.chart.axes.lines[0].get_ydata(), curve, rtol=1e-6)

    size = session.labels.sizes[first]
    press("Finer")
    assert session.labels.sizes[first] < size
    press("Coarser")
    assert session.labels.sizes[first] == size
    QTest.keyClicks(panel.name, "<b>liver $1 $2\r")
    assert panel.title.text().startswith("<b>liver $1 $2,")

    click(
        next(n for n in np.argsort(-np.bincount(layers.picture.ravel())) if n not in (0, first)),
        Qt.KeyboardModifier.ShiftModifier,
    )
    assert len(session.labels.sizes) == 11 and session.selected == first
    press("Undo")
    assert len(session.labels.sizes) == 12
    press("Redo")
    press("Redo")
    assert len(session.labels.sizes) == 11 and "nothing to redo" in panel.status.text()

    assert panel.regions.count() == 11
    others = [line for label, line in panel.regions.lines.items() if label != first]
    for line in others[:2]:
        line.setCheckState(Qt.CheckState.Checked)
    assert len(panel.chart.axes.lines) == 3
    panel.numbers[2].setValue(40)
    assert session.point[2] == panel.slices[2].value() == 40

    mean = np.average(data, axis=3, weights=session.result.curves.timing.duration)
    middle = [(span.start + span.stop) // 2 + 4 for span in layers.planes.projection]
    QTest.mouseClick(canvas, LEFT, pos=on_screen(middle))
    QTest.qWait(20)
    assert session.point[2] != 40 and session.point[1] == mean[session.point[0], :, session.point[2]].argmax()

    label, before, centre = session.selected, session.labels.labels, camera.center
    panel.tool.setCurrentText("Paint")
    row, column = middle[0], middle[1] + layers.planes.projection[1].stop + 36
    QTest.mousePress(canvas, LEFT, pos=on_screen((row, column)))
    for step in (40, 80, 120):
        QTest.mouseMove(canvas, on_screen((row - step, column)))
        QTest.qWait(60)
    QTest.mouseRelease(canvas, LEFT, pos=on_screen((row - 120, column)))
    QTest.qWait(20)
    changed = np.argwhere(session.labels.labels != before)
    assert len(changed) > 10 and (changed[:, 1] == session.point[1]).all() and camera.center == centre
    assert (layers.picture[row - 120 : row, column] == label).all()
    press("Undo")
    assert np.array_equal(session.labels.labels, before)
    press("Redo")

    viewer.dims.set_current_step(0, 7)
    assert not panel.averaged.isChecked()
    pixel = np.argwhere(layers.movie.index == np.ravel_multi_index(session.point, data.shape[:3], order="F"))[0]
    assert layers.image.get_value((7, *pixel), world=True) == data[(*session.point, 7)]
    QTest.qWait(100)
    assert viewer.screenshot(picture, canvas_only=False, flash=False)[..., :3].std() > 10

    assert not close(CHOICE.Cancel) and not petseg.holds_manual_work(results)
    assert close(CHOICE.Save)


napari.run = use  # in place of the loop that waits for a person
sys.exit(main(["view", results, "--scan", scan]))
