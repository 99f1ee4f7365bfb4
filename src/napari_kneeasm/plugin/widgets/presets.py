"""Fill forms with a preset's values."""

from magicgui.widgets import ComboBox

from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.parts import combo
from napari_kneeasm.settings.presets import PRESETS
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings


def preset_settings(name: str) -> list:
    """A preset's training and search settings."""
    return split_changes(PRESETS[name], TrainingSettings(), SearchSettings())


def preset_chooser(*forms: SettingsForm) -> ComboBox:
    """`forms` are that of training and, if there is one, that of search."""

    def fill(name: str) -> None:
        for form, settings in zip(forms, preset_settings(name), strict=False):
            form.set_defaults(settings)

    tooltip = "classic: the thesis's method. Settings that you have changed stay."
    box = combo(lambda: [(name, name) for name in PRESETS], label="preset", tooltip=tooltip)
    box.changed.connect(fill)
    return box
