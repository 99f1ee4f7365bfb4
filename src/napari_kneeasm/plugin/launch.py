"""Open napari on a scan and its segmentation, or on a folder of results."""

from typing import Any

import napari

from napari_kneeasm.io.files import PathLike
from napari_kneeasm.plugin.widgets.review import ReviewPanel
from napari_kneeasm.plugin.widgets.segment import SegmentPanel
from napari_kneeasm.segmentation.result import Segmentation

PLUGIN = "napari-kneeasm"


def open_viewer(scan_path: PathLike, segmentation: Segmentation) -> napari.Viewer:
    """A window with the scan, the result and the dock, as if Segment had just been pressed."""
    viewer, dock = _docked()
    (scan,) = viewer.open(str(scan_path), plugin=PLUGIN)
    dock.panels[SegmentPanel].present(scan, segmentation)
    return viewer


def view(scan_path: PathLike, segmentation: Segmentation) -> None:
    """Show them until the user closes the window."""
    open_viewer(scan_path, segmentation)
    napari.run()


def view_results(results: PathLike, scans: PathLike | None) -> None:
    """Review a folder of results until the user closes the window."""
    _, dock = _docked()
    dock.go_to(ReviewPanel)
    panel = dock.panels[ReviewPanel]
    panel.results.value, panel.scans.value = str(results), str(scans or "")
    panel.start.native.click()
    napari.run()


def _docked() -> tuple[napari.Viewer, Any]:
    viewer = napari.Viewer(title="KneeASM")
    return viewer, viewer.window.add_plugin_dock_widget(PLUGIN, "All stages")[1]
