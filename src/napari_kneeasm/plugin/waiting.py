"""Wait for slow work while the window goes on drawing."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from qtpy.QtCore import QEventLoop, QMetaObject, Qt
from qtpy.QtWidgets import QApplication

P = ParamSpec("P")
T = TypeVar("T")


def off_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` on another thread. Clicks and keys are held back until it returns.

    This is for a caller that must have the answer, such as a reader. Other work belongs in
    `Panel.run`, where it can be cancelled.
    """
    if not QApplication.instance() or threading.current_thread() is not threading.main_thread():
        return function(*args, **kwargs)
    loop = QEventLoop()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(function, *args, **kwargs)
        outcome.add_done_callback(
            lambda _: QMetaObject.invokeMethod(loop, "quit", Qt.ConnectionType.QueuedConnection)
        )
        QApplication.setOverrideCursor(Qt.CursorShape.BusyCursor)
        loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        QApplication.restoreOverrideCursor()
    return outcome.result()
