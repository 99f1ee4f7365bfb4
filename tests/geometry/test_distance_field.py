import numpy as np
import trimesh

from napari_kneeasm.geometry.distance_field import signed_distances
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume


def test_distances_to_two_spheres():
    ball, centres = trimesh.creation.icosphere(4, 8), np.array([[12.3, 14, 15], [30, 20.4, 14]])
    grid = Volume(np.zeros((56, 44, 38), np.uint8), affine(0.8))
    field = signed_distances([Surface(ball.vertices + c, ball.faces) for c in centres], grid)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    expected = np.linalg.norm(points[..., None, :] - centres, axis=-1).min(axis=-1) - 8
    errors = np.abs(field - expected)
    assert errors[np.abs(expected) < 3].mean() < 0.1 * 0.8
    assert (errors < 0.4 + 0.1 * np.abs(expected)).all()
