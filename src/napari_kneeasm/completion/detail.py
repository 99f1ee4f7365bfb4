"""Bumps too small for any mode: a Gaussian process along the normals.

To the fitter they are errors that neighbouring points share, so that a dense mesh counts for no
more than it knows. Afterwards they are estimated from what the fit has left, and added.
"""

import numpy as np
from scipy.linalg import solve

from napari_kneeasm.completion.pairing import Pairs
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface

WIDTH = 14.0  # mm, of the broader bumps; the narrower have a third of it.
BROAD, NARROW = 0.5, 0.3  # mm, their heights.


def covariance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, M), in mm²."""
    a, b = (((each - others[0]) / WIDTH).astype(np.float32) for each in (points, others))
    left = np.column_stack([2 * a, -(a * a).sum(axis=1), np.ones_like(a[:, 0])])
    broad = left @ np.vstack([b.T, np.ones_like(b[:, 0]), -(b * b).sum(axis=1)])
    # The floor keeps the powers clear of denormal numbers, which are slow.
    np.exp(np.maximum(broad, -10, out=broad), out=broad)
    result = np.square(broad)
    for _ in range(2):
        np.square(result, out=result)
    result *= NARROW**2
    broad *= BROAD**2
    result += broad
    return result


def with_detail(surface: Surface, pairs: Pairs, weights: np.ndarray) -> Surface:
    """`surface`, bulged toward the points that were paired with it with inverse variances."""
    used = (weights > 1e-6) & (
        np.einsum("ni,ni->n", pairs.directions, surface.normals[pairs.vertices]) > 0.99
    )
    if not used.any():
        return surface
    points, near = pairs.points[used], np.zeros(len(surface.vertices), bool)
    near[pairs.vertices[used]] = True
    closest = SurfaceIndex(surface.with_faces(near[surface.faces].any(axis=1))).closest(points)
    misses = np.einsum("ni,ni->n", points - closest.points, pairs.directions[used])
    system = covariance(points, points) + np.diag(1 / weights[used])
    amounts = solve(system, misses, assume_a="pos", check_finite=False).astype(np.float32)
    heights, vertices = np.zeros(len(near)), surface.vertices
    reached = np.flatnonzero(
        (
            np.abs(vertices - (points.min(0) + points.max(0)) / 2)
            < np.ptp(points, axis=0) / 2 + 3 * WIDTH
        ).all(axis=1)
    )
    for block in np.array_split(reached, 1 + len(reached) // 256):  # Blocks stay in the cache.
        heights[block] = covariance(vertices[block], closest.points) @ amounts
    return surface.with_vertices(vertices + heights[:, None] * surface.normals)
