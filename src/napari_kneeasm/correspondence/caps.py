"""Flat caps: what closes a mesh where its bone was cut, and is not bone surface."""

import numpy as np

from napari_kneeasm.correspondence.alignment import by_area
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import pieces
from napari_kneeasm.geometry.transforms import unit

_FLAT = 0.5  # mm within which a cap lies in its plane.
_PARALLEL = np.cos(np.radians(10))
_DEPTH = 4.0  # mm; of the surface this near to the plane,
_SHARE = 0.4  # so much is flat at a cap. On a ball it is an eighth, on a rod's side a quarter.
_LEAST_AREA = 50.0  # mm²
_BEVEL = 1.5  # mm by which smoothing rounds a cap's rim.


def without_caps(surface: Surface) -> Surface:
    """`surface`, opened where it has flat caps."""
    caps = cap_faces(surface)
    return surface.with_faces(~caps) if caps.any() else surface


def cap_faces(surface: Surface) -> np.ndarray:
    """Which faces belong to a flat, sharp-rimmed end on which their piece could stand."""
    centres = np.einsum("fci->fi", surface.vertices[surface.faces]) / 3 - surface.centre
    normals, areas = unit(surface.area_vectors), np.linalg.norm(surface.area_vectors, axis=1)
    piece, caps = pieces(surface), np.zeros(len(areas), bool)
    for number in np.flatnonzero(np.bincount(piece, areas) > 4 * _LEAST_AREA):
        own = np.flatnonzero(piece == number)
        caps[own] = _caps(centres[own], normals[own], areas[own])
    # A thin plate is all cap, and no bone with an end.
    return caps & (areas[caps].sum() < 0.6 * areas.sum())


def _caps(centres: np.ndarray, normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    few = by_area(areas, 800)
    heights = normals[few] @ centres[few].T
    heights -= heights.diagonal()[:, None]
    outermost = heights.max(axis=1) < 2 * _FLAT
    heights, likely = heights[outermost], few[outermost]
    flat = (heights > -_FLAT) & (normals[likely] @ normals[few].T > _PARALLEL)
    shares = flat.sum(axis=1) / ((heights > -_DEPTH).sum(axis=1) + 1)
    caps = np.zeros(len(areas), bool)
    for face in likely[shares > 0.8 * _SHARE]:
        if caps[face]:
            continue
        centre, normal = centres[face], normals[face]
        for _ in range(2):
            heights = (centres - centre) @ normal
            weights = areas * (np.abs(heights) < _FLAT) * (normals @ normal > _PARALLEL)
            area = weights.sum() + 1e-9
            centre, normal = weights @ centres / area, unit(weights @ normals)
        if area > max(_LEAST_AREA, _SHARE * areas[heights > -_DEPTH].sum()):
            caps |= heights > -_BEVEL
    return caps
