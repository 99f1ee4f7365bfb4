"""Cartilage T2 or T1rho of one exam."""

from functools import partial
from pathlib import Path

from magicgui.widgets import Widget
from matplotlib.figure import Figure
from napari.layers import Image

from napari_kneeasm.batch.relax import exams_in, save_relaxation
from napari_kneeasm.errors import InputError
from napari_kneeasm.measurement.echoes import QUANTITIES
from napari_kneeasm.measurement.relaxation import SCALES, Relaxation, relax
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.plugin.layers import CASE, FRAME, image_layer, map_layer
from napari_kneeasm.plugin.widgets.choosers import ModelChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Tabs, Text, browse, fields, hidden, row, text_field
from napari_kneeasm.plugin.widgets.plot import Plot
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.plugin.widgets.table import ResultTable
from napari_kneeasm.report.findings import times_table
from napari_kneeasm.settings.study import RelaxationSettings
from napari_kneeasm.steps import Step, Steps

MAPS = "relaxation"  # A result of the scene.


class RelaxPanel(Panel):
    title = "Relaxation times"

    def build(self) -> list[Widget]:
        self.result: Relaxation | None = None
        self._opened = ""
        self.path = text_field("exam", "A DICOM folder, a 4D NIfTI file, or a table of one exam.")
        self.times = text_field("times (ms)", "Such as 10 20 30.", "as the files state them")
        self.model = ModelChooser(self)
        self.form = SettingsForm(self, RelaxationSettings(), common=())
        self.start = self.action("Map the times", self._start, missing=self._missing)
        self.tabs = Tabs(partial(self.attempt, self._show))
        self.plot, self.about = Plot(190), Text()
        self.table = ResultTable(lambda line: self.about.say(line["_about"]))
        self.save = self.action("Save table and maps…", self._save)
        self._outcome = hidden(self.tabs, self.table, self.about, self.save, self.plot)
        self.scene.changed.connect(self._follow_scan)
        self._follow_scan()
        browsing = row(browse("Folder…", self.path), browse("File…", self.path, "*"))
        inputs = fields(self.path, browsing, self.times, self.model)
        return [inputs, self.form, self.start, self.status, self._outcome]

    def _follow_scan(self) -> None:
        """Offer the scan that was opened last, unless the user has chosen another."""
        paths = [x.source.path for x in self.layers if isinstance(x, Image) and x.source.path]
        if paths and self.path.value in ("", self._opened):
            self.path.value = self._opened = paths[-1]

    def _missing(self) -> str:
        return "" if self.path.value else "Drop the echoes on the window, or choose them here."

    def _start(self) -> None:
        given = Path(self.path.value), self.times.value, self.model.model(), self.form.settings()
        self.run(_mapped(*given), self._present)

    def _present(self, outcome: tuple[str, Relaxation, dict[str, Figure]]) -> None:
        self._case, self.result, self._pictures = outcome
        self.tabs.offer({QUANTITIES[name]: name for name in self.result.maps})
        self._outcome.show()
        self.say("")

    def _show(self) -> None:
        assert self.result
        name = self.tabs.chosen
        echo = image_layer(self.result.echoes[name], "first echo")
        echo[1]["metadata"][CASE] = self._case
        times = map_layer(
            self.result.maps[name], QUANTITIES[name], echo[1]["metadata"][FRAME], SCALES[name]
        )
        self.scene.show(MAPS, {})  # Another quantity's echo has another contrast.
        self.scene.show(MAPS, {"echo": echo, "times": times})
        self.table.fill(times_table(self.result.regions, name))
        self.plot.present(self._pictures[name], themed=True)

    def _save(self) -> None:
        assert self.result
        names = [f"{name}-{self._case}.nii.gz" for name in self.result.maps]
        save = partial(save_relaxation, self.result, self._case)
        save_in_folder(self, save, names, [self.path.value])


def _mapped(
    path: Path, times: str, model: KneeModel, settings: RelaxationSettings
) -> Steps[tuple[str, Relaxation, dict[str, Figure]]]:
    yield Step("Listing the echoes")
    case, *others = exams_in(path, times)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} exams; kneeasm relax maps them all")
    result = yield from relax.steps(case, settings, times=times, labels=case.labels, model=model)
    return case.id, result, {name: result.picture(name) for name in result.maps}
