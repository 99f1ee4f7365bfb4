import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_loops, border_vertices
from napari_kneeasm.geometry.transforms import affine


def as_trimesh(surface):
    return trimesh.Trimesh(surface.vertices, surface.faces, process=False)


@settings(max_examples=8)
@given(length=st.floats(1.5, 5), stretch=st.floats(0.6, 2.5))
def test_even_triangles_on_the_same_surface(ball, length, stretch):
    egg = ball.transformed(affine(np.diag([1, stretch, 1])))
    result = remesh(egg, length)
    mesh = as_trimesh(result)
    assert mesh.is_volume and mesh.euler_number == 2
    assert mesh.edges_unique_length.mean() == pytest.approx(length, rel=0.12)
    assert np.degrees(mesh.face_angles.min()) > 25
    assert (np.einsum("ij,ij->i", mesh.face_normals, mesh.triangles_center) > 0).all()
    assert SurfaceIndex(egg).closest(result.vertices).distances.max() < 1e-6


@pytest.mark.parametrize("length", [1.5, 4])
def test_a_border_stays_open_and_in_place(bowl, length):
    result = remesh(bowl, length)
    assert len(border_loops(result.faces)) == 1
    assert as_trimesh(result).euler_number == 1
    assert SurfaceIndex(bowl).closest(result.vertices[border_vertices(result)]).on_border.all()
    assert result.area == pytest.approx(bowl.area, rel=0.03)


def test_each_part_gets_its_own_length(ball):
    mesh = as_trimesh(remesh(ball, np.interp(ball.vertices[:, 2], [-5, 5], [1.5, 4])))
    heights = mesh.vertices[mesh.edges_unique, 2].mean(axis=1)
    assert mesh.edges_unique_length[heights < -7].mean() == pytest.approx(1.5, rel=0.12)
    assert mesh.edges_unique_length[heights > 7].mean() == pytest.approx(4, rel=0.12)


def test_topology_survives_edges_longer_than_the_shape(ball):
    ring = trimesh.creation.torus(10, 2)
    for surface, euler in ((Surface(ring.vertices, ring.faces), 0), (ball, 2)):
        mesh = as_trimesh(remesh(surface, 50))
        assert mesh.is_watertight and mesh.euler_number == euler


@pytest.mark.parametrize("length", [0, 0.001, np.nan])
def test_too_fine_a_mesh_is_refused(ball, length):
    with pytest.raises(InputError, match="vertices"):
        remesh(ball, length)
