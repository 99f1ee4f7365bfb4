"""Labels saved on another grid than their image."""

import numpy as np

from napari_kneeasm.anatomy.structures import structures_of, with_structures
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.volume import Volume


def on_grid(labels: Volume, grid: Volume, grid_name: str = "the image") -> Volume:
    """`labels` on `grid`, if they are that grid reordered, cropped, padded or resampled."""
    quality = "estimated", "uncertainty"
    header = {key: text for key, text in grid.header.items() if key not in quality}
    header |= {key: text for key, text in labels.header.items() if key in quality}
    grid = with_structures(Volume(grid.array, grid.affine, header), structures_of(labels))
    if labels.same_grid(grid):
        return grid.with_array(labels.array)
    to_labels = labels.inverse @ grid.affine
    if not (_same_field_of_view(labels, grid) or _cropped_or_padded(labels, grid, to_labels)):
        raise InputError(
            f"the labels ({_described(labels)}) do not match {grid_name} ({_described(grid)})"
        )
    from scipy import ndimage

    array = ndimage.affine_transform(
        labels.array, to_labels, output_shape=grid.shape, order=0, mode="grid-constant"
    )
    return grid.with_array(array)


def _same_field_of_view(labels: Volume, grid: Volume) -> bool:
    """Whether each corner has its match, to within the coarser voxel, in a different sampling."""
    if labels.shape == grid.shape and np.allclose(
        labels.affine[:3, :3], grid.affine[:3, :3], 0, 0.01
    ):
        return False
    apart = np.linalg.norm(labels.corners[:, None] - grid.corners, axis=2).min(axis=1)
    return bool(apart.max() <= max(np.linalg.norm(each.spacing) for each in (labels, grid)))


def _cropped_or_padded(labels: Volume, grid: Volume, to_labels: np.ndarray) -> bool:
    corners = labels.to_index(grid.corners)
    aligned = np.allclose(corners, corners.round(), atol=0.1)
    same_voxels = np.allclose(np.sort(abs(to_labels[:3, :3])), [0, 0, 1], atol=0.01)
    nested = grid.contains(labels.corners).all() or labels.contains(grid.corners).all()
    return bool(aligned and same_voxels and nested)


def _described(volume: Volume) -> str:
    size = " × ".join(map(str, volume.shape[::-1]))
    spacing = " × ".join(f"{each:.3g}" for each in volume.spacing[::-1])
    first, last = (", ".join(f"{x:.1f}" for x in corner) for corner in volume.corners[[0, -1]])
    return f"{size} voxels of {spacing} mm, from {first} to {last}"
