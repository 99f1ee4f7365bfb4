"""The one place where LPS millimetres meet napari's coordinates.

napari slices and paints only along a layer's own axes, so a layer never carries a file's affine.
Its array is reordered, it gets a scale and a shift, and a `Frame` remembers the way back.

"Viewer" coordinates are napari's world: toward the user, down and right, which is right-handed.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_kneeasm.geometry.contours import above_zero
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine, apply, mirrors, unit
from napari_kneeasm.geometry.volume import Volume

# The LPS directions that point toward the user, down and right, as radiologists view each plane.
PLANES = {
    "sagittal": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "coronal": np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]),
    "axial": np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]]),
}
IDENTITY_HEADER = np.eye(3)[::-1]  # Slice, row and column run along z, y and x.
THICK_SLICES = 1.2  # Spacing, relative to the pixels', from which an axis counts as the slices'.


@dataclass(frozen=True, eq=False)
class Frame:
    """How a file's grid lies in the viewer.

    Attributes:
        shape, affine, header: The file's own, as in `Volume`.
        order: For each axis of the layer, the file's axis.
        flipped: The layer's axes that run against the file's.
        scale, translate: Of the layers that show a volume on this grid.
        origin: Shared by the volume that was opened and all that is made from it.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    scale: np.ndarray
    translate: np.ndarray
    order: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()
    header: Mapping[str, str] = field(default_factory=dict)
    origin: Hashable = field(default_factory=object)

    @classmethod
    def stored(cls, volume: Volume) -> Frame:
        """The array as it is stored, at its true spacing."""
        return cls(volume.shape, volume.affine, volume.spacing, np.zeros(3), header=volume.header)

    @classmethod
    def upright(cls, volume: Volume, plane: str | None = None) -> Frame:
        """Upright and not mirrored, in `plane` or else the plane of acquisition."""
        wanted = PLANES[plane or acquired_plane(volume.affine)]
        order, flipped = _closest_axes(unit(volume.affine[:3, :3].T), wanted)
        scale = volume.spacing[list(order)]
        frame = replace(cls.stored(volume), scale=scale, order=order, flipped=flipped)
        # With the scanner's origin kept, parallel grids of one visit line up.
        return replace(frame, translate=-frame.to_viewer[:3, 3])

    @classmethod
    def bare(cls, shape: tuple[int, ...], scale: ArrayLike, origin: Hashable = None) -> Frame:
        """For a plain z, y, x array, whose header says nothing about anatomy."""
        scale = np.asarray(scale, float)
        return cls(
            shape, affine(IDENTITY_HEADER * np.abs(scale)), scale, np.zeros(3), origin=origin
        )

    @property
    def layer_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def to_viewer(self) -> np.ndarray:
        """The 4 × 4 transform from LPS mm to the viewer."""
        reorder = affine(np.eye(3)[list(self.order)])
        for axis in self.flipped:
            reorder[axis] *= -1
            reorder[axis, 3] = self.layer_shape[axis] - 1
        return affine(np.diag(self.scale), self.translate) @ reorder @ np.linalg.inv(self.affine)

    @property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest voxel centre in the viewer, (2, 3)."""
        far = self.translate + self.scale * (np.array(self.layer_shape) - 1)
        return np.sort([self.translate, far], axis=0)

    @property
    def mesh_unit(self) -> float:
        """The millimetres in one unit of a Surface, Points or Vectors layer.

        napari's slider steps by the finest scale of any layer, so this is the coarsest spacing.
        """
        return float(np.abs(self.scale).max())

    def volume_placement(self) -> dict[str, Any]:
        """The arguments that put an Image or Labels layer in its place."""
        return {"scale": self.scale, "translate": self.translate, "units": ("mm",) * 3}

    def mesh_placement(self) -> dict[str, Any]:
        """The arguments that put a Surface, Points or Vectors layer in its place."""
        return {"scale": (self.mesh_unit,) * 3, "translate": (0, 0, 0), "units": ("mm",) * 3}

    def layer_array(self, volume: Volume) -> np.ndarray:
        """A volume on this grid as a layer's data; a view, not a copy."""
        return np.flip(volume.array.transpose(self.order), self.flipped)

    def volume(self, layer_array: ArrayLike) -> Volume:
        """A copy of a layer's data, on the file's own grid."""
        array = np.flip(np.asarray(layer_array), self.flipped).transpose(np.argsort(self.order))
        return Volume(array.copy(), self.affine, self.header)

    def layer_points(self, points: ArrayLike) -> np.ndarray:
        return apply(self.to_viewer, points) / self.mesh_unit

    def layer_surface(self, surface: Surface, *, trim: bool = False) -> Surface:
        """`trim` cuts it at the outer voxels; an overhang would shift the slider off the slices."""
        shown = surface.transformed(affine(1 / self.mesh_unit) @ self.to_viewer)
        if not trim:
            return shown
        low, high = self.bounds / self.mesh_unit
        for axis, (side, edge) in product(range(3), ((1, low), (-1, high))):
            depths = side * (shown.vertices[:, axis] - edge[axis])
            if depths.min() < 0 < depths.max():  # napari cannot show a surface without faces.
                shown = above_zero(shown, depths)
        return shown.with_vertices(shown.vertices.clip(low, high))

    def to_lps(self, layer: Any) -> np.ndarray:
        """The 4 × 4 transform from the data of any 3D layer in this frame to LPS mm."""
        return np.linalg.inv(self.to_viewer) @ placement(layer)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Which (N, 3) points in LPS mm lie within the outer voxel centres."""
        low, high = self.bounds
        positions = apply(self.to_viewer, points)
        return ((low <= positions) & (positions <= high)).all(axis=1)

    def nearest_slice(self, axis: int, position: float) -> float:
        """The viewer coordinate of the slice that napari shows when its slider is at `position`."""
        start, step = self.translate[axis], self.scale[axis]
        return float(start + step * np.round((position - start) / step))

    def view(
        self, plane: str | None = None, turns: int = 0
    ) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """napari's `dims.order` and `camera.orientation` that show a plane, turned clockwise."""
        toward, down, right = PLANES[plane or acquired_plane(self.affine)]
        for _ in range(turns % 4):
            down, right = right, -down
        axes = unit(np.linalg.inv(self.to_viewer)[:3, :3].T)
        order, flipped = _closest_axes(axes, np.array([toward, down, right]))
        names = [("towards", "away"), ("down", "up"), ("right", "left")]
        return order, tuple(pair[axis in flipped] for axis, pair in enumerate(names))


