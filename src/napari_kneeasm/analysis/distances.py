"""Distances between the borders of two masks, as the SKI10 challenge defines them.

A border voxel is a voxel of the mask with background among its 18 neighbours. Beyond the array is
not background, so a cut by the field of view has no border. Each border voxel's distance to the
nearest of the other mask is measured between voxel centres, and both directions are pooled.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.masks import bounding_box

_NEAR = 7  # voxels


class BorderErrors(NamedTuple):
    """The mean, root mean square and 95th percentile of the pooled distances."""

    avgd_mm: float = np.nan
    rmsd_mm: float = np.nan
    hd95_mm: float = np.nan


def border_errors(first: np.ndarray, second: np.ndarray, affine: np.ndarray) -> BorderErrors:
    """Summarise `border_distances`; NaN if either mask has no border."""
    distances = border_distances(first, second, affine)
    if not len(distances):
        return BorderErrors()
    rms = np.sqrt(np.mean(distances**2))
    return BorderErrors(float(distances.mean()), float(rms), float(np.percentile(distances, 95)))


def border_distances(first: np.ndarray, second: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """The pooled distances in mm between two masks on one grid; none if either has no border."""
    if not (first.any() and second.any()):
        return np.empty(0)
    box = bounding_box(first | second, margin=1)
    borders = [np.pad(border(mask[box]), _NEAR) for mask in (first, second)]
    if not all(each.any() for each in borders):
        return np.empty(0)
    return np.concatenate([_nearest(a, b, affine[:3, :3]) for a, b in (borders, borders[::-1])])


def _nearest(source: np.ndarray, target: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The distance from each voxel of `source` to `target`; both have a margin of `_NEAR`.

    Most lie close, and looking outward from them is several times faster than a tree.
    """
    steps = np.indices((2 * _NEAR + 1,) * 3).reshape(3, -1).T - _NEAR
    lengths = np.linalg.norm(steps @ axes.T, axis=1)
    # No step outside the cube is shorter than this, so a hit within it is the nearest.
    reach = _NEAR / np.linalg.norm(np.linalg.inv(axes), axis=1).max()
    order = np.argsort(lengths)[: np.count_nonzero(lengths <= reach)]
    offsets = steps[order] @ [target[0].size, target.shape[2], 1]
    voxels = np.flatnonzero(source)
    distances = np.full(len(voxels), np.inf)
    _look_outward(voxels, target.ravel(), offsets, lengths[order], distances)
    if (far := np.isinf(distances)).any():
        points, targets = (
            np.column_stack(np.unravel_index(each, target.shape)) @ axes.T
            for each in (voxels[far], np.flatnonzero(target))
        )
        tree = KDTree(targets, leafsize=32, compact_nodes=False, balanced_tree=False)
        distances[far] = tree.query(points)[0]
    return distances


@kernel
def _look_outward(
    voxels: np.ndarray,
    target: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    distances: np.ndarray,
) -> None:
    for i in range(len(voxels)):
        for k in range(len(offsets)):
            if target[voxels[i] + offsets[k]]:
                distances[i] = lengths[k]
                break


def border(mask: np.ndarray) -> np.ndarray:
    """The mask less its erosion by the 18-neighbourhood, which is three 3 × 3 squares."""
    along_0, along_1 = _eroded(mask, 0), _eroded(mask, 1)
    return mask & ~(_eroded(along_0, 1) & _eroded(along_0 & along_1, 2))


def _eroded(mask: np.ndarray, axis: int) -> np.ndarray:
    eroded = mask.copy()
    source, target = np.moveaxis(mask, axis, 0), np.moveaxis(eroded, axis, 0)
    target[1:] &= source[:-1]
    target[:-1] &= source[1:]
    return eroded
