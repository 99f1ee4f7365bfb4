"""Slow work on the GUI thread's behalf, while the window goes on drawing.

Meanwhile clicks and keys are held back, and so is whatever is called through `in_turn`.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from qtpy.QtCore import QEventLoop, QMetaObject, Qt, QTimer
from qtpy.QtWidgets import QApplication

P = ParamSpec("P")
T = TypeVar("T")

_waits: list[QEventLoop] = []


def off_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` on another thread, for a caller that must have the answer, like a reader.

    Other work belongs in `Panel.run`, where it can be cancelled.
    """
    if not QApplication.instance() or threading.current_thread() is not threading.main_thread():
        return function(*args, **kwargs)
    loop = QEventLoop()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(function, *args, **kwargs)
        outcome.add_done_callback(
            lambda _: QMetaObject.invokeMethod(loop, "quit", Qt.ConnectionType.QueuedConnection)
        )
        _waits.append(loop)
        QApplication.setOverrideCursor(Qt.CursorShape.BusyCursor)
        try:
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        finally:
            QApplication.restoreOverrideCursor()
            _waits.pop()
    return outcome.result()


def let_draw() -> None:
    """A pause between slow steps that only the GUI thread may take, such as adding layers."""
    off_thread(lambda: None)


def in_turn(function: Callable[[], object]) -> None:
    """Call `function` now, or once the work that is being waited for is done."""
    if _waits:
        QTimer.singleShot(10, lambda: in_turn(function))
    else:
        function()
