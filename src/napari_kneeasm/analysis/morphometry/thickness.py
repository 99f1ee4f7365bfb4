"""Cartilage thickness over a bone's vertices, and which vertex each cartilage voxel lies on."""

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.geometry.masks import bounding_box
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.segmentation.cartilage import labelled_thickness
from napari_kneeasm.structures import CARTILAGE_OF, LABELS

_FARTHEST = 10.0  # mm from its bone; cartilage beyond that is stray.


def with_thickness(labels: Volume, name: str, bone: Surface) -> Surface:
    """`bone` with `thickness` in mm and the `covered` share of the area around each vertex.

    Each is the mean of a ray from every face at the vertex, which evens out the voxels' steps.
    Both are NaN where the field of view cuts the bone or its cartilage.
    """
    corners = bone.vertices[bone.faces]
    starts = ((corners + corners.mean(axis=1, keepdims=True)) / 2).reshape(-1, 3)
    part = _around(labels, LABELS[CARTILAGE_OF[name]])
    near = np.flatnonzero(part.contains(starts).reshape(-1, 3).any(axis=1))
    rays = Surface(starts, np.arange(len(starts)).reshape(-1, 3)).with_faces(near)
    lengths, cut = np.zeros((2, *bone.faces.shape))
    lengths[near] = labelled_thickness(part, name, rays).reshape(-1, 3)
    tips = rays.vertices + lengths[near].reshape(-1, 1) * rays.normals
    cut[near] = ~labels.contains(tips).reshape(-1, 3)
    areas = np.linalg.norm(bone.area_vectors, axis=1, keepdims=True) / 3

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(bone.faces.ravel(), (values * areas).ravel(), len(bone.vertices))
        return sums / np.maximum(bone.vertex_areas, 1e-12)

    seen = bone.values.get("seen", True) & labels.contains(bone.vertices) & (mean(cut) == 0)
    thickness, covered = (np.where(seen, mean(each), np.nan) for each in (lengths, lengths > 0))
    return bone.with_values(thickness=thickness, covered=covered, seen=seen)


def voxel_owners(labels: Volume, name: str, bone: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the voxels of a bone's cartilage, and the vertex nearest to each."""
    voxels = np.flatnonzero(labels.array == LABELS[CARTILAGE_OF[name]])
    points = labels.to_world(np.column_stack(np.unravel_index(voxels, labels.shape)))
    gaps, owners = cKDTree(bone.vertices).query(points, distance_upper_bound=_FARTHEST)
    return voxels[np.isfinite(gaps)], owners[np.isfinite(gaps)]


def _around(labels: Volume, value: int) -> Volume:
    box = bounding_box(labels.array == value, 1 + (3 / labels.spacing).astype(int))
    return Volume(labels.array[box], labels.affine @ affine(shift=[each.start for each in box]))
