"""Open napari on a scan and its segmentation."""

import napari

from napari_kneeasm.io.files import PathLike
from napari_kneeasm.plugin.widgets.segment import SegmentPanel
from napari_kneeasm.segmentation.result import Segmentation

PLUGIN = "napari-kneeasm"


def open_viewer(scan_path: PathLike, segmentation: Segmentation) -> napari.Viewer:
    """A window with the scan, the result and the dock, as if Segment had just been pressed."""
    viewer = napari.Viewer(title="KneeASM")
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "All stages")
    (scan,) = viewer.open(str(scan_path), plugin=PLUGIN)
    dock.panels[SegmentPanel].present(scan, segmentation)
    return viewer


def view(scan_path: PathLike, segmentation: Segmentation) -> None:
    """Show them until the user closes the window."""
    open_viewer(scan_path, segmentation)
    napari.run()
