"""Steps consumed off the GUI thread, with a progress bar, Cancel, and errors as one line."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from magicgui.widgets import PushButton
from napari.qt import create_worker
from psygnal import Signal
from qtpy.QtWidgets import QProgressBar

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.files import one_line
from napari_kneeasm.plugin.notices import hush_libraries
from napari_kneeasm.plugin.waiting import in_turn
from napari_kneeasm.plugin.warming import stop_warming
from napari_kneeasm.plugin.widgets.parts import Box, hosted
from napari_kneeasm.steps import Step, Steps

_BETWEEN_STEPS = 0.2  # Seconds. Drawing every step of a quick job takes longer than the job.


def explained(error: Exception) -> str:
    """What to tell the user. An error that is not about their input is logged in full."""
    if not isinstance(error, InputError):
        logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    return one_line(error)


def one_step[T](activity: str, function: Callable[..., T], *args: Any) -> Steps[T]:
    """A plain function as steps."""
    yield Step(activity)
    return function(*args)


class Progress(Box):
    """Runs one job at a time, and is visible while it does."""

    stepped = Signal(Step)
    failed = Signal(str)
    ended = Signal()

    def __init__(self) -> None:
        self.busy = False
        self.bar = QProgressBar()
        self.cancel = PushButton(text="Cancel")
        super().__init__(hosted(self.bar), self.cancel, layout="horizontal", visible=False)
        self._cancelled = threading.Event()
        self.cancel.clicked.connect(self._on_cancel)

    def run[T](self, steps: Steps[T], on_result: Callable[[T], object]) -> None:
        self.busy, self._on_result = True, on_result
        self._cancelled.clear()
        self._on_step(Step("Starting"))
        self.cancel.enabled = True
        self.show()
        self._worker = create_worker(_consume, steps, self._cancelled)
        self._worker.yielded.connect(self._on_step)
        self._worker.returned.connect(self._on_return)
        self._worker.start()

    def _on_step(self, step: Step) -> None:
        if not self._cancelled.is_set():
            # Without a graphics card, each frame of Qt's endless bar would redraw the whole window.
            self.bar.setRange(0, step.total or 1)
            self.bar.setTextVisible(bool(step.total))
            self.bar.setValue(step.done)
            self.stepped.emit(step)

    def _on_cancel(self) -> None:
        self._on_step(Step("Cancelling"))
        self._cancelled.set()
        self.cancel.enabled = False

    def _on_return(self, outcome: Any) -> None:
        in_turn(lambda: self._on_end(outcome))

    def _on_end(self, outcome: Any) -> None:
        self.busy = False
        self.hide()
        try:
            if self._cancelled.is_set():
                self.failed.emit("Cancelled.")
            elif isinstance(outcome[0], Exception):
                self.failed.emit(explained(outcome[0]))
            else:
                self._on_result(outcome[0])
        except Exception as error:
            self.failed.emit(explained(error))
        self.ended.emit()


def _consume[T](steps: Steps[T], cancelled: threading.Event) -> Steps[tuple[T | Exception | None]]:
    """Errors are returned, boxed: napari's worker loses a RuntimeError, raised or returned."""
    activity, due = "", 0.0
    try:
        hush_libraries()
        stop_warming()
        with closing(steps):
            while not cancelled.is_set():
                step = next(steps)
                if step.activity != activity or time.monotonic() >= due:
                    activity, due = step.activity, time.monotonic() + _BETWEEN_STEPS
                    yield step
    except StopIteration as end:
        return (end.value,)
    except Exception as error:
        return (error,)
    return (None,)
