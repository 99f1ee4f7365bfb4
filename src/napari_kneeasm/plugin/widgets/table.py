"""A table of results whose rows can be clicked."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from magicgui.widgets import Container, Widget
from qtpy.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


class ResultTable(Container[Widget]):
    """Read-only. `on_row` is called with the row that the mouse or the arrow keys choose."""

    def __init__(self, on_row: Callable[[Row], object] = lambda row: None) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.rows: list[Row] = []
        self.view = QTableWidget()
        self.view.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(22)
        self.view.setFixedHeight(200)
        self.view.itemSelectionChanged.connect(lambda: (row := self.chosen()) and on_row(row))
        self.native.layout().addWidget(self.view)

    def fill(self, table: "pd.DataFrame") -> None:
        self.view.clear()
        self.rows = table.to_dict("records")
        self.view.setRowCount(len(table))
        self.view.setColumnCount(len(table.columns))
        titles = [name.replace("_percent", "_%").replace("_", "\n") for name in table.columns]
        self.view.setHorizontalHeaderLabels(titles)
        for line, row in enumerate(self.rows):
            for place, value in enumerate(row.values()):
                self.view.setItem(line, place, QTableWidgetItem(_text(value)))
        self.view.resizeColumnsToContents()

    def select(self, line: int) -> None:
        self.view.selectRow(line)

    def chosen(self) -> Row | None:
        cells = self.view.selectedItems()
        return self.rows[cells[0].row()] if cells else None


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)
