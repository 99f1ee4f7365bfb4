"""Shape-based interpolation: the outline of a mask between thick slices."""

import numpy as np

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.masks import half_width


def between_slices(mask: np.ndarray, spacing: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A field at fractional `positions` along axis 0 that is positive inside `mask`.

    It is a cubic spline through each slice's signed distance to its own outline.
    """
    from scipy.interpolate import CubicSpline

    mask = np.ascontiguousarray(mask)
    # A sheet is never deep inside, so long distances outside would eat it away between slices.
    reach = max(min(2 * spacing[0], half_width(mask, spacing, (1, 2))), spacing[1:].max() / 2)
    distances = np.full(mask.shape, reach**2, np.float32)
    _outline_distances(mask, spacing[1], spacing[2], reach, distances)
    np.sqrt(distances, out=distances)
    np.negative(distances, out=distances, where=~mask)
    spline = CubicSpline(np.arange(len(mask)), np.eye(len(mask)), bc_type="natural")
    return np.tensordot(spline(positions).astype(np.float32), distances, 1)


@kernel
def _outline_distances(
    mask: np.ndarray, height: float, width: float, reach: float, squares: np.ndarray
) -> None:
    """Lower `squares` to the squared in-plane distance to the outline, where that is in reach."""
    slices, rows, columns = mask.shape
    tall, wide = int(reach / height) + 1, int(reach / width) + 1
    for s in range(slices):
        for i in range(rows):
            for j in range(columns):
                for down in range(2):
                    k, m = i + down, j + 1 - down
                    if k == rows or m == columns or mask[s, i, j] == mask[s, k, m]:
                        continue
                    for y in range(max(k - tall, 0), min(i + tall + 1, rows)):
                        rise = (y - (i + k) / 2) * height
                        for x in range(max(m - wide, 0), min(j + wide + 1, columns)):
                            run = (x - (j + m) / 2) * width
                            squares[s, y, x] = min(squares[s, y, x], rise * rise + run * run)
