"""Lay a warped template onto its bone, and say how well it lies there."""

from dataclasses import dataclass

import numpy as np

from napari_kneeasm.correspondence.alignment import sample
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import half_edges, laplacian
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.shape.freeform import smooth_field

_FLAG_FOLDED = 2.0  # %
_FLAG_DISTORTION = 0.22  # The same bone gives 0.05 to 0.2, another bone 0.24 or more.


@dataclass(frozen=True, eq=False)
class Match:
    """The template on one bone.

    Attributes:
        surface: In the bone's own coordinates. Where the value `seen` is false, it is an estimate.
        residual: Mean of the two one-way mean distances in mm, over what both surfaces show.
        folded: Percentage of the seen faces that face away from the bone's surface.
        mirrored: Whether the bone is of the other side than the template.
        distortion: Standard deviation of the logarithm of the seen edges' stretch. Any bone can be
            given a small residual; only the template's own kind gets one without stretching.
    """

    surface: Surface
    residual: float
    folded: float
    mirrored: bool
    flagged: bool
    distortion: float = 0.0

    @property
    def seen(self) -> np.ndarray:
        return self.surface.values["seen"]


def settle(warped: Surface, target: Target) -> Surface:
    """Close the remaining gap by ever less stiff moves, and mark which vertices are `seen`."""
    neighbours = laplacian(warped)
    degrees = neighbours.diagonal()[:, None]
    surface = warped
    for stiffness in (1.0, 0.15):
        closest = target.index.closest(surface.vertices)
        facing = np.einsum(
            "ni,ni->n", surface.normals, target.normals_at(closest.faces, closest.weights)
        )
        weights = (
            ~closest.on_border * np.maximum(facing, 0) ** 2 / (1 + (closest.distances / 3) ** 2)
        )
        gaps = closest.points - surface.vertices
        moves = [smooth_field(neighbours, gap, weights, stiffness) for gap in gaps.T]
        surface = surface.with_vertices(surface.vertices + np.column_stack(moves))
        # Share each move's sideways part with the neighbours, which undoes beginning folds.
        kinks = neighbours @ (surface.vertices - warped.vertices) / degrees
        kinks -= surface.normals * np.einsum("ni,ni->n", kinks, surface.normals)[:, None]
        surface = surface.with_vertices(surface.vertices - 0.5 * kinks)
    closest = target.index.closest(surface.vertices)
    seen = ~closest.on_border
    lands = seen & (closest.distances < 1.5)
    surface = surface.with_vertices(np.where(lands[:, None], closest.points, surface.vertices))
    return _straddling(surface, target, lands).with_values(seen=seen)


def _straddling(surface: Surface, target: Target, landed: np.ndarray) -> Surface:
    """Flat faces between vertices on a curved bone cut corners; lift them to lie across it."""
    faces = surface.faces[landed[surface.faces].all(axis=1)]
    centres = surface.vertices[faces].mean(axis=1)
    gaps = (target.index.closest(centres).points - centres).repeat(3, axis=0)
    corners, count = faces.ravel(), len(landed)
    lifts = np.einsum("ni,ni->n", gaps, surface.normals[corners])
    lifts = np.bincount(corners, lifts, count) / np.maximum(np.bincount(corners, None, count), 1)
    return surface.with_vertices(surface.vertices + 0.75 * lifts[:, None] * surface.normals)


def judge(
    surface: Surface, target: Target, template: Surface, *, mirrored: bool, flag_residual: float
) -> Match:
    """Measure a settled surface against its bone, and against the template that it was."""
    seen = surface.values["seen"]
    faces = seen[surface.faces].all(axis=1)
    if not faces.any():
        return Match(surface, np.inf, 0.0, mirrored, True, np.inf)
    # Face centres, because the vertices were put on the surface and would prove nothing.
    faces = np.flatnonzero(faces)[:: 1 + faces.sum() // 4000]
    onto = target.index.closest(surface.vertices[surface.faces[faces]].mean(axis=1))
    areas = np.linalg.norm(surface.area_vectors[faces], axis=1)
    back = SurfaceIndex(surface).closest(target.surface.vertices[sample(target.surface, 2000)])
    covered = back.distances[~back.on_border] if not back.on_border.all() else back.distances
    residual = float(np.average(onto.distances, weights=areas) + covered.mean()) / 2
    facing = unit(surface.area_vectors[faces]) * target.normals_at(onto.faces, onto.weights)
    folded = 100 * float(np.mean(facing.sum(axis=1) < 0))
    start, end = half_edges(template.faces[faces]).T
    now, before = (
        np.linalg.norm(each.vertices[start] - each.vertices[end], axis=1) + 1e-3
        for each in (surface, template)
    )
    distortion = float(np.std(np.log(now / before)))
    flagged = residual > flag_residual or folded > _FLAG_FOLDED or distortion > _FLAG_DISTORTION
    return Match(surface, residual, folded, mirrored, flagged, distortion)
