import numpy as np
import pytest

from napari_kneeasm.errors import InputError
from napari_kneeasm.shape.pca import filled, principal_components


@pytest.mark.parametrize(("count", "points"), [(40, 4), (4, 40)])
def test_variances_are_those_of_the_covariance_matrix(count, points):
    shapes = np.random.default_rng(0).normal(size=(count, points, 3))
    mean, modes, variances = principal_components(shapes, np.ones((count, points), bool))
    covariance = np.cov(shapes.reshape(count, -1).T)
    assert len(variances) == min(count - 1, 3 * points)
    assert variances == pytest.approx(np.linalg.eigvalsh(covariance)[::-1][: len(variances)])
    flat = modes.reshape(len(modes), -1)
    assert flat.T @ flat == pytest.approx(covariance)
    assert mean == pytest.approx(shapes.mean(axis=0))


def test_one_shape_is_refused():
    with pytest.raises(InputError, match="at least 2"):
        principal_components(np.zeros((1, 5, 3)), np.ones((1, 5), bool))


def test_the_order_of_shapes_changes_nothing():
    shapes, seen = np.random.default_rng(1).normal(size=(9, 20, 3)), np.ones((9, 20), bool)
    forward, backward = principal_components(shapes, seen), principal_components(shapes[::-1], seen)
    assert forward[1] == pytest.approx(backward[1])


def test_missing_vertices_are_predicted_and_their_values_never_read():
    rng = np.random.default_rng(2)
    shapes = np.tensordot(rng.normal(size=(40, 2)), rng.normal(size=(2, 30, 3)), 1)
    seen = np.ones((40, 30), bool)
    seen[:10, 20:] = False
    result = filled(np.where(seen[..., None], shapes, 1e6), seen)
    assert np.array_equal(result[seen], shapes[seen])
    assert np.std((result - shapes)[~seen]) < 0.1 * np.std(shapes[~seen])
