"""What the mouse does: whether it clicks or drags, and where it points on a surface in 3D."""

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
from napari.layers import Surface as SurfaceLayer
from napari.utils.geometry import find_nearest_triangle_intersection

from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.plugin.coordinates import placement

_BEHIND_THE_EYE = 1e4


def clicked(event: Any) -> Generator[None, None, bool]:
    """In a mouse callback, wait for the release. A hand that slips a little has still clicked."""
    pressed = np.array(event.pos)
    yield
    while event.type == "mouse_move":
        yield
    return bool(np.linalg.norm(event.pos - pressed) < 4)


def surface_hit(event: Any, layers: Iterable[SurfaceLayer]) -> np.ndarray | None:
    """The viewer coordinates of the nearest place of `layers` under a mouse event."""
    triangles = [apply(placement(each), each.vertices)[each.faces] for each in layers]
    if event.view_direction is None or not triangles:
        return None
    direction = np.asarray(event.view_direction, float)[-3:]
    start = np.asarray(event.position, float)[-3:] - _BEHIND_THE_EYE * direction
    return find_nearest_triangle_intersection(start, direction, np.vstack(triangles))[1]
