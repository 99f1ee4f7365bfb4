"""Which voxels around a click share the mistake that it points out."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_kneeasm.geometry.volume import Volume

# Log odds of a voxel being wrong, by logistic regression on real scans' labels.
_WEIGHTS = {
    "constant": -1.2,
    "buried": -19.0,  # What juts out goes first, such as a slice too many at a bone's edge.
    "click buried": 5.7,
    "near the click": 6.4,
    "looks wrong": 7.2,
    "contrast": -3.8,  # The more the scan tells the sides apart, the less is taken on trust.
    "move": 1.9,
    "deeper than the move": -0.75,
}
_CELL = 1.45  # mm; finer voxels are judged in groups of up to this size.
_GREYS = 32
_REACH_PER_MM = 6  # A small move is a touch-up, and says nothing of what lies far away.


def mistaken(
    solid: Volume,
    scan: np.ndarray | None,
    click: np.ndarray,
    foot: np.ndarray,
    held: Sequence[np.ndarray],
    reach: float,
) -> np.ndarray:
    """The voxels to change in the mask `solid`, whose boundary at `foot` should be at `click`.

    A click inside only takes away, and one outside only adds. `scan` is on the same grid.
    """
    cell = np.rint(solid.to_index(click)).astype(int).clip(0, np.array(solid.shape) - 1)
    side = solid.array == solid.array[tuple(cell)]
    steps = np.maximum(1, (_CELL / solid.spacing).astype(int))
    spacing, gap = solid.spacing * steps, float(np.linalg.norm(click - foot))

    def coarse(array: np.ndarray) -> np.ndarray:
        means = ndimage.uniform_filter(array.astype(np.float32), steps | 1)
        return means[tuple(slice(None, None, each) for each in steps)]

    def blurred(array: np.ndarray, sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter(array, sigma / spacing, mode="nearest", truncate=3)

    def distances(point: np.ndarray) -> np.ndarray:
        centre = solid.to_index(point) / steps
        i, j, k = ((np.arange(own.shape[n]) - centre[n]) * spacing[n] for n in range(3))
        return np.sqrt(i[:, None, None] ** 2 + j[:, None] ** 2 + k**2)

    own = coarse(side)
    apart, buried = distances(click), blurred(own, 4)
    looks, contrast = np.full_like(own, 0.5), 0.5
    if scan is not None:
        swept = own * _bell(distances((click + foot) / 2), gap / 4 + 1.5)
        near = _bell(apart, 15)
        kept, beyond = near * own * (buried > 0.55), near * (1 - own) * (buried > 0.1)
        likeness, contrast = _likeness(coarse(scan), swept, kept, beyond)
        looks = blurred(likeness, 1)
    at_click = (solid.to_index(click) / steps)[:, None]
    here = ndimage.map_coordinates(buried, at_click, order=1, mode="nearest")[0]
    depth = ndimage.distance_transform_edt(own > 0.5, spacing) - spacing.min() / 2
    signs = {
        "constant": 1,
        "buried": buried,
        "click buried": np.average(own, weights=_bell(apart, 7)),
        "near the click": here * _bell(apart, 10),
        "looks wrong": looks,
        "contrast": contrast,
        "move": np.log1p(gap),
        "deeper than the move": np.maximum(depth - gap, 0),
    }
    odds = sum(weight * signs[name] for name, weight in _WEIGHTS.items())
    odds -= sum(3 * _bell(distances(each), 4) for each in held)
    room = min(reach, _REACH_PER_MM * gap) + gap - distances(foot)
    odds = np.minimum(odds, room)
    fine = ndimage.affine_transform(odds, 1 / steps, 0, side.shape, order=1, mode="nearest")
    return side & (fine > 0)


def _likeness(
    scan: np.ndarray, swept: np.ndarray, kept: np.ndarray, beyond: np.ndarray
) -> tuple[np.ndarray, float]:
    """From 0 to 1, how much more each voxel looks like the `swept` ones, which are known to be
    wrong, and those `beyond` the boundary than like the `kept` ones; and how much more the swept
    ones look like those beyond. The three are weights."""
    low, high = np.percentile(scan, [1, 99])
    greys = (((scan - low) / (high - low or 1)).clip(0, 1) * (_GREYS - 1)).astype(int)

    def histogram(weights: np.ndarray) -> np.ndarray:
        counts = ndimage.gaussian_filter1d(np.bincount(greys.ravel(), weights.ravel(), _GREYS), 1.5)
        return counts / (counts.sum() + 1e-9) + 1e-3

    wrong, right, other = map(histogram, (swept, kept, beyond))
    shares = (wrong + other) / (wrong + other + 2 * right)
    return shares[greys], float(wrong @ (other / (other + right)))


def _bell(distances: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * (distances / sigma) ** 2)
