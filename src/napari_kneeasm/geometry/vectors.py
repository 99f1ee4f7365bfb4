"""Three-vectors as tuples, for use inside kernels, where they cost no allocation."""

import numpy as np

from napari_kneeasm.geometry.kernel import inlined

Vector = tuple[float, float, float]


@inlined
def row(points: np.ndarray, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def normal(a: Vector, b: Vector, c: Vector) -> Vector:
    """The unit normal of a triangle; zero if it has no area."""
    u, v = minus(b, a), minus(c, a)
    n = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
    scale = 1 / np.sqrt(dot(n, n) + 1e-30)
    return n[0] * scale, n[1] * scale, n[2] * scale
