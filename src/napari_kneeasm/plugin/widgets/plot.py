"""A matplotlib figure in a panel."""

from collections.abc import Callable

from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.spines import Spine
from matplotlib.text import Text
from napari.settings import get_settings
from napari.utils.theme import get_theme
from qtpy.QtWidgets import QSizePolicy

from napari_kneeasm.plugin.widgets.parts import Box
from napari_kneeasm.steps import Steps


def plotted[T, F](steps: Steps[T], plot: Callable[[T], F]) -> Steps[tuple[T, F]]:
    """The result of `steps` with its figures, which are too slow to make on the GUI thread."""
    result = yield from steps
    return result, plot(result)


class Plot(Box):
    """As wide as the dock, and `height` pixels high."""

    def __init__(self, height: int) -> None:
        super().__init__()
        self._height = height
        self.figure: Figure | None = None

    def present(self, figure: Figure, *, themed: bool = False) -> None:
        """Show `figure` in place of the last; if `themed`, in the colours of napari's theme."""
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg

        if item := self.native.layout().takeAt(0):
            item.widget().deleteLater()
        if themed:
            theme = get_theme(get_settings().appearance.theme)
            paper, ink = theme.background.as_hex(), theme.text.as_hex()
            grounds = figure, *figure.axes, *(x.get_frame() for x in figure.findobj(Legend))
            for ground in grounds:
                ground.set(facecolor=paper)
            for line in *figure.findobj(Text), *figure.findobj(Spine):
                line.set(color=ink)
        figure.set_dpi(72)
        self.figure, canvas = figure, FigureCanvasQTAgg(figure)
        canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        canvas.setFixedHeight(self._height)
        self.native.layout().addWidget(canvas)
