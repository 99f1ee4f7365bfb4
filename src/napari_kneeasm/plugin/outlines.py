"""Where surfaces cross the current slice, which napari itself does not draw."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Vectors
from napari.layers import Surface as SurfaceLayer

from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.plugin.coordinates import NO_SCAN, placement
from napari_kneeasm.plugin.layers import FRAME, visible_surfaces

WIDTH_MM = 0.35


class Outlines:
    """One Vectors layer that follows the slice, with the outlines of all visible surfaces."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = weakref.proxy(viewer)
        self._held = False
        self.layer: Vectors | None = None
        viewer.dims.events.point.connect(self.draw)
        viewer.dims.events.order.connect(self.draw)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Draw nothing meanwhile."""
        held, self._held = self._held, True
        try:
            yield
        finally:
            self._held = held

    def show(self) -> None:
        """Draw, and add the layer if it is needed and not there."""
        layers = self._viewer.layers
        if not self._held and self._surfaces() and (self.layer is None or self.layer not in layers):
            frame = self._surfaces()[0].metadata[FRAME]
            self.layer = Vectors(
                name="outlines", vector_style="line", opacity=1, **frame.mesh_placement()
            )
            self.layer._max_vectors_thumbnail = 1  # Its thumbnail would slow down every slice.
            selected = set(layers.selection)
            layers.append(self.layer)
            layers.selection = selected
        if self.layer in layers and any(
            isinstance(x, Image) for x in layers[layers.index(self.layer) :]
        ):
            layers.move(layers.index(self.layer), len(layers))  # Or a later scan would cover it.
        self.draw()

    def draw(self) -> None:
        if self._held or self.layer is None or self.layer not in self._viewer.layers:
            return
        with self.held():  # New outlines can move the slider, which asks for more.
            if surfaces := self._surfaces():
                _fill(self.layer, surfaces, self._viewer)
            elif len(self.layer.data):
                self.layer.data = np.empty((0, 2, 3))

    def _surfaces(self) -> list[SurfaceLayer]:
        dims = self._viewer.dims
        sliced = dims.ndisplay == 2 and dims.ndim >= 3 and min(dims.order[-3:]) == dims.ndim - 3
        return visible_surfaces(self._viewer.layers) if sliced else []


def _fill(layer: Vectors, surfaces: list[SurfaceLayer], viewer: ViewerModel) -> None:
    dims = viewer.dims
    axis = dims.order[-3]
    cuts = [outline(each, axis - (dims.ndim - 3), dims.point[axis]) for each in surfaces]
    segments, colours = map(np.concatenate, zip(*cuts, strict=True))
    segments[:, 1] -= segments[:, 0]
    unit = max(each.metadata[FRAME].mesh_unit for each in surfaces)
    if layer.edge_width != WIDTH_MM / unit:
        layer.scale, layer.edge_width = (unit,) * 3, WIDTH_MM / unit
    layer.data = segments / unit
    if len(colours):
        layer.edge_color = colours


def outline(layer: SurfaceLayer, axis: int, position: float) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2, 3) segments in the viewer where `layer` crosses a slice, and their RGBA colours."""
    frame = layer.metadata[FRAME]
    level = position if frame is NO_SCAN else frame.nearest_slice(axis, position)
    # A surface trimmed to the scan ends exactly on its outer slices: cut just inside them.
    level += 1e-3 * np.sign(frame.bounds[:, axis].mean() - level)
    vertices = apply(placement(layer), layer.vertices)
    heights = vertices[:, axis] - level

    above = (heights > 0)[layer.faces]
    crossing = above != np.roll(above, -1, axis=1)  # No edge of a face, or two.
    faces, corners = np.nonzero(crossing)
    first, second = layer.faces[faces, corners], layer.faces[faces, (corners + 1) % 3]
    share = heights[first] / (heights[first] - heights[second])
    ends = vertices[first] + share[:, None] * (vertices[second] - vertices[first])
    ends[:, axis] = position

    low, high = layer.contrast_limits
    values = np.nan_to_num((layer.vertex_values[first[::2]] - low) / (high - low))
    return ends.reshape(-1, 2, 3), layer.colormap.map(values).reshape(-1, 4)
