"""A table of results whose rows can be clicked."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_kneeasm.plugin.widgets.parts import Box
from napari_kneeasm.report.words import plain

Row = dict[str, Any]
_TEXT = Qt.ItemDataRole.DisplayRole
_ROOM = 360  # Pixels across the dock.


class ResultTable(Box):
    """Read-only, in plain words, and without empty columns or those whose names start with `_`.

    `on_row` is called with the row that the mouse or the arrow keys choose.
    """

    def __init__(self, on_row: Callable[[Row], object] = lambda row: None) -> None:
        super().__init__()
        self._on_row = on_row
        self.view = QTableView()
        self._cells = _Cells(self.view)
        self.view.setModel(self._cells)
        self.view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(21)
        self.view.horizontalHeader().setResizeContentsPrecision(30)
        self.view.setShowGrid(False)
        self.view.setWordWrap(False)
        self.view.setStyleSheet("QHeaderView::section { padding: 1px 3px }")
        self.view.selectionModel().selectionChanged.connect(self._on_selection)
        self.native.layout().addWidget(self.view)

    @property
    def rows(self) -> list[Row]:
        return self._cells.rows

    def fill(self, table: pd.DataFrame) -> None:
        self._cells.beginResetModel()
        self._cells.rows = table.to_dict("records")
        shown = (name for name in table.columns if not name.startswith("_"))
        self._cells.names = [x for x in shown if any(_text(x, value) for value in table[x])]
        self._cells.endResetModel()
        header = self.view.horizontalHeader()
        header.setSectionResizeMode(header.ResizeMode.Interactive)
        self.view.resizeColumnsToContents()
        narrow = len(self._cells.names) <= 4 or header.length() < _ROOM
        if narrow and self._cells.names:
            header.setSectionResizeMode(0, header.ResizeMode.Stretch)
        margin = 4 if narrow else 18  # For the bar that scrolls sideways.
        lines = min(len(table), max(8, (self.view.window().height() - 600) // 28))
        self.view.setFixedHeight(header.sizeHint().height() + 21 * lines + margin)

    def select(self, line: int) -> None:
        self.view.selectRow(line)

    def chosen(self) -> Row | None:
        lines = self.view.selectionModel().selectedRows()
        return self.rows[lines[0].row()] if lines else None

    def _on_selection(self) -> None:
        if not self.view.signalsBlocked() and (row := self.chosen()):
            self._on_row(row)


class _Cells(QAbstractTableModel):
    """Only the cells on show become text, so thousands of rows cost no more than ten."""

    def __init__(self, view: QTableView) -> None:
        super().__init__(view)
        self.rows: list[Row] = []
        self.names: list[str] = []

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def data(self, index: QModelIndex, role: int = _TEXT) -> Any:  # type: ignore[override]
        if role == Qt.ItemDataRole.TextAlignmentRole and index.column():
            return Qt.AlignmentFlag.AlignCenter
        name = self.names[index.column()]
        return _text(name, self.rows[index.row()][name]) if role == _TEXT else None

    def headerData(self, section: int, orientation: Any, role: int = _TEXT) -> str | None:
        if role != _TEXT or orientation != Qt.Orientation.Horizontal:
            return None
        return "\n".join(plain(self.names[section]).rsplit(" ", 1))


def _text(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        digits = ",.0f" if abs(value) > 99 or not value else "#.2g" if abs(value) < 0.1 else "#.3g"
        return "" if math.isnan(value) else format(value, digits)
    return plain(value) if column in ("region", "structure", "bone") else str(value)
