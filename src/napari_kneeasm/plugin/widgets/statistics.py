"""Shape statistics: a score plot whose points open their cases, and tests shown on the mean."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import Widget
from matplotlib.figure import Figure

from napari_kneeasm.batch.statistics import SCORES, save_statistics
from napari_kneeasm.correspondence.cohort import case_bones
from napari_kneeasm.io.cases import Case
from napari_kneeasm.measurement.scales import Scale
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame
from napari_kneeasm.plugin.layers import LayerData, image_layer, labels_layer, surface_parts
from napari_kneeasm.plugin.widgets.choosers import CohortChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Choices, combo, fields, hidden, row
from napari_kneeasm.plugin.widgets.plot import Plot
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.plugin.widgets.table import ResultTable
from napari_kneeasm.plugin.widgets.worker import one_step
from napari_kneeasm.runner.causes import by_reason
from napari_kneeasm.settings.study import StatisticsSettings
from napari_kneeasm.statistics.plots import draw_scores
from napari_kneeasm.statistics.study import Effect, ShapeStudy, shape_statistics

_AREA = "significant_area_percent"
_CLICK = 12  # Pixels within which a click takes a point.


class StatisticsPanel(Panel):
    title = "Shape statistics"

    def build(self) -> list[Widget]:
        self.study: ShapeStudy | None = None
        self.effects: dict[str, Effect] = {}
        self._numbers: list[str] = []
        self.cohort = CohortChooser(self.scene)
        self.form = SettingsForm(self, StatisticsSettings(), common=())
        self.start = self.action("Analyse the shapes", self._start, missing=self.cohort.missing)
        self.plot = Plot(220)
        self.across, self.up = (combo(self._axes) for _ in range(2))
        self.variable = combo(self._covariates, label="covariate")
        self.adjust = combo(self._covariates, label="allowing for")
        for box in (self.across, self.up, self.variable):
            box.changed.connect(self._draw)
        self.test = self.action(
            "Test at every vertex",
            self._test,
            missing=lambda: "" if self.variable.value else "Choose a column of the case table.",
        )
        self.table = ResultTable(
            lambda line: self.attempt(partial(self._show_effect, line["test"]))
        )
        self.save = self.action("Save tables and pictures…", self._save)
        choices = fields(row(self.across, self.up, label="axes"), self.variable, self.adjust)
        self._outcome = hidden(self.plot, choices, self.test, self.table, self.save)
        return [self.cohort, self.form, self.start, self.status, self._outcome]

    def _axes(self) -> Choices:
        return [(name.replace("_", " "), name) for name in self._numbers]

    def _covariates(self) -> Choices:
        names = self.study.covariates if self.study else ()
        return [("nothing", ""), *((str(each), each) for each in names)]

    def _start(self) -> None:
        steps = self.cohort.reviewed_steps(shape_statistics, settings=self.form.settings())
        self.run(steps, self._present)

    def _present(self, study: ShapeStudy) -> None:
        self.study, self.scores, self.effects = study, study.scores(), {}
        numbers = self.scores.select_dtypes("number")
        self._numbers = sorted(numbers, key=lambda name: not name.startswith("mode_"))
        for box in (self.across, self.up, self.variable, self.adjust):
            with box.changed.blocked():
                box.reset_choices()
        self.across.value, self.up.value = self._numbers[:2]
        self._draw()
        self._outcome.show()
        self.table.hide()
        outliers = ", ".join(self.scores.loc[self.scores["outlier"], "case"])
        text = f"{len(study.cases)} shapes. Click a point to see its case."
        doubts = outliers and f"Outliers: {outliers}.", *by_reason(study.left_out)
        self.report(text, study.failures, *doubts)

    def _draw(self) -> None:
        if self.study:
            figure, colour = Figure(layout="constrained"), self.variable.value
            scores = self.scores.assign(**{colour: self.study.covariates[colour]} if colour else {})
            draw_scores(figure.subplots(), scores, self.across.value, self.up.value, colour)
            self.plot.present(figure, themed=True)
            figure.canvas.mpl_connect("button_press_event", self._on_click)

    def _on_click(self, event: Any) -> None:
        if event.inaxes is None or self.progress.busy or not self.study:
            return
        places = self.scores[[self.across.value, self.up.value]].to_numpy(float)
        gaps = np.linalg.norm(event.inaxes.transData.transform(places) - (event.x, event.y), axis=1)
        if np.nanmin(gaps) < _CLICK * event.canvas.device_pixel_ratio:
            case = self.study.cases[np.nanargmin(gaps)]
            steps = one_step(f"Reading {case.id}", _case_layers, case)
            self.run(steps, lambda read: self._look(*read, f"Showing case {case.id}."))

    def _look(self, frame: Frame, parts: dict[str, LayerData], caption: str) -> None:
        self.scene.end_preview()  # Or a scan would keep the last one's contrast.
        layers = self.scene.preview(self, parts)
        self.scene.look(frame, "coronal" if frame is NO_SCAN else None)
        self.scene.fill_canvas(layers)
        self.say(caption)

    def _test(self) -> None:
        assert self.study
        adjust = [self.adjust.value] if self.adjust.value else []
        self.run(
            one_step("Shuffling", self.study.test, self.variable.value, adjust), self._tabulate
        )

    def _tabulate(self, effects: list[Effect]) -> None:
        self.effects |= {each.name: each for each in effects}
        rows = pd.DataFrame([each.summary for each in self.effects.values()])
        shown = {"p": rows["p"].map("{:.2g}".format), "peak_mm": rows["largest_effect_mm"]}
        self.table.fill(rows[["test"]].assign(**shown, area_percent=rows[_AREA]))
        self.table.show()
        self.table.select(list(self.effects).index(effects[0].name))

    def _show_effect(self, name: str) -> None:
        surfaces = self.effects[name].surfaces
        summary = self.effects[name].summary
        limit = abs(summary["largest_effect_mm"])
        scale = Scale("outward effect where p ≤ 0.05 (mm)", (-limit, limit), "coolwarm")
        shown = {
            bone: each.with_values(shown=each.values["effect_mm"] * (each.values["p"] <= 0.05))
            for bone, each in surfaces.items()
        }
        allowing = summary["allowing_for"] and f", allowing for {summary['allowing_for']}"
        caption = f"{name}{allowing}. " + "No vertex has p ≤ 0.05." * int(summary["p"] > 0.05)
        self._look(NO_SCAN, surface_parts(shown, "effect on", by="shown", scale=scale), caption)

    def _save(self) -> None:
        assert self.study
        save = partial(save_statistics, self.study, list(self.effects.values()))
        save_in_folder(self, save, [SCORES], [])


def _case_layers(case: Case) -> tuple[Frame, dict[str, LayerData]]:
    if case.labels is None:
        return NO_SCAN, surface_parts(case_bones(case), "case's")
    image, labels = (None, case.read_labels()) if case.image is None else case.read_pair()
    frame, parts = Frame.upright(labels), {}
    if image is not None:
        parts["scan"] = image_layer(image, f"scan {case.id}")
    parts["labels"] = labels_layer(labels, f"case {case.id}", frame)
    return frame, parts | surface_parts(case_bones(case), "case's", frame)
