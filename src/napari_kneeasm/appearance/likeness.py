"""Hold what one patch suggests against the rest of the scan.

In a patch, fluid on bare bone can pass for cartilage, and thick cartilage for sick marrow.
"""

import numpy as np

from napari_kneeasm.appearance.evidence import Belief
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.volume import Volume

_HEIGHT = 0.6  # Where in its thickness a layer is read: deep cartilage is often dark.
# In log intensity. A scan whose tissue varies more, by its coil or its sequence, is given more.
_BRIGHTER, _DARKER = 0.15, 0.4
_MARROW_DEPTH = 2.2  # mm; near the joint, the cortex is thinner than this.
_FEWEST = 60  # Probes from which to tell what marrow is like.


def log_layers(
    image: Volume, points: np.ndarray, normals: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    return np.log(sample_along(image, points, normals, offsets) + 0.01)


def cartilage_level(
    thickness: Belief, image: Volume, points: np.ndarray, normals: np.ndarray, plate: np.ndarray
) -> tuple[float, float] | None:
    """The usual log intensity of this scan's cartilage, and how far from that most of it stays.

    It is read where `plate` says that knees have cartilage, if this one has some there too.
    """
    step, medians = thickness.values[1], thickness.median()
    sure = np.flatnonzero(plate & (medians > 1.2))
    if not len(sure):
        return None
    heights = step * (np.rint(_HEIGHT * medians[sure] / step) - 0.5)
    return _usual(log_layers(image, points[sure], heights[:, None] * normals[sure], np.ones(1)))


def like_its_cartilage(
    thickness: Belief, image: Volume, points: np.ndarray, normals: np.ndarray, plate: np.ndarray
) -> Belief:
    """Discount thicknesses at (M, 3) `points` that are far brighter or darker than is usual."""
    level = cartilage_level(thickness, image, points, normals, plate)
    if level is None:
        return thickness
    (usual, spread), values, step = level, thickness.values, thickness.values[1]
    layers = log_layers(image, points, normals, values[1:] - step / 2) - usual

    excess = np.maximum(layers - max(spread, _BRIGHTER), 0).cumsum(axis=1)
    # A layer that fills less than its voxels is dimmed by them.
    voxel = np.linalg.norm(normals @ image.affine[:3, :3], axis=1, keepdims=True)
    least = np.log(np.minimum(values[1:] / (1.5 * voxel), 1)) - max(spread, _DARKER)
    lack = np.maximum(least - layers[:, (_HEIGHT * values[1:] / step + 0.1).astype(int)], 0)
    discount = np.pad(np.minimum(3 * excess + 30 * lack, 8), ((0, 0), (1, 0)))
    return Belief(values, thickness.probabilities * np.exp(-discount))


def like_its_marrow(
    boundary: Belief, image: Volume, points: np.ndarray, normals: np.ndarray, joint: np.ndarray
) -> Belief:
    """Shift belief, where `joint` is true, away from boundaries with unusually dark marrow inside.

    Only gently, for marrow can be sick: a boundary without a rival stays as likely as it was.
    """
    rows = np.flatnonzero(joint)
    if len(rows) < _FEWEST:
        return boundary
    depths, before = boundary.values - _MARROW_DEPTH, boundary.probabilities[rows]
    layers = np.log(sample_along(image, points[rows], normals[rows], depths) + 0.02)
    usual, spread = _usual(layers[np.arange(len(rows)), before.argmax(axis=1)])
    after = before * np.exp(-np.clip(10 * (usual - max(spread, _DARKER) - layers), 0, 3))
    probabilities = boundary.probabilities.copy()
    probabilities[rows] = after * (before.sum(axis=1) / after.sum(axis=1))[:, None]
    return Belief(boundary.values, probabilities)


def _usual(levels: np.ndarray) -> tuple[float, float]:
    """Their median, and how far from it most of them stay."""
    usual = float(np.median(levels))
    return usual, 3 * float(np.median(np.abs(levels - usual)))
