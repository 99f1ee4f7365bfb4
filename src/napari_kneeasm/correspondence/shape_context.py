"""3D shape context: describe each point by where the others lie, and match the descriptions."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.settings.shape_context import ShapeContextSettings

_NEAREST, _FARTHEST = 0.001, 4.0  # Mean radii.
_FORBIDDEN = 1e3  # A true cost is at most 1.
_AXIS_TURNS = Rotation.create_group("O").as_matrix()


def histograms(points: np.ndarray, cloud: np.ndarray, settings: ShapeContextSettings) -> np.ndarray:
    """For each point, the shares of `cloud` by log radius, cos(polar angle) and azimuth."""
    x, y, z = cloud.T.astype(np.float32)[:, None] - points.T.astype(np.float32)[..., None]
    radii = np.sqrt(x * x + y * y + z * z) + np.float32(1e-12)
    radial, angles = settings.radial_bins, settings.angle_bins
    shell = np.log(radii / _NEAREST) * np.float32(radial / np.log(_FARTHEST / _NEAREST))
    polar = np.minimum((z / radii + 1) * (angles / 2), angles - 1)
    azimuth = np.minimum((np.arctan2(y, x) / np.pi + 1) * (angles / 2), angles - 1)
    bins = (shell.astype(np.int32) * angles + polar.astype(np.int32)) * angles
    size = radial * angles**2
    bins += azimuth.astype(np.int32) + size * np.arange(len(points), dtype=np.int32)[:, None]
    counts = np.bincount(bins[(shell >= 0) & (shell < radial)], minlength=len(points) * size)
    counts = counts.reshape(-1, size).astype(np.float32)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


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
    turns = _heavy_axes(other) @ _AXIS_TURNS @ _heavy_axes(cloud).T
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
