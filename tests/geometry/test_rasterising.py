import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.rasterising import rasterise, surfaces_to_labels
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume

GRID = Volume(np.zeros((50, 50, 50)), affine(1.0, -25))


def box(low, high):
    mesh = trimesh.creation.box(bounds=[low, high]).subdivide()
    return Surface(mesh.vertices, mesh.faces)


@given(seed=st.integers(0, 999), mirror=st.sampled_from([1, -1]))
def test_voxel_centres_inside_are_filled_under_any_affine(ball, seed, mirror):
    random = np.random.default_rng(seed)
    linear = Rotation.random(rng=random).as_matrix() * random.uniform(1, 4, 3) * mirror
    linear[0, 1] += 0.2
    grid = Volume(np.zeros((14, 15, 16)), affine(linear, linear @ random.uniform(-9, -3, 3)))
    planes = ConvexHull(ball.vertices).equations
    centres = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    height = (centres @ planes[:, :3].T + planes[:, 3]).max(axis=-1)
    labels = rasterise({7: ball}, grid).array
    assert (labels[height < -0.002] == 7).all()
    assert (labels[height > 0.002] == 0).all()


def test_surfaces_through_voxel_centres_share_them_without_gap_or_overlap():
    corners = -8 + 8 * np.array(list(np.ndindex(2, 2, 2)))
    parts = [rasterise({1: box(low, low + 8)}, GRID).array for low in corners]
    assert [part.sum() for part in parts] == [8**3] * 8
    assert np.array_equal(sum(parts), rasterise({1: box([-8] * 3, [8] * 3)}, GRID).array)


def test_a_shaft_far_outside_the_grid_fills_it_from_wall_to_wall():
    for axis in range(3):
        reach = np.where(np.arange(3) == axis, 2000, 2.5)
        assert rasterise({1: box(-reach, reach)}, GRID).array.sum() == 50 * 25
    assert not rasterise({1: box([90] * 3, [99] * 3)}, GRID).array.any()


@pytest.mark.parametrize("axis", range(3))
def test_an_open_surface_is_closed_without_streaks(ball, bowl, axis):
    turn = affine(np.roll(np.eye(3), axis, axis=0))
    whole, part = (rasterise({1: s.transformed(turn)}, GRID).array for s in (ball, bowl))
    whole, part = (np.moveaxis(each, (2 + axis) % 3, 0) for each in (whole, part))
    assert np.array_equal(part[:33], whole[:33])
    assert not part[38:].any()


def test_overlap_with_itself_and_inward_winding_leave_no_hole(ball):
    moved = ball.transformed(affine(1.0, [0, 0, 4]))
    union = rasterise({1: ball}, GRID).array | rasterise({1: moved}, GRID).array
    both = joined([ball, moved])
    assert np.array_equal(rasterise({1: both}, GRID).array, union)
    assert np.array_equal(
        rasterise({1: Surface(both.vertices, both.faces[:, ::-1])}, GRID).array, union
    )


def test_bone_wins_and_cartilage_of_no_thickness_gets_no_voxel(ball):
    thickness = np.where(ball.vertices[:, 2] > 0, 3, 0)
    outer = ball.with_vertices(ball.vertices + thickness[:, None] * ball.normals)
    labels = surfaces_to_labels({"femoral_cartilage": outer, "femur": ball}, GRID).array
    assert np.array_equal(labels == 1, rasterise({1: ball}, GRID).array)
    assert labels[25, 25, 46] == 2
    assert not (labels[:, :, :21] == 2).any()


@pytest.mark.parametrize("value", [np.nan, 1e9])
def test_a_vertex_that_is_nowhere_near_is_refused(ball, value):
    vertices = ball.vertices.copy()
    vertices[0] = value
    with pytest.raises(InputError, match="label 3"):
        rasterise({3: ball.with_vertices(vertices)}, GRID)
