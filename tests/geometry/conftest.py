import pytest
import trimesh

from napari_kneeasm.geometry.surface import Surface


@pytest.fixture(scope="session")
def ball():
    """A sphere of radius 20 mm about the origin."""
    mesh = trimesh.creation.icosphere(3, 20)
    return Surface(mesh.vertices, mesh.faces)


@pytest.fixture(scope="session")
def bowl(ball):
    """The ball, open above z = 10 mm or so."""
    return ball.with_faces(ball.vertices[ball.faces, 2].mean(axis=1) < 10)