def placement(layer: Any) -> np.ndarray:
    """The 4 × 4 transform from a 3D layer's data to the viewer."""
    origin, *ends = (np.array(layer.data_to_world(each)) for each in np.eye(4, 3, -1))
    return affine((np.array(ends) - origin).T, origin)


def acquired_plane(grid_affine: np.ndarray) -> str:
    """The plane of the thick slices; else the stored one if the header is blank; else sagittal."""
    axes = grid_affine[:3, :3].T
    spacing = np.linalg.norm(axes, axis=1)
    if spacing.max() >= THICK_SLICES * np.median(spacing):
        normal = axes[spacing.argmax()]
        return max(PLANES, key=lambda plane: abs(PLANES[plane][0] @ normal))
    return "axial" if np.allclose(unit(axes), IDENTITY_HEADER) else "sagittal"


def _closest_axes(axes: np.ndarray, wanted: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The order and flips of `axes` (rows) that come closest to `wanted` without mirroring."""
    cosines = wanted @ axes.T
    order = max(permutations(range(3)), key=lambda each: np.abs(cosines[range(3), each]).sum())
    signs = np.where(cosines[range(3), order] < 0, -1, 1)
    if mirrors(axes[list(order)] * signs[:, None]):
        signs[0] *= -1
    return order, tuple(int(axis) for axis in np.flatnonzero(signs < 0))


# For meshes and points that belong to no scan.
NO_SCAN = Frame.upright(Volume(np.zeros((1, 1, 1)), np.eye(4)))
