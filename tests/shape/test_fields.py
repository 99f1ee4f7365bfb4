import numpy as np
import pytest
from scipy.spatial.distance import cdist

from napari_kneeasm.geometry.topology import laplacian
from napari_kneeasm.shape.freeform import continued, smooth_field
from napari_kneeasm.shape.smooth_modes import smooth_fields, spread


def test_a_smooth_field_solves_its_equations(eggs):
    neighbours, rng = laplacian(eggs.mean), np.random.default_rng(0)
    values, weights = rng.normal(size=324), rng.random(324)
    system = 2 * neighbours.toarray() + np.diag(weights + 0.02)
    expected = np.linalg.solve(system, weights * values)
    assert smooth_field(neighbours, values, weights, 2) == pytest.approx(expected, abs=2e-3)
    assert not smooth_field(neighbours, values, 0 * weights, 2).any()


def test_a_constant_is_continued_over_its_own_piece_only(eggs):
    known = eggs.mean.vertices[:, 2] > 60
    result = continued(laplacian(eggs.mean), 3.0 * known[:, None], known)[:, 0]
    assert result == pytest.approx(np.repeat([3, 0], 162), abs=1e-3)


def test_smooth_fields_have_the_gaussian_covariance(eggs):
    points = eggs.mean.vertices
    fields = smooth_fields(points, 40, 60)
    assert fields @ fields.T == pytest.approx(
        np.exp(-(cdist(points, points) ** 2) / 40**2), abs=0.03
    )


def test_spread_points_are_no_closer_to_each_other_than_to_the_rest(eggs):
    points = eggs.mean.vertices
    chosen = points[spread(points, 30)]
    assert np.sort(cdist(chosen, chosen))[:, 1].min() >= cdist(points, chosen).min(axis=1).max()
