"""The list of all regions, in the report's order."""

from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor

from petseg.model.segmentation import Segmentation
from petseg.report.listing import RegionRows
from petseg.report.text import figure
from petseg.viewer.session import Session

LABEL = Qt.ItemDataRole.UserRole


class RegionList(qt.QListWidget):
    """Each line has a box to tick, the region's colour, its name and its volume."""

    def __init__(self) -> None:
        super().__init__(uniformItemSizes=True, toolTip="Click a name to go there; tick it to keep its curve")
        self._listed: Segmentation | None = None
        self.lines: dict[int, qt.QListWidgetItem] = {}

    def follow(self, session: Session) -> None:
        self.blockSignals(True)
        if session.labels is not self._listed:
            self._fill(session)
        for label, line in self.lines.items():
            line.setCheckState(Qt.CheckState.Checked if label in session.compared else Qt.CheckState.Unchecked)
        self.setCurrentItem(self.lines.get(session.selected))
        self.blockSignals(False)

    def _fill(self, session: Session) -> None:
        labels = self._listed = session.labels
        first = [entry.labels[0] for entry in RegionRows(session.result).regions]
        self.clear()
        self.lines = {}
        for label in dict.fromkeys([*first, *labels.sizes]):
            volume_ml = labels.sizes[label] * labels.grid.voxel_mm3 / 1000
            line = self.lines[label] = qt.QListWidgetItem(f"{labels.name(label)}   {figure(volume_ml)} mL", self)
            line.setData(LABEL, label)
            line.setData(Qt.ItemDataRole.DecorationRole, QColor(labels.color(label)))
