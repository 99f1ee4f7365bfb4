"""Stage 3: a model from a cohort."""

from collections.abc import Callable
from functools import partial

from magicgui.widgets import Widget

from napari_kneeasm.io.cases import Case
from napari_kneeasm.plugin.widgets.choosers import CohortChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import ask_new_file
from napari_kneeasm.segmentation.model import KneeModel
from napari_kneeasm.segmentation.training import train
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.steps import Step, Steps


class TrainingPanel(Panel):
    title = "Train a model"

    def build(self) -> list[Widget]:
        self.model: KneeModel | None = None
        self.cohort = CohortChooser(self.scene)
        self.form = SettingsForm(self, TrainingSettings())
        self.start = self.action("Train", self._start, missing=self.cohort.missing)
        self.save = self.action(
            "Save the model…", self._save, missing=lambda: "" if self.model else "Train first."
        )
        self._inherit(self.scene.handover.correspondence)
        self.scene.handover.events.correspondence.connect(self._inherit)
        return [self.cohort, self.form, self.start, self.status, self.save]

    def _inherit(self, settings: CorrespondenceSettings | None) -> None:
        if settings:
            self.form.fill(settings)

    def _start(self) -> None:
        steps = _train(self.cohort.reader(), self.form.settings())
        self.run(steps, partial(self._present, self.cohort.cohort_name))

    def _present(self, name: str, model: KneeModel) -> None:
        self.model, self._name = model, name
        self.scene.handover.use(name, model)
        lines = [f"{key}: {text}" for key, text in model.summary().items()]
        self.say("\n".join([*lines, "This model is now in use. Save it to keep it."]))
        self.succeeded.emit()

    def _save(self) -> None:
        assert self.model
        if path := ask_new_file(self, "Save the model", f"{self._name}.kneeasm"):
            self.model.save(path)
            self.say(f"Saved as {path}.")


def _train(read: Callable[[], list[Case]], settings: TrainingSettings) -> Steps[KneeModel]:
    yield Step("Listing the cases")
    return (yield from train.steps(read(), settings))
