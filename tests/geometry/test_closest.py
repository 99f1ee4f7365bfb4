import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface


@given(seed=st.integers(0, 999), count=st.integers(1, 80))
def test_equals_brute_force_on_any_triangles(seed, count):
    random = np.random.default_rng(seed)
    corners = random.normal(0, 10, (count, 1, 3)) + random.normal(0, 3, (count, 3, 3))
    soup = Surface(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    points = random.normal(0, 15, (40, 3))
    found = SurfaceIndex(soup).closest(points)
    for point, distance in zip(points, found.distances, strict=True):
        on_each = trimesh.triangles.closest_point(corners, np.tile(point, (count, 1)))
        assert distance == pytest.approx(np.linalg.norm(on_each - point, axis=1).min())
    assert found.weights.min() > -1e-12
    assert np.allclose(np.einsum("nk,nki->ni", found.weights, corners[found.faces]), found.points)


def test_only_points_past_the_rim_land_on_the_border(ball, bowl):
    points = 1.1 * ball.vertices
    on_border = SurfaceIndex(bowl).closest(points).on_border
    assert on_border[points[:, 2] > 16].all()
    assert not on_border[points[:, 2] < 6].any()
    assert not SurfaceIndex(ball).closest(points).on_border.any()


def test_triangles_without_area_act_as_segments_and_points():
    flat = Surface([[0, 0, 0], [4, 0, 0], [9, 9, 9]], [[0, 1, 1]] * 6 + [[2, 2, 2]])
    found = SurfaceIndex(flat).closest([[1, 2, 0], [9, 9, 10]])
    assert np.allclose(found.points, [[1, 0, 0], [9, 9, 9]])


def test_nothing_to_search_is_refused_and_nothing_to_find_is_empty(ball):
    assert SurfaceIndex(ball).closest(np.empty((0, 3))).points.shape == (0, 3)
    with pytest.raises(InputError, match="no faces"):
        SurfaceIndex(Surface(ball.vertices, ball.faces[:0]))
