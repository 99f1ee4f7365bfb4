"""How long each action of the widgets takes, and the longest that it stalls napari's window.

A stall is the gap between two ticks of a 5 ms timer on the GUI thread. It includes drawing, which
under xvfb-run is done in software. Actions run once each, in order, in a new process, so that
first imports count. The exam is a real one of eight echoes, whatever the size.
"""

import argparse
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication, QFileDialog
from real_scans import heading, row

PLUGIN = "napari-kneeasm"


class Watch:
    def __init__(self):
        self.timer = QTimer(interval=5)
        self.timer.timeout.connect(self._tick)
        self.busy, self.worst = bool, 0.0

    def __call__(self, name, action):
        """Do `action`, wait until its panel is idle and all is drawn, and print a row."""
        self._ticks, self._quiet, self._loop = [], 0, QEventLoop()
        self._tick()
        self.timer.start()
        result = action()
        self._quiet = 0
        self._loop.exec()
        self.timer.stop()
        times = np.array(self._ticks)
        stall, processor = np.diff(times, axis=0).max(axis=0)
        row(name, f"{times[-4, 0] - times[0, 0]:.2f}", f"{stall:.2f}", f"{processor:.2f}")
        self.worst = max(self.worst, stall)
        return result

    def _tick(self):
        self._ticks.append((time.perf_counter(), time.process_time()))
        self._quiet = 0 if self.busy() else self._quiet + 1
        if self._quiet > 3:
            self._loop.quit()


def actions(options):
    viewer, watch = napari.Viewer(), Watch()
    QApplication.processEvents()
    heading(f"in napari, {options.size} inputs", "seconds", "longest stall", "its processor time")
    dock = watch(
        "open the dock", lambda: viewer.window.add_plugin_dock_widget(PLUGIN, "All stages")[1]
    )
    from napari_kneeasm.plugin import waiting, warming

    watch.busy = warming._thread.is_alive
    watch("warm up, while a file is chosen", bool)
    import sized_inputs

    given = options.data, options.work, options.size
    scan_path, labels_path = sized_inputs.knee(*given)
    mesh_path, (scans, results) = sized_inputs.femur(*given), sized_inputs.results(*given)
    few = sized_inputs.shapes(options.data, options.work, "small")
    QFileDialog.getExistingDirectory = lambda *_: tempfile.mkdtemp(dir=options.work)

    def unfold(title):
        panel = watch(f"open {title}", lambda: dock.open(title))
        watch.busy = lambda: panel.progress.busy or waiting._waits  # Or it is adding layers.
        return panel

    def press(name, button):
        assert button.enabled, button.tooltip
        watch(name, button.native.click)
        message = next(x for x in dock.panels.values() if x.visible).message
        if "color" in message.native.styleSheet() and message.value:
            row(f"  it warns: {message.value.splitlines()[-1]}", "", "", "")

    def opened(name, path):
        return watch(f"open {name}", lambda: viewer.open(path, plugin=PLUGIN))[0]

    def keep(*layers):
        viewer.layers.selection = set(viewer.layers) - set(layers)
        viewer.layers.remove_selected()

    watch("napari alone: its first image", lambda: viewer.add_image(np.eye(400)))
    keep()
    scan = opened("a scan", scan_path)
    panel = unfold("Segment")
    press("segment", panel.start)
    press("segment again", panel.start)
    watch("next slice", lambda: viewer.dims.set_current_step(0, viewer.dims.current_step[0] + 1))
    knee = panel.knee
    watch("click a region", lambda: knee.table.select(1))
    watch("show it in 3D", panel.scene.inset.click)
    watch("list the joint's measures", lambda: knee.tabs.bar.setCurrentIndex(2))
    watch("click one", lambda: knee.table.select(2))
    watch("colour by confidence", lambda: setattr(knee.colouring.box, "value", "confidence"))
    watch("back to slices", panel.scene.inset.click)
    press("thickness on slices", knee.volume)
    press("save the tables", knee.save)
    press("save the results", panel.save)
    labels = opened("labels", labels_path)
    panel = unfold("Evaluate")
    panel.result.box.value = viewer.layers[f"segmentation {options.size}"]
    press("evaluate", panel.start)
    keep(scan, labels)
    panel = unfold("Label to surface")
    press("make surfaces", panel.start)
    press("make labels", panel.back)
    keep(scan, labels)
    press("measure", unfold("Measure").start)
    keep(scan)
    panel = unfold("Play back a search")
    press("play back", panel.start)
    watch("next iteration", lambda: viewer.dims.set_current_step(0, 1))
    press("close the playback", panel.finish)
    keep()
    opened("an exam", options.data / "exams" / "multi-echo")
    press("segment the exam", unfold("Segment").start)
    panel = unfold("Relaxation times")
    panel.path.value = str(options.data / "exams" / "multi-echo")
    press("map its T2", panel.start)
    keep()
    viewer.open([scan_path, labels_path], plugin=PLUGIN)
    press("report on one case", unfold("Tables and report").page)
    keep()
    opened("a mesh", mesh_path)
    press("complete it", unfold("Complete a bone").start)
    keep()
    panel = unfold("Shape modes")
    watch("show a mode", lambda: setattr(panel.sliders[0], "value", 2))
    watch("move its slider", lambda: setattr(panel.sliders[0], "value", -2))
    press("show the zones", unfold("Zones and landmarks").start)
    panel = unfold("Correspondence")
    panel.cohort.path.value = str(few)
    press("warp 5 meshes", panel.start)
    press("statistics of 5 meshes", unfold("Shape statistics").start)
    press("train on 5 meshes", unfold("Train a model").start)
    unfold("Sweep settings")
    panel = unfold("Review")
    panel.results.value, panel.scans.value = str(results), str(scans)
    press(f"review {sized_inputs.RESULTS[options.size]:,} results", panel.start)
    layer = panel.editor.layer
    beside = np.array([layer.data_to_world(np.argwhere(layer.data == 3)[0])] * 2) - 1
    watch("correct a bone", lambda: panel.editor.drag(beside, "bone", panel.form.settings()))
    press("accept, and next", panel.accept)
    viewer.close()
    return watch.worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--size", choices=("small", "usual", "large"), default="usual")
    parser.add_argument("--work", type=Path, help="keep the inputs here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.work = options.work or Path(scratch)
        print(f"\nThe longest stall was {actions(options):.2f} s.")
