"""An array of voxels with its place in the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import apply


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array and the affine that takes its indices, in the array's own order, to LPS mm.

    A volume read from a file has SimpleITK's order: slice, row, column. `header` holds what a
    writer needs to give a result the form of its input; nothing else reads it.
    """

    array: np.ndarray
    affine: np.ndarray
    header: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        matrix = np.array(self.affine, dtype=float)
        if self.array.ndim != 3:
            raise InputError(f"a volume needs 3 axes, but this array has shape {self.array.shape}")
        if (
            matrix.shape != (4, 4)
            or not np.isfinite(matrix).all()
            or abs(np.linalg.det(matrix[:3, :3])) < 1e-15
        ):
            raise InputError("a volume's affine must be a finite, invertible 4 × 4 matrix")
        object.__setattr__(self, "affine", matrix)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @cached_property
    def inverse(self) -> np.ndarray:
        """The affine from LPS mm to indices."""
        return np.linalg.inv(self.affine)

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres per step along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def corners(self) -> np.ndarray:
        """The (8, 3) world positions of the corner voxels."""
        return self.to_world(np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1))

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        return apply(self.affine, indices)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        return apply(self.inverse, points)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Which (N, 3) points lie in the field of view."""
        inside = abs(self.to_index(points) + (1 - np.array(self.shape)) / 2) * 2 <= self.shape
        return inside[..., 0] & inside[..., 1] & inside[..., 2]

    def with_array(self, array: np.ndarray) -> Volume:
        """Other voxels on the same grid, with the same header."""
        return replace(self, array=array)

    def same_grid(self, other: Volume) -> bool:
        """Whether the two have the same voxels in the same places, to a tenth of a voxel."""
        tolerance = 0.1 * self.spacing.min()
        return self.shape == other.shape and np.allclose(self.corners, other.corners, 0, tolerance)
