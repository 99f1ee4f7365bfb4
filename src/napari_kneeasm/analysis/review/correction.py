"""Correct labels by clicking where a boundary should be."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.extraction import mask_surface
from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import laplacian
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.settings.study import CorrectionSettings
from napari_kneeasm.settings.surface import SurfaceSettings
from napari_kneeasm.shape.freeform import continued
from napari_kneeasm.structures import BONES, CARTILAGE_OF, LABELS

Boundary = Literal["bone", "cartilage"]

_FARTHEST = 20.0  # mm between a click and the boundary that it moves.
_WIDENING = 1.5  # mm of reach for each mm of the move.


def correct(
    labels: Volume,
    clicks: ArrayLike,
    boundary: Boundary = "bone",
    settings: CorrectionSettings | None = None,
    *,
    held: ArrayLike = (),
    **changes: Any,
) -> Volume:
    """`labels` with the nearest boundary refitted through each of `clicks`, in LPS mm, in turn.

    Only voxels that the moving surface sweeps over change, so anything painted elsewhere stays.

    Args:
        boundary: That of a bone, whose cartilage keeps its outer surface; or that outer surface.
        held: Earlier clicks, at which the boundary stays.
    """
    settings = (settings or CorrectionSettings()).changed(**changes)
    if boundary not in ("bone", "cartilage"):
        raise InputError(f"boundary must be bone or cartilage, not {boundary!r}")
    points, earlier = np.atleast_2d(np.asarray(clicks, float)), list(np.reshape(held, (-1, 3)))
    if points.shape[1:] != (3,):
        raise InputError("a click is three numbers: x, y and z in LPS millimetres")
    labels = labels.with_array(labels.array.copy())
    for click in points:
        if not labels.contains(click):
            raise InputError(f"the click at {click.round(1).tolist()} is outside the scan")
        _refit(labels, click, earlier, boundary, settings.reach)
        earlier.append(click)
    return labels


def _refit(
    labels: Volume, click: np.ndarray, held: Sequence[np.ndarray], boundary: Boundary, reach: float
) -> None:
    name, gap = _nearest_bone(_around(labels, click, _FARTHEST), click, boundary)
    bone, cartilage = LABELS[name], LABELS[CARTILAGE_OF[name]]
    part = _around(labels, click, reach + (1 + _WIDENING) * gap + 5)
    voxels = part.array
    solid = voxels == bone
    if boundary == "cartilage":
        solid |= voxels == cartilage
    surface = mask_surface(part.with_array(solid), SurfaceSettings(clean=False))
    bent = _through(surface, click, held, reach)
    before, after = (rasterise({1: each}, part).array > 0 for each in (surface, bent))
    gained, lost = after & ~before, before & ~after
    if boundary == "cartilage":
        voxels[gained & (voxels == 0)] = cartilage
        voxels[lost & (voxels == cartilage)] = 0
    else:
        lost &= voxels == bone
        voxels[lost] = _beyond(part, surface, np.argwhere(lost), cartilage)
        voxels[gained & ~np.isin(voxels, [LABELS[each] for each in BONES])] = bone


def _through(
    surface: Surface, click: np.ndarray, held: Sequence[np.ndarray], reach: float
) -> Surface:
    """Bent as little as possible to pass through `click`; still at `held` and beyond `reach`."""
    closest = SurfaceIndex(surface).closest(click)
    foot, gap = closest.points[0], closest.distances[0]
    apart = np.linalg.norm(surface.vertices - foot, axis=1)
    known, shares = apart > reach + _WIDENING * gap, np.zeros((len(apart), 1))
    for point in held:
        # A second click on the same place overrules the first.
        if np.linalg.norm(point - foot) > 3:
            known |= np.linalg.norm(surface.vertices - point, axis=1) < 1.2
    grip = apart <= max(apart.min(), 0.5 * gap)
    known[grip], shares[grip] = True, 1
    bending = laplacian(surface)
    shares = continued(bending @ bending, shares, known).clip(0, 1)
    return surface.with_vertices(surface.vertices + shares * (click - foot))


def _nearest_bone(part: Volume, click: np.ndarray, boundary: Boundary) -> tuple[str, float]:
    """The bone whose `boundary` is nearest to `click`, and about how far that is."""
    gaps = {}
    here = tuple(np.rint(part.to_index(click)).astype(int).clip(0, np.array(part.shape) - 1))
    for name, cartilage in CARTILAGE_OF.items():
        solid = part.array == LABELS[name]
        if boundary == "cartilage":
            solid |= part.array == LABELS[cartilage]
        other = ~solid if solid[here] else solid
        if other.any():
            edge = np.zeros_like(other)
            for axis in range(3):
                steps = np.diff(other, axis=axis, prepend=other.take([0], axis))
                edge |= steps
            gaps[name] = np.linalg.norm(part.to_world(np.argwhere(edge)) - click, axis=1).min()
    name = min(gaps, key=gaps.__getitem__, default="")
    if not name or gaps[name] > _FARTHEST:
        raise InputError(f"there is no boundary within {_FARTHEST:g} mm of the click")
    return name, float(gaps[name])


def _beyond(part: Volume, surface: Surface, indices: np.ndarray, cartilage: int) -> np.ndarray:
    """What takes the place of bone at `indices`: its cartilage if that lay on it, else nothing."""
    nearest = cKDTree(surface.vertices).query(part.to_world(indices))[1]
    outside = part.to_index(surface.vertices[nearest] + 0.7 * surface.normals[nearest])
    cells = np.rint(outside).astype(int).clip(0, np.array(part.shape) - 1)
    return np.where(part.array[tuple(cells.T)] == cartilage, cartilage, 0)


def _around(labels: Volume, point: np.ndarray, radius: float) -> Volume:
    """A view of the voxels within `radius` mm along each axis."""
    centre, half = labels.to_index(point), radius / labels.spacing + 1
    low, high = np.maximum(centre - half, 0).astype(int), (centre + half + 1).astype(int)
    box = tuple(map(slice, low, high))
    return Volume(labels.array[box], labels.affine @ affine(shift=low))
