import threading

import pytest
from qtpy.QtCore import QTimer

from napari_kneeasm.errors import InputError
from napari_kneeasm.plugin.waiting import in_turn, off_thread


def test_the_event_loop_runs_while_the_caller_waits(qtbot):
    ticked = threading.Event()
    QTimer.singleShot(0, ticked.set)
    assert off_thread(ticked.wait, 60)


def test_what_comes_in_turn_waits_for_the_work(qtbot):
    asked, order = threading.Event(), []

    def ask():
        in_turn(lambda: order.append("later"))
        asked.set()

    QTimer.singleShot(0, ask)
    off_thread(asked.wait, 60)
    order.append("work")
    qtbot.waitUntil(lambda: order == ["work", "later"])


def test_an_error_reaches_the_caller(qtbot):
    def refuse():
        raise InputError("no tibia")

    with pytest.raises(InputError, match="no tibia"):
        off_thread(refuse)
