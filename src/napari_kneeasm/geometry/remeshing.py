"""Isotropic remeshing: split long edges, collapse short ones, flip, and relax on the surface."""

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.edge_edits import collapse_edges, flip_edges, split_edges
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_edges

MAX_VERTICES = 2_000_000
_ROUNDS = 8


def remesh(surface: Surface, edge_length: float | np.ndarray) -> Surface:
    """The same shape, topology and borders in near-equilateral triangles, without `values`.

    `edge_length` is in mm: one number, or one for each vertex of `surface`.
    """
    wanted = np.broadcast_to(edge_length, len(surface.vertices)).astype(float)
    if not (wanted > 0).all() or (surface.vertex_areas / wanted**2).sum() > 0.87 * MAX_VERTICES:
        raise InputError(
            f"an edge length of {wanted.min():g} mm needs more than {MAX_VERTICES:,} vertices"
        )
    index = SurfaceIndex(surface)
    rim = border_edges(surface.faces)
    rim_index = SurfaceIndex(Surface(surface.vertices, rim[:, [0, 1, 1]])) if len(rim) else None
    mesh = Surface(surface.vertices, surface.faces, {"length": wanted})
    for _ in range(_ROUNDS):
        mesh = flip_edges(collapse_edges(split_edges(mesh)))
        for _ in range(2):
            found = index.closest(_relaxed(mesh, rim_index))
            lengths = np.einsum("nk,nk->n", found.weights, wanted[surface.faces[found.faces]])
            mesh = Surface(found.points, mesh.faces, {"length": lengths})
    return Surface(mesh.vertices, mesh.faces)


def _relaxed(mesh: Surface, rim_index: SurfaceIndex | None) -> np.ndarray:
    """Each vertex slid to the middle of its faces, or along the border that it lies on."""
    points, faces = mesh.vertices, mesh.faces
    weights = np.linalg.norm(mesh.area_vectors, axis=1) + 1e-12
    weights /= mesh.values["length"][faces].mean(axis=1) ** 2
    weighted = np.column_stack([points[faces].mean(axis=1) * weights[:, None], weights])
    sums = np.column_stack([np.bincount(faces.ravel(), np.repeat(each, 3)) for each in weighted.T])
    moves = sums[:, :3] / sums[:, 3:] - points
    moved = points + moves - mesh.normals * np.einsum("ij,ij->i", moves, mesh.normals)[:, None]
    if rim_index is not None:
        start, end = border_edges(faces).T
        moved[start] = points[start] / 2 + points[end] / 4
        moved[end] += points[start] / 4
        moved[start] = rim_index.closest(moved[start]).points
    return moved
