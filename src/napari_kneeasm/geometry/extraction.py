"""Labels to surfaces."""

from collections.abc import Iterable

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.masks import bounding_box
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.slices import between_slices
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import adjacency, capped, face_volumes, pieces
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.settings.surface import SurfaceSettings
from napari_kneeasm.structures import LABELS

_ISLAND = 0.01  # a piece with less than this share of the volume is stray


def label_surfaces(
    labels: Volume, settings: SurfaceSettings, structures: Iterable[str] | None = None
) -> dict[str, Surface]:
    """The surface of each of `structures` (default: all) that `labels` holds."""
    names = LABELS if structures is None else structures
    masks = ((name, labels.with_array(labels.array == LABELS[name])) for name in names)
    return {name: mask_surface(mask, settings) for name, mask in masks if mask.array.any()}


def mask_surface(mask: Volume, settings: SurfaceSettings) -> Surface:
    """The smooth surface of a mask, open where the field of view cuts it."""
    inside = mask.array.astype(bool, copy=False)
    if not inside.any() or inside.all():
        raise InputError("the mask has no surface: it is empty, or fills the whole volume")
    surface = _contour(inside, mask.spacing)
    if settings.clean:
        surface = _cleaned(surface)
    surface = _smoothed(surface, mask, settings.smoothing).transformed(mask.affine)
    return remesh(surface, settings.edge_length) if settings.edge_length else surface


def _contour(mask: np.ndarray, spacing: np.ndarray) -> Surface:
    """Marching cubes, in voxel indices, out to the walls of the field of view."""
    from skimage.measure import marching_cubes

    box = bounding_box(mask, margin=1)
    thick = int(spacing.argmax())
    interpolate = spacing[thick] > 2 * spacing.min() and mask.shape[thick] > 1
    field, places = mask[box], []
    for axis, (span, size) in enumerate(zip(box, mask.shape, strict=True)):
        walls = int(span.start == 0), int(span.stop == size)
        parts = 1
        if interpolate and axis == thick:
            parts = max(round(spacing[thick] / max(1.5 * spacing.min(), 1.0)), 1)
        else:
            field = np.pad(field, [walls if k == axis else (0, 0) for k in range(3)], "edge")
        steps = np.arange((span.start - walls[0]) * parts, (span.stop - 1 + walls[1]) * parts + 1)
        places.append(np.unique(np.clip(steps / parts, -0.5, size - 0.5)))
    if interpolate:
        order = [thick, *(k for k in range(3) if k != thick)]
        field = between_slices(
            field.transpose(order), spacing[order], places[thick] - box[thick].start
        )
        field = np.moveaxis(field, 0, thick)
    level = 0.0 if interpolate else 0.5
    vertices, faces, *_ = marching_cubes(
        field, level, method="lorensen", gradient_direction="ascent"
    )
    indices = [np.interp(vertices[:, k], np.arange(len(at)), at) for k, at in enumerate(places)]
    return Surface(np.column_stack(indices), faces)


def _cleaned(surface: Surface) -> Surface:
    """Without islands, and without the walls of holes, which enclose a negative volume."""
    solid = capped(surface)
    piece = pieces(solid)
    volumes = np.bincount(piece, face_volumes(solid))
    keep = volumes >= _ISLAND * volumes.max()
    return surface.with_faces(keep[piece[: len(surface.faces)]]) if keep.any() else surface


def _smoothed(surface: Surface, grid: Volume, sigma: float) -> Surface:
    """Blur the vertices along the surface by `sigma` mm, then undo the shrinkage.

    Blurring the voxels instead would merge the two sides of thin cartilage and erase it.
    """
    if not sigma:
        return surface
    points = surface.vertices
    sides = points[surface.faces[:, 0]] - points[surface.faces[:, 1]]
    # Moving all the way to the neighbours' mean adds this variance along each tangent.
    variance = np.mean(sides**2, axis=0) @ grid.spacing**2 / 2
    steps = int(np.ceil(sigma**2 / variance / 0.7))
    rate = sigma**2 / variance / steps
    neighbours = adjacency(surface)
    degrees = np.diff(neighbours.indptr)
    neighbours.data *= np.repeat(rate / degrees, degrees)
    on_wall = np.nonzero((points == -0.5) | (points == np.array(grid.shape) - 0.5))

    def blurred(moved: np.ndarray) -> np.ndarray:
        for _ in range(steps):
            moved = neighbours @ moved + (1 - rate) * moved
            moved[on_wall] = points[on_wall]
        return moved

    once = blurred(points)
    return surface.with_vertices(2 * once - blurred(once))
