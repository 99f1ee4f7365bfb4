"""From where a scan is looked at. Only the view changes, never a layer."""

import numpy as np
from napari.components import ViewerModel

from napari_kneeasm.plugin.coordinates import Frame

_PLAIN = (0, 1, 2), ("towards", "down", "right")


class Viewpoint:
    """In 2D a plane is an order of the axes with flips, and in 3D an angle of the camera.

    The 2D way would also work in 3D, but napari then lights surfaces from behind.
    """

    def __init__(self) -> None:
        self._in_2d: tuple[tuple[int, ...], tuple[str, ...]] | None = None
        self._point: tuple[float, ...] | None = None

    def look(self, viewer: ViewerModel, frame: Frame, plane: str | None, turns: int) -> None:
        """Show `plane`, or that of the acquisition, at a slice within the scan."""
        dims, extra = viewer.dims, viewer.dims.ndim - 3
        self._in_2d, self._point = frame.view(plane, turns), None
        _arrange(viewer, *self._in_2d)
        viewer.scene.camera.angles = (0, 0, 0)
        for axis, (low, high) in enumerate(frame.bounds.T):
            if not low < dims.point[extra + axis] < high:
                dims.set_point(extra + axis, frame.nearest_slice(axis, (low + high) / 2))
        if dims.ndisplay == 3:
            self._turn_camera(viewer)

    def suit_display(self, viewer: ViewerModel) -> None:
        if self._in_2d is None or viewer.dims.ndim < 3:
            return
        if viewer.dims.ndisplay == 2 and self._point is not None:
            _arrange(viewer, *self._in_2d)
            viewer.dims.point, self._point = self._point, None
        elif viewer.dims.ndisplay == 3 and _arrangement(viewer) == self._in_2d != _PLAIN:
            self._turn_camera(viewer)

    def face(self, viewer: ViewerModel, frame: Frame, view: np.ndarray) -> None:
        """In 3D, turn the camera so that two directions in LPS are right and up."""
        axes = [axis - viewer.dims.ndim + 3 for axis in viewer.dims.displayed]
        ahead, up = np.array([np.cross(view[1], view[0]), view[1]]) @ frame.to_viewer[axes, :3].T
        viewer.scene.camera.set_view_direction(tuple(ahead), tuple(up))

    def close_in(self, viewer: ViewerModel, points: np.ndarray, least_span: float) -> None:
        """Fill the canvas with (N, 3) points in the viewer, or with `least_span` mm around them."""
        axes = [axis - viewer.dims.ndim + 3 for axis in viewer.dims.displayed]
        low, high = points[:, axes].min(axis=0), points[:, axes].max(axis=0)
        span = max(1.5 * (high - low).max(), least_span)
        viewer.scene.camera.center = tuple((low + high) / 2)
        viewer.scene.camera.zoom = min(viewer.canvas.size) / span

    def _turn_camera(self, viewer: ViewerModel) -> None:
        order, orientation = _arrangement(viewer)
        signs = np.where(np.equal(orientation, _PLAIN[1]), 1, -1)
        toward, down, right = np.eye(3)[list(order)] * signs[:, None]
        if np.cross(toward, down) @ right > 0:  # No angle can unmirror a layer that is mirrored.
            self._point = viewer.dims.point
            _arrange(viewer, *_PLAIN)
            viewer.scene.camera.set_view_direction(tuple(-toward), tuple(-down))


def _arrange(viewer: ViewerModel, order: tuple[int, ...], orientation: tuple[str, ...]) -> None:
    extra = viewer.dims.ndim - 3
    viewer.dims.order = (*range(extra), *(extra + axis for axis in order))
    viewer.scene.camera.orientation = orientation


def _arrangement(viewer: ViewerModel) -> tuple[tuple[int, ...], tuple[str, ...]]:
    order = tuple(axis - (viewer.dims.ndim - 3) for axis in viewer.dims.order[-3:])
    return order, tuple(map(str, viewer.scene.camera.orientation))
