"""Retake the manual's pictures, of the simulated knee. On a server, run it under xvfb-run."""

import logging
import os
import tempfile
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

import napari_kneeasm as ka

os.environ["NAPARI_CONFIG"] = ""  # Neither read nor write the user's own napari settings.


def settle() -> None:
    for _ in range(10):  # Each turn of the loop lays out one more level of the dock.
        loop = QEventLoop()
        QTimer.singleShot(50, loop.quit)
        loop.exec()


def keep(picture: Image.Image, name: str) -> None:
    palette = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    palette.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def save(name: str) -> None:
    settle()
    keep(Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)), name)


logging.disable(logging.INFO)  # Or a notice about compiling would cover the canvas.
viewer = napari.Viewer(title="KneeASM")
viewer.window.resize(1366, 900)
panel = viewer.window.add_plugin_dock_widget("napari-kneeasm", "All stages")[1].open("Segment")
viewer.open_sample("napari-kneeasm", "knee")
panel.start.native.click()
while panel.progress.busy:
    settle()
viewer.dims.set_current_step(0, round(0.33 * viewer.dims.nsteps[0]))
save("segment")

panel.scene.inset.click()
save("thickness")

panel.scene.inset.click()
knee = panel.knee
knee.tabs.bar.setCurrentIndex(list(knee.found.tables).index("Joint"))
knee.table.select([each["_name"] for each in knee.table.rows].index("medial_tibial_slope"))
save("joint")
viewer.close()

with tempfile.TemporaryDirectory() as folder:
    ka.demo(folder)
    ka.measure_cohort(folder, Path(folder, "tables"))
    keep(Image.open(Path(folder, "overlay-demo.png")), "tutorial-outlines")
    keep(Image.open(Path(folder, "tables", "thickness-demo.png")), "tutorial-map")
