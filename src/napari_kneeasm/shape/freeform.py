"""Smooth fields over a mesh: what lets a surface go where a model's modes cannot."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from napari_kneeasm.geometry.kernel import kernel


def smooth_field(
    laplacian: sparse.csr_matrix, values: np.ndarray, weights: np.ndarray, stiffness: float
) -> np.ndarray:
    """The (V,) field closest to `values`, by `weights`, with neighbours held together.

    Far from any weight it fades to zero.
    """
    field, matrix = np.zeros(len(values)), (laplacian.indptr, laplacian.indices, laplacian.data)
    diagonal = weights + 0.01 * stiffness
    scaling = 1 / (stiffness * laplacian.diagonal() + diagonal)
    _conjugate_gradients(
        *matrix, float(stiffness), diagonal, scaling, 1.0 * weights * values, field
    )
    return field


@kernel
def _conjugate_gradients(
    starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    stiffness: float,
    diagonal: np.ndarray,
    scaling: np.ndarray,
    rest: np.ndarray,
    field: np.ndarray,
) -> None:
    """Solve (stiffness · matrix + diagonal) · field = rest to a thousandth, in at most 60 steps."""
    count = len(field)
    heading, image = np.zeros(count), np.empty(count)
    enough, before = 0.0, 1.0
    for step in range(60):
        square = now = curvature = 0.0
        for i in range(count):
            square += rest[i] ** 2
            now += rest[i] ** 2 * scaling[i]
        enough = enough if step else 1e-6 * square
        if square <= enough:
            return
        for i in range(count):
            heading[i] = rest[i] * scaling[i] + now / before * heading[i]
        for i in range(count):
            total = 0.0
            for slot in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                total += entries[slot] * heading[np.uint32(columns[slot])]
            image[i] = stiffness * total + diagonal[i] * heading[i]
            curvature += heading[i] * image[i]
        for i in range(count):
            field[i] += now / curvature * heading[i]
            rest[i] -= now / curvature * image[i]
        before = now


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
