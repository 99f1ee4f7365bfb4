"""A guard against a crash in napari's drawing."""

from vispy.gloo import get_current_canvas


def enter_canvas() -> None:
    """Call before a layer is removed.

    napari frees its OpenGL objects in whichever context is current, often Qt's own. Mesa then
    crashes when the canvas is next resized.
    """
    if canvas := get_current_canvas():
        canvas.set_current()
