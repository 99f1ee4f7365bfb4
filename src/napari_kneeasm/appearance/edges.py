"""Find where a knee may be, by matching the scan's edges to the mean shape's normals.

Both are tensors (d dᵀ less its trace), so it does not matter which side of an edge is bright.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.sampling import binned
from napari_kneeasm.geometry.transforms import affine, unit
from napari_kneeasm.geometry.volume import Volume

_EDGE_VOXEL, _CELL = 1.6, 4.2  # mm
_MOST_CELLS = 120_000  # A view wider than two knees gets larger cells, which bounds the time.
_NEAR_START, _OTHER_KNEE = 15.0, 75.0  # mm
_APART = 25.0  # mm between peaks that count as different places.


def _tensors(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Iterator[np.ndarray]:
    """The five independent parts of d dᵀ less its trace, scaled so that dot products hold."""
    yield from (2 * a * b for a, b in ((x, y), (x, z), (y, z)))
    yield x * x - y * y
    yield (x * x + y * y - 2 * z * z) * 3**-0.5


@dataclass(frozen=True, eq=False)
class EdgeMap:
    """A scan's (5, ...) edge tensors on a coarse grid, whose array says where the joint may be."""

    tensors: np.ndarray
    allowed: Volume

    @classmethod
    def of(cls, scan: Scan) -> EdgeMap:
        cell = max(_CELL, np.cbrt(scan.volume.voxel_volume * scan.volume.array.size / _MOST_CELLS))
        image = scan.at(_EDGE_VOXEL * float(cell / _CELL))
        slopes = np.gradient(np.sqrt(image.array), *map(float, image.spacing))
        cells = np.stack([binned(image.with_array(each), cell).array for each in _tensors(*slopes)])
        energy = binned(image.with_array(np.asarray(sum(each * each for each in slopes))), cell)
        local = 0.5 * energy.array + 0.5 * ndimage.uniform_filter(energy.array, 3)
        everywhere = energy.with_array(np.ones(energy.shape, bool))
        return cls(cells / (local + 0.1 * local.mean() + 1e-12), everywhere)

    def near(self, point: Sequence[float]) -> EdgeMap:
        close = self._within(self.allowed.to_index(point), _NEAR_START)
        if not close.any():
            raise InputError(f"the start point {point} is outside the scan; it is in LPS mm")
        return replace(self, allowed=self.allowed.with_array(close))

    def away_from(self, point: np.ndarray) -> EdgeMap:
        close = self._within(self.allowed.to_index(point), _OTHER_KNEE)
        return replace(self, allowed=self.allowed.with_array(~close))

    def places(
        self, points: np.ndarray, normals: np.ndarray, count: int
    ) -> list[tuple[float, np.ndarray]]:
        """The best `count` shifts of oriented `points`, each with its score."""
        axes = self.allowed.affine[:3, :3]
        offsets = np.rint(points @ np.linalg.inv(axes).T).astype(np.int64)
        weights = np.stack([*_tensors(*unit(axes.T) @ normals.T)], axis=1, dtype=np.float32)
        # With blank cells after each row, a plane can be walked as one long row.
        (planes, rows, columns), blank = self.allowed.shape, np.abs(offsets[:, 2]).max()
        padded = np.zeros((planes, 5, rows, columns + blank), np.float32)
        padded[..., :columns] = self.tensors.swapaxes(0, 1)
        sums = np.zeros_like(padded[:, 0], order="C")
        steps = offsets @ np.array([[1, 0], [0, columns + blank], [0, 1]])
        flat = padded.reshape(planes, 5, -1)
        _correlate(flat, steps, weights / len(points), sums.reshape(planes, -1))
        scores = np.where(self.allowed.array, sums[..., :columns], -np.inf)
        found: list[tuple[float, np.ndarray]] = []
        while len(found) < count and np.isfinite(best := scores.max()):
            peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
            found.append((float(best), affine(shift=self.allowed.to_world(peak))))
            scores[self._within(peak, _APART)] = -np.inf
        return found

    def _within(self, index: np.ndarray, radius: float) -> np.ndarray:
        grid = self.allowed
        axes = zip(np.indices(grid.shape, sparse=True), index, grid.spacing, strict=True)
        return np.asarray(
            sum(((at - centre) * step) ** 2 for at, centre, step in axes) <= radius**2
        )


@kernel
def _correlate(
    tensors: np.ndarray, offsets: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> None:
    """Of flattened planes, with (P, 2) `offsets` between planes and within one."""
    planes, size = scores.shape
    for other in range(planes):  # Outermost, so that its tensors stay in the cache.
        for p in range(len(offsets)):
            i, shift = other - offsets[p, 0], offsets[p, 1]
            if 0 <= i < planes:
                a, b, c, d, e = weights[p]
                # Unsigned indices spare the check for negative ones, so the loop vectorises.
                here, there = np.uint64(max(-shift, 0)), np.uint64(max(shift, 0))
                sums, own = scores[i], tensors[other]
                for n in range(np.uint64(max(size - abs(shift), 0))):
                    k = there + np.uint64(n)
                    sums[here + np.uint64(n)] += (
                        a * own[0, k]
                        + b * own[1, k]
                        + c * own[2, k]
                        + d * own[3, k]
                        + e * own[4, k]
                    )
