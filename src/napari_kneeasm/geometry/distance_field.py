"""Signed distance to surfaces, on a grid."""

from collections.abc import Sequence

import numpy as np

from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.volume import Volume

FAR = 100.0  # mm; the distance when there is no surface.


def signed_distances(surfaces: Sequence[Surface], grid: Volume) -> np.ndarray:
    """Millimetres to the union of `surfaces`, negative inside, on a grid of cubic voxels.

    Exact next to the surface; farther out, good to a few percent.
    """
    distances = np.full(grid.shape, FAR, np.float32)
    if not surfaces:
        return distances
    inside = rasterise(dict(enumerate(surfaces, 1)), grid).array > 0
    beside = np.zeros(grid.shape, bool)
    for axis in range(3):
        lower, upper = (tuple([slice(None)] * axis + [s]) for s in (slice(-1), slice(1, None)))
        crossing = inside[lower] != inside[upper]
        beside[lower] |= crossing
        beside[upper] |= crossing
    seeds = np.flatnonzero(beside)
    if len(seeds):
        cells = np.column_stack(np.unravel_index(seeds, grid.shape))
        feet = SurfaceIndex(joined(surfaces)).closest(grid.to_world(cells)).points
        nearest = np.full(grid.shape, -1, np.int32)
        nearest.flat[seeds] = np.arange(len(seeds))
        _spread(grid.to_index(feet).astype(np.float32), nearest, distances)
        distances = np.sqrt(distances) * np.float32(grid.spacing[0])
    return np.where(inside, -distances, distances)


@kernel
def _spread(feet: np.ndarray, nearest: np.ndarray, squares: np.ndarray) -> None:
    """Hand each voxel the nearest foot point of its neighbours', sweeping each way in turn."""
    ni, nj, nk = nearest.shape
    for di, dj, dk in ((1, 1, 1), (-1, -1, -1), (1, -1, 1), (-1, 1, -1)):
        for i in range(ni) if di > 0 else range(ni - 1, -1, -1):
            back_i = min(max(i - di, 0), ni - 1)
            for j in range(nj) if dj > 0 else range(nj - 1, -1, -1):
                back_j = min(max(j - dj, 0), nj - 1)
                previous = np.int32(-1)
                for k in range(nk) if dk > 0 else range(nk - 1, -1, -1):
                    best, least = np.int32(-1), np.float32(1e5)
                    for foot in (
                        nearest[i, j, k],
                        previous,
                        nearest[back_i, j, k],
                        nearest[i, back_j, k],
                    ):
                        if foot >= 0 and foot != best:
                            x, y = feet[foot, 0] - np.float32(i), feet[foot, 1] - np.float32(j)
                            z = feet[foot, 2] - np.float32(k)
                            square = x * x + y * y + z * z
                            if square < least:
                                best, least = foot, square
                    nearest[i, j, k], squares[i, j, k], previous = best, least, best
