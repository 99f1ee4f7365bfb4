"""Cartilage thickness over a bone's vertices, and which vertex each cartilage voxel lies on."""

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.geometry.masks import label_boxes
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.model.cartilage import labelled_thickness
from napari_kneeasm.runner.executors import cores

_STRAY = 10.0  # mm from its bone, unless the cartilage is thicker.
_REACH = 20.0  # mm; far beyond any cartilage, so that a wrong label is measured as it is.
_VALUES = {bone: KNEE[name].value for bone, name in KNEE.cartilage_of.items()}

type Box = tuple[slice, ...]


def cartilage_boxes(labels: Volume) -> dict[str, Box]:
    """By bone, the voxels around its cartilage, if it has any."""
    boxes = label_boxes(labels.array, 1 + (3 / labels.spacing).astype(int))
    return {name: boxes[value] for name, value in _VALUES.items() if value in boxes}


def with_thickness(labels: Volume, name: str, bone: Surface, box: Box | None = None) -> Surface:
    """`bone` with `thickness` in mm and the `covered` share of the area around each vertex.

    Each is the mean of a ray from every face at the vertex, which evens out the voxels' steps.
    Both are NaN where the field of view cuts the bone or its cartilage.
    """
    corners = bone.vertices[bone.faces]
    starts = ((corners + corners.mean(axis=1, keepdims=True)) / 2).reshape(-1, 3)
    part = _cropped(labels, box or cartilage_boxes(labels)[name])
    near = np.flatnonzero(part.contains(starts).reshape(-1, 3).any(axis=1))
    rays = Surface(starts, np.arange(len(starts)).reshape(-1, 3)).with_faces(near)
    lengths, cut = np.zeros((2, *bone.faces.shape))
    if near.size:
        lengths[near] = labelled_thickness(part, name, rays, _REACH).reshape(-1, 3)
    tips = rays.vertices + lengths[near].reshape(-1, 1) * rays.normals
    cut[near] = ~labels.contains(tips).reshape(-1, 3)
    areas = np.linalg.norm(bone.area_vectors, axis=1, keepdims=True) / 3

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(bone.faces.ravel(), (values * areas).ravel(), len(bone.vertices))
        return sums / np.maximum(bone.vertex_areas, 1e-12)

    seen = bone.values.get("seen", True) & labels.contains(bone.vertices) & (mean(cut) == 0)
    thickness, covered = (np.where(seen, mean(each), np.nan) for each in (lengths, lengths > 0))
    return bone.with_values(thickness=thickness, covered=covered, seen=seen)


def voxel_owners(
    labels: Volume, name: str, bone: Surface, box: Box
) -> tuple[np.ndarray, np.ndarray]:
    """The (M, 3) indices of the voxels of a bone's cartilage, and the vertex nearest to each."""
    voxels = np.argwhere(labels.array[box] == _VALUES[name])
    voxels += [each.start for each in box]
    tree = cKDTree(bone.vertices)
    farthest = max(_STRAY, 1.2 * np.nan_to_num(bone.values["thickness"]).max())
    gaps, owners = tree.query(
        labels.to_world(voxels), distance_upper_bound=farthest, workers=cores()
    )
    return voxels[np.isfinite(gaps)], owners[np.isfinite(gaps)]


def _cropped(labels: Volume, box: Box) -> Volume:
    return Volume(labels.array[box], labels.affine @ affine(shift=[each.start for each in box]))
