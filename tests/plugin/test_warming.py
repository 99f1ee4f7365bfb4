import threading

import napari_kneeasm as ka
from napari_kneeasm.plugin import warming
from napari_kneeasm.steps import Step


def test_the_rehearsal_runs_once_off_the_gui_thread_and_gives_way_to_work(monkeypatch):
    begun, runs = threading.Event(), []

    def endless(scan):
        runs.append((threading.current_thread(), scan.shape))
        begun.set()
        while True:
            yield Step("Fitting")

    monkeypatch.setattr(ka.segment, "steps", endless)
    monkeypatch.setattr(warming, "_stopped", threading.Event())
    monkeypatch.setattr(warming, "_thread", thread := threading.Thread(target=warming._rehearse))
    warming.start_warming()
    warming.start_warming()
    try:
        assert begun.wait(60)
    finally:
        warming.stop_warming()
    assert [each for each, _ in runs] == [thread] and not thread.is_alive()
