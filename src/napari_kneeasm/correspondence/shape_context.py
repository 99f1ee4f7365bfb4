"""3D shape context: describe each point by where the others lie, and match the descriptions."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from napari_kneeasm.correspondence.alignment import AXIS_TURNS
from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.settings.shape_context import ShapeContextSettings

_NEAREST, _FARTHEST = 0.001, 4.0  # Mean radii.
_FORBIDDEN = 1e3  # A true cost is at most 1.


def histograms(points: np.ndarray, cloud: np.ndarray, settings: ShapeContextSettings) -> np.ndarray:
    """For each point, the shares of `cloud` by log radius, cos(polar angle) and azimuth."""
    angles = settings.angle_bins
    squares = np.geomspace(_NEAREST, _FARTHEST, settings.radial_bins + 1) ** 2
    azimuths = np.linspace(-np.pi, np.pi, angles + 1)[1:-1]
    x, y = np.cos(azimuths), np.sin(azimuths)
    turns = np.copysign(1 - x / (np.abs(x) + np.abs(y)), y)
    counts = np.zeros((len(points), settings.radial_bins * angles**2), np.float32)
    single = partial(np.ascontiguousarray, dtype=np.float32)
    _count(single(points), single(cloud.T), single(squares), single(turns), counts)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@kernel
def _count(
    points: np.ndarray, cloud: np.ndarray, squares: np.ndarray, turns: np.ndarray, out: np.ndarray
) -> None:
    """Bins are found by their edges, as logarithms and arc tangents would take most of the time.

    A turn runs from -2 to 2 as the azimuth goes round.
    """
    size, angles, one = cloud.shape[1], len(turns) + 1, np.float32(1)
    square, turn = np.empty(size, np.float32), np.empty(size, np.float32)
    bins = np.empty(size, np.int32)
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        for j in range(size):
            x, y, z = cloud[0, j] - a, cloud[1, j] - b, cloud[2, j] - c
            square[j] = x * x + y * y + z * z + np.float32(1e-24)
            turn[j] = np.copysign(one - x / (abs(x) + abs(y) + np.float32(1e-12)), y)
            polar = int((z / np.sqrt(square[j]) + one) * np.float32(angles / 2))
            bins[j] = (min(polar, angles - 1) - angles) * angles
        for edge in squares:
            for j in range(size):
                bins[j] += angles * angles * (square[j] >= edge)
        for edge in turns:
            for j in range(size):
                bins[j] += turn[j] >= edge
        for j in range(size):
            if 0 <= bins[j] < out.shape[1]:
                out[i, bins[j]] += 1


def costs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """½ Σ (h − g)² / (h + g) between every two histograms."""
    shared = np.zeros((len(first), len(second)), np.float32)
    _shared(first, np.ascontiguousarray(second.T), shared)
    return (first.sum(axis=1)[:, None] + second.sum(axis=1)) / 2 - 2 * shared


@kernel
def _shared(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Σ h g / (h + g), to which the many empty bins add nothing."""
    for k in range(first.shape[1]):
        for i in range(len(first)):
            h = first[i, k]
            if h > 0:
                for j in range(second.shape[1]):
                    out[i, j] += h * second[k, j] / (h + second[k, j])


def matches(
    points: np.ndarray, others: np.ndarray, cost: np.ndarray, settings: ShapeContextSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the `points` that have a match, and those of their matches among `others`."""
    cost = np.where(cdist(points, others) > settings.match_distance, _FORBIDDEN, cost)
    if settings.pairing == "munkres":
        from scipy.optimize import linear_sum_assignment

        own, theirs = linear_sum_assignment(cost)
    else:
        own, theirs = np.arange(len(points)), cost.argmin(axis=1)
    allowed = cost[own, theirs] < _FORBIDDEN
    return own[allowed], theirs[allowed]


def normalised(cloud: np.ndarray) -> np.ndarray:
    """Centred, with a mean radius of 1."""
    cloud = cloud - cloud.mean(axis=0)
    return cloud / np.linalg.norm(cloud, axis=1).mean()


def turn_onto(cloud: np.ndarray, other: np.ndarray, rotation: str) -> np.ndarray:
    """The rotation, never a mirror, that normalises centred `cloud` to lie as `other` does."""
    if rotation == "none":
        return np.eye(3)
    if rotation == "flip":
        return _heavy_axes(other) @ _heavy_axes(cloud).T
    turns = _heavy_axes(other) @ AXIS_TURNS @ _heavy_axes(cloud).T
    return turns[np.trace(turns, axis1=1, axis2=2).argmax()]


def _heavy_axes(cloud: np.ndarray) -> np.ndarray:
    """Principal axes as columns, each toward its heavier side.

    If that would mirror the bone, the axis whose sides are most alike gives way.
    """
    axes = np.linalg.eigh(cloud.T @ cloud)[1]
    excess = np.sign(cloud @ axes).mean(axis=0)
    axes = axes * np.where(excess < 0, -1, 1)
    axes[:, np.abs(excess).argmin()] *= np.sign(np.linalg.det(axes))
    return axes
