"""Hold each layer that might be cartilage against the rest of the scan's cartilage.

In one patch, fluid or meniscus on bare bone can pass for cartilage; in a whole knee it cannot.
"""

import numpy as np

from napari_kneeasm.appearance.evidence import Belief
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.volume import Volume

_HEIGHT = 0.6  # Where in its thickness a layer is read: deep cartilage is often dark.
# In log intensity. A scan whose cartilage varies more, by its coil or its sequence, is given more.
_BRIGHTER, _DARKER = 0.15, 0.4
_MOST_DISCOUNT = 8.0  # In log odds.


def like_the_rest(
    thickness: Belief, image: Volume, points: np.ndarray, normals: np.ndarray, plate: np.ndarray
) -> Belief:
    """Discount thicknesses at (M, 3) `points` that are far brighter or darker than is usual.

    What is usual is read where `plate` says that knees have cartilage, and this one has too.
    """
    values, step, medians = thickness.values, thickness.values[1], thickness.median()
    sure = np.flatnonzero(plate & (medians > 1.2))
    if not len(sure):
        return thickness
    layers = np.log(sample_along(image, points, normals, values - step / 2) + 0.01)
    own = layers[sure, np.rint(_HEIGHT * medians[sure] / step).astype(int)]
    layers = layers[:, 1:] - np.median(own)
    spread = 3 * np.median(np.abs(own - np.median(own)))

    excess = np.maximum(layers - max(spread, _BRIGHTER), 0).cumsum(axis=1)
    # A layer that fills less than its voxels is dimmed by them.
    voxel = np.linalg.norm(normals @ image.affine[:3, :3], axis=1, keepdims=True)
    least = np.log(np.minimum(values[1:] / (1.5 * voxel), 1)) - max(spread, _DARKER)
    lack = np.maximum(least - layers[:, (_HEIGHT * values[1:] / step + 0.1).astype(int)], 0)
    discount = np.pad(np.minimum(3 * excess + 30 * lack, _MOST_DISCOUNT), ((0, 0), (1, 0)))
    return Belief(values, thickness.probabilities * np.exp(-discount))
