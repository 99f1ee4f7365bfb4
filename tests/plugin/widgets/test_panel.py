"""What every widget inherits: its form, its worker and its buttons."""

import threading
from dataclasses import dataclass
from typing import Literal

import pytest

from napari_kneeasm.errors import InputError
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.settings.base import Point, Settings, option
from napari_kneeasm.steps import Step


@dataclass(frozen=True, kw_only=True)
class Example(Settings):
    kind: Literal["a", "b"] = option("a", "A choice.")
    count: int = option(3, "A count.", limits=(1, 2**31 - 1))
    width: float = option(0.05, "A length.", limits=(0, 5), unit="mm", advanced=True)
    clean: bool = option(True, "A switch.")
    centre: Point | None = option(None, "A point.")


class ExamplePanel(Panel):
    title = "Example"

    def build(self):
        self.results = []
        self.form = SettingsForm(self, Example())
        self.start = self.action(
            "Start", lambda: self.run(self.job(), self.results.append), missing=self.form.missing
        )
        return [self.form, self.start, self.status]


@pytest.fixture
def panel(viewer):
    panel = ExamplePanel(viewer)
    viewer.window.add_dock_widget(panel)
    return panel


def test_the_form_holds_saves_and_loads_every_kind_of_setting(panel, choose, tmp_path):
    form = panel.form
    assert form.settings() == Example()
    assert form.more.native.isAncestorOf(form.fields["width"].native) and not form.more.unfolded
    other = Example(kind="b", count=2**31 - 1, width=0.123456, clean=False, centre=(1, -2, 3.5))
    form.fill(other)
    choose(tmp_path / "settings.toml")
    form.save.native.click()
    form.reset.native.click()
    assert form.settings() == Example()
    form.load.native.click()
    assert form.settings() == other

    (tmp_path / "settings.toml").write_text("cuont = 4")
    form.load.native.click()
    assert "settings.toml" in panel.message.value and "count" in panel.message.value

    form.fill(Example(count=9))
    form.set_defaults(Example(kind="b", count=5))
    assert form.settings() == Example(kind="b", count=9)


def test_work_runs_off_the_gui_thread_and_can_be_cancelled(panel, qtbot, press):
    closed_on = []

    def endless():
        try:
            while True:
                yield Step("Counting", 2, 5)
                threading.Event().wait(0.01)
        finally:
            closed_on.append(threading.current_thread())

    panel.job = endless
    panel.start.native.click()
    qtbot.waitUntil(lambda: panel.message.value == "Counting…")
    assert (panel.progress.bar.value(), panel.progress.bar.maximum()) == (2, 5)
    assert not panel.start.enabled
    assert press(panel, panel.progress.cancel) == "Cancelled."
    assert closed_on[0] is not threading.main_thread()
    assert panel.start.enabled and not panel.results


def test_errors_are_one_line_of_plain_text(panel, press):
    def failing(error):
        yield Step("Working")
        raise error

    panel.job = lambda: failing(InputError("case <b>: no tibia"))
    assert press(panel, panel.start) == "case <b>: no tibia"
    assert panel.message.native.textFormat().name == "PlainText"
    panel.job = lambda: failing(RuntimeError("two\nlines"))
    assert press(panel, panel.start) == "RuntimeError: two lines"
    assert panel.start.enabled


def test_a_widget_by_itself_fits_a_small_screen_and_still_holds_its_controls(widget):
    panel = widget("Sweep settings")
    assert panel.native.minimumSizeHint().height() < 200
    assert panel.native.isAncestorOf(panel.start.native)
