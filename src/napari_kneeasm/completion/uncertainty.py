"""How far the true bone may lie from each completed vertex."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import cKDTree

from napari_kneeasm.completion import detail
from napari_kneeasm.completion.measurements import moves
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.smooth_modes import spread

_ANCHORS = 400
# Modes learned from some dozen bones promise too much, the more so the further they extrapolate.
# Posterior standard deviations in mm, and their widening; set on femurs left out of training.
_CAUTION = (1.0, 4.0), (1.1, 1.7)
_SLIDING = 1.0  # mm along each axis, by which correspondence itself is unsure.


class Uncertainty:
    """The posterior covariance varies smoothly, so it is computed at anchors and interpolated."""

    def __init__(self, mean: Surface) -> None:
        self._anchors = spread(mean.vertices, _ANCHORS)
        apart, self._near = cKDTree(mean.vertices[self._anchors]).query(mean.vertices, 3)
        weights = 1 / (apart + 1) ** 2
        self._weights = weights / weights.sum(axis=1, keepdims=True)

    def __call__(
        self, fit: Fit, precision: np.ndarray, gaps: np.ndarray, noise: float
    ) -> dict[str, np.ndarray]:
        """95% limits in mm: across the surface, and of the vertex's place in any direction.

        `gaps` are the vertices' distances to the nearest given point, whose error is `noise`.
        """
        slopes = moves(fit, self._anchors)
        factor = cholesky(precision, lower=True, check_finite=False)
        spreads = solve_triangular(
            factor.astype(np.float32),
            slopes.reshape(-1, len(factor)).T,
            lower=True,
            check_finite=False,
        ).T.reshape(slopes.shape)
        covariances = np.einsum("nk,nkij->nij", self._weights, (spreads @ spreads.mT)[self._near])
        across = np.einsum("ni,nij,nj->n", fit.normals, covariances, fit.normals)
        across *= _widening(across)
        # Near a given point, the detail makes up for whatever the modes got wrong.
        broad = 1 - np.exp(-2 * (gaps / detail.WIDTH) ** 2)
        narrow = 1 - (1 - broad) ** 8
        across = (across + detail.BROAD**2) * broad + detail.NARROW**2 * narrow + noise**2
        covariances *= _widening(np.einsum("nii->n", covariances))[:, None, None]
        covariances += _SLIDING**2 * np.eye(3)
        # Wilson and Hilferty's quantile of the χ² with this distance's mean and variance.
        total = np.einsum("nii->n", covariances)
        lumpy = 2 / 9 * np.einsum("nij,nij->n", covariances, covariances) / total**2
        return {
            "uncertainty": 1.96 * np.sqrt(across),
            "position_uncertainty": np.sqrt(total * (1 - lumpy + 1.645 * np.sqrt(lumpy)) ** 3),
        }


def _widening(variances: np.ndarray) -> np.ndarray:
    return np.interp(np.sqrt(variances), *_CAUTION) ** 2
