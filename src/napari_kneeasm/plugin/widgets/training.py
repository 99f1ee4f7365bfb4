"""Stage 3: a model from a cohort."""

from functools import partial

from magicgui.widgets import LineEdit, Widget

import napari_kneeasm as ka
from napari_kneeasm.plugin.widgets.choosers import CohortChooser, ModelChooser, save_model
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Fold, column, combo, fields, path_field
from napari_kneeasm.plugin.widgets.presets import preset_chooser, preset_settings
from napari_kneeasm.report.words import plain


class TrainingPanel(Panel):
    title = "Train a model"

    def build(self) -> list[Widget]:
        self.model: ka.KneeModel | None = None
        self.cohort = CohortChooser(self.scene)
        self.form = SettingsForm(self, ka.TrainingSettings(), common=["base"])
        self.preset = preset_chooser(self.form)
        self.start = self.action("Train", self._start, missing=self.cohort.missing)
        self.save = self.action(
            "Save the model…", self._save, missing=lambda: "" if self.model else "Train first."
        )
        self._inherit(self.scene.handover.correspondence)
        self.scene.handover.events.correspondence.connect(self._inherit)
        more = Fold("Add partial bones", self._partial_section())
        settings = fields(self.preset), self.form
        return [self.cohort, *settings, self.start, self.status, self.save, more]

    def _partial_section(self) -> Widget:
        self.base = ModelChooser(self)
        self.fragments = LineEdit(label="partial bones", tooltip="A folder or a table of cases.")
        self.zone = combo(lambda: [("none", ""), *self.base.model().annotations.zones])
        self.zone.label = "required zone"
        self.scene.handover.events.model.connect(lambda: self.zone.reset_choices())
        self.rule = SettingsForm(self, ka.PartialSettings())
        self.enlarge = self.action(
            "Enlarge the model",
            self._enlarge,
            missing=lambda: "" if self.fragments.value else "Choose the partial bones.",
        )
        return column(
            fields(self.base, path_field(self.fragments), self.zone), self.rule, self.enlarge
        )

    def _enlarge(self) -> None:
        given = self.base.model(), self.fragments.value, self.rule.settings()
        steps = ka.add_partial.steps(*given, require_zone=self.zone.value or None)
        self.run(steps, partial(self._present, f"{self.scene.handover.model} enlarged"))

    def _inherit(self, settings: ka.CorrespondenceSettings | None) -> None:
        if settings:
            self.form.fill(settings)

    def _start(self) -> None:
        search = preset_settings(self.preset.value)[1]
        steps = self.cohort.steps(ka.train, self.form.settings(), search=search)
        self.run(steps, partial(self._present, self.cohort.cohort_name))

    def _present(self, name: str, model: ka.KneeModel) -> None:
        self.model, self._name = model, name
        self.scene.handover.use(name, model)
        lines = [f"{plain(key)}: {text}" for key, text in model.summary().items()]
        self.say("\n".join(["This model is now in use. Save it to keep it.", "", *lines]))

    def _save(self) -> None:
        assert self.model
        save_model(self, self.model, self._name)
