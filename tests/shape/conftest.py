import numpy as np
import pytest
import trimesh

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.shape.model import ShapeModel


@pytest.fixture(scope="session")
def eggs():
    """A model of two ellipsoids, with three smooth modes."""
    ball = trimesh.creation.icosphere(2)
    bones = {
        "upper": Surface(ball.vertices * [30, 20, 40] + [0, 0, 42], ball.faces),
        "lower": Surface(ball.vertices * [25, 18, 35] - [0, 0, 37], ball.faces),
    }
    x, y, z = np.tile(ball.vertices, (2, 1)).T
    modes = np.array([[6 * x * z, 0 * x, 0 * x], [0 * x, 4 * x * y, 0 * x], [y * z, 0 * x, x * y]])
    modes = modes.transpose(0, 2, 1).astype(np.float32)
    variances = (modes.astype(float) ** 2).sum(axis=(1, 2))
    return ShapeModel(bones, modes, variances, variances.sum())
