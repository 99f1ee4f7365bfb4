import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from napari_kneeasm.geometry import topology
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.geometry.transforms import affine


def test_a_sphere_is_closed(ball):
    assert len(ball.vertices) - len(topology.edges(ball.faces)) + len(ball.faces) == 2
    assert topology.border_loops(ball.faces) == []
    assert not topology.border_vertices(ball).any()
    assert topology.face_volumes(ball).sum() == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.01)


@given(seed=st.integers(0, 999))
def test_loops_follow_every_open_edge_once_and_caps_close_them(ball, seed):
    torn = ball.with_faces(np.random.default_rng(seed).random(len(ball.faces)) > 0.2)
    directed = set(map(tuple, topology.half_edges(torn.faces).tolist()))
    expected = sorted(edge for edge in directed if edge[::-1] not in directed)
    loops = topology.border_loops(torn.faces)
    walked = [edge for loop in loops for edge in zip(loop, np.roll(loop, -1), strict=True)]
    assert sorted(walked) == expected
    assert set(np.flatnonzero(topology.border_vertices(torn))) == set(np.ravel(expected))
    assert not len(topology.border_edges(topology.capped(torn).faces))


def test_only_the_chosen_loops_are_capped(ball):
    tube = ball.with_faces(abs(ball.vertices[ball.faces, 2].mean(axis=1)) < 10)
    first, second = topology.border_loops(tube.faces)
    cup = topology.capped(tube, [first])
    assert np.array_equal(cup.vertices[:-1], tube.vertices)
    assert [set(loop) for loop in topology.border_loops(cup.faces)] == [set(second)]


def test_laplacian_is_degree_minus_adjacency(bowl):
    expected = np.zeros((len(bowl.vertices),) * 2)
    a, b = trimesh.Trimesh(bowl.vertices, bowl.faces, process=False).edges_unique.T
    expected[a, b] = expected[b, a] = -1
    expected -= np.diag(expected.sum(axis=1))
    assert np.array_equal(topology.laplacian(bowl).toarray(), expected)


def test_the_largest_piece_is_by_area(ball, bowl):
    both = joined([ball.transformed(affine(0.1, 50)), bowl])
    assert np.array_equal(topology.largest_piece(both).vertices, bowl.vertices)
