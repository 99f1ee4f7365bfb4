"""Where surfaces cross the current slice, which napari itself does not draw."""

import numpy as np
from napari.layers import Surface as SurfaceLayer

from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.plugin.coordinates import NO_SCAN, placement
from napari_kneeasm.plugin.layers import FRAME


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
