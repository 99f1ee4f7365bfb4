"""Smooth fields over a mesh: what lets a surface go where a model's modes cannot."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, splu


def smooth_field(
    laplacian: sparse.csr_matrix, values: np.ndarray, weights: np.ndarray, stiffness: float
) -> np.ndarray:
    """The (V,) field closest to `values`, by `weights`, with neighbours held together.

    Far from any weight it fades to zero.
    """
    system = sparse.csr_matrix(stiffness * laplacian + sparse.diags(weights + 0.01 * stiffness))
    scaling = sparse.diags(1 / system.diagonal())
    return cg(system, weights * values, rtol=1e-3, maxiter=60, M=scaling)[0]


def continued(laplacian: sparse.csr_matrix, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(V, K) `values` with the rows that are not `known` interpolated harmonically."""
    if known.all():
        return values
    rows = laplacian[~known]
    # The small diagonal keeps a piece with nothing known at zero.
    system = sparse.csc_matrix(rows[:, ~known] + 1e-6 * sparse.identity(rows.shape[0]))
    result = values.copy()
    result[~known] = splu(system).solve(-(rows[:, known] @ values[known]))
    return result
