"""Warp points through a cubic B-spline grid."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from napari_kneeasm.shape.fitter import Observations

_POLYNOMIALS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class BSplineGrid:
    """Knots `spacing` mm apart around (N, 3) `points`, each free to move by about `size` mm."""

    def __init__(self, points: np.ndarray, spacing: float, size: float) -> None:
        self._points, self._size = points, size
        cells, parts = np.divmod((points - points.min(axis=0)) / spacing, 1)
        x, y, z = parts.T[..., None] ** np.arange(4) @ _POLYNOMIALS
        weights = x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]
        shape = cells.max(axis=0).astype(int) + 4
        block = np.ravel_multi_index(tuple(np.indices((4, 4, 4)).reshape(3, -1)), shape)
        knots = np.ravel_multi_index(tuple(cells.T.astype(int)), shape)[:, None] + block
        self._basis = sparse.csr_matrix(
            (weights.ravel(), knots.ravel(), np.arange(0, knots.size + 1, 64))
        )

    def warped(self, observations: Observations) -> np.ndarray:
        """The points, moved as the most probable knots move them."""
        rows, root = observations.vertices, np.sqrt(observations.weights)
        pulls = observations.directions * root[:, None]
        own = self._basis[rows]
        slopes = sparse.hstack([sparse.diags(pull) @ own for pull in pulls.T], format="csr")
        misses = np.einsum("mi,mi->m", observations.points - self._points[rows], pulls)
        moves = lsqr(slopes, misses, damp=1 / self._size, atol=1e-4, btol=1e-4, iter_lim=40)[0]
        return self._points + self._basis @ moves.reshape(3, -1).T
