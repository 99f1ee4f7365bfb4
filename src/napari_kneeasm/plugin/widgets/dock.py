"""Every widget in one dock, in the order of the work."""

from functools import partial
from itertools import pairwise

import napari
from magicgui.widgets import Widget
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QScrollArea

from napari_kneeasm.plugin.widgets.completion import CompletionPanel
from napari_kneeasm.plugin.widgets.correspondence import CorrespondencePanel
from napari_kneeasm.plugin.widgets.evaluation import EvaluationPanel
from napari_kneeasm.plugin.widgets.experiments import CrossValidationPanel, SweepPanel
from napari_kneeasm.plugin.widgets.measure import MeasurePanel, TablesPanel
from napari_kneeasm.plugin.widgets.modes import ModesPanel
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Fold, button, column
from napari_kneeasm.plugin.widgets.playback import PlaybackPanel
from napari_kneeasm.plugin.widgets.review import ReviewPanel
from napari_kneeasm.plugin.widgets.segment import SegmentPanel
from napari_kneeasm.plugin.widgets.statistics import StatisticsPanel
from napari_kneeasm.plugin.widgets.surfaces import SurfacesPanel
from napari_kneeasm.plugin.widgets.training import TrainingPanel
from napari_kneeasm.plugin.widgets.view import ViewPanel
from napari_kneeasm.plugin.widgets.zones import ZonesPanel

STAGES = (
    SurfacesPanel,
    CorrespondencePanel,
    TrainingPanel,
    SegmentPanel,
)
TOOLS = (
    ReviewPanel,
    MeasurePanel,
    TablesPanel,
    StatisticsPanel,
    EvaluationPanel,
    PlaybackPanel,
    CrossValidationPanel,
    SweepPanel,
    CompletionPanel,
    ZonesPanel,
    ModesPanel,
    ViewPanel,
)


class Dock(QScrollArea):
    """Opens at Segment, which is all that a user with one scan needs."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.panels: dict[type[Panel], Panel] = {k: k(napari_viewer) for k in (*STAGES, *TOOLS)}
        self.folds: dict[type[Panel], Fold] = {}
        self.onward: dict[type[Panel], Widget] = {}
        for kind, panel in self.panels.items():
            number = f"{STAGES.index(kind) + 1}  " if kind in STAGES else ""
            self.folds[kind] = Fold(number + kind.title, panel, bold=True)
        for kind, following in pairwise(STAGES):
            onward = button(f"Next: {following.title} ▸", partial(self.go_to, following))
            self.panels[kind].append(onward)
            onward.hide()
            self.panels[kind].succeeded.connect(onward.show)
            self.onward[kind] = onward
        self._column = column(*self.folds.values())
        self._column.native.layout().addStretch()
        self.setWidget(self._column.native)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(340)
        self.go_to(SegmentPanel)

    def go_to(self, kind: type[Panel]) -> None:
        """Unfold one widget and fold the others."""
        for each, fold in self.folds.items():
            fold.unfold(each is kind)

    def sizeHint(self) -> QSize:
        return QSize(360, 4000)  # napari gives a dock no more height than it asks for.
