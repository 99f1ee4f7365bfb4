"""Distances between the borders of two masks, as the SKI10 challenge defines them.

A border voxel is a voxel of the mask with background among its 18 neighbours. Beyond the array is
not background, so a cut by the field of view has no border. Each border voxel's distance to the
nearest of the other mask is measured between voxel centres, and both directions are pooled.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kneeasm.geometry.masks import bounding_box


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
    borders = border(first[box]), border(second[box])
    voxels = [np.flatnonzero(each) for each in borders]
    if not all(map(len, voxels)):
        return np.empty(0)
    shape = borders[0].shape
    points = [np.column_stack(np.unravel_index(each, shape)) @ affine[:3, :3].T for each in voxels]
    pooled = []
    for source, target in ((0, 1), (1, 0)):
        apart = ~borders[target].ravel()[voxels[source]]
        distances = np.zeros(len(apart))
        tree = KDTree(points[target], leafsize=32, compact_nodes=False, balanced_tree=False)
        distances[apart] = tree.query(points[source][apart])[0]
        pooled.append(distances)
    return np.concatenate(pooled)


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
