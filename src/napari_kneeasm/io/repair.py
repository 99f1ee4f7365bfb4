"""Mend what mesh files are often saved with. A sound mesh keeps its vertices and faces."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface

_FRAGMENT = 0.05  # of the largest piece's area


def repaired(surface: Surface) -> Surface:
    """Seams joined, repeated faces and loose fragments dropped, and every piece wound outward."""
    surface = _welded(surface)
    surface = surface.with_faces(_distinct(surface.faces))
    if not surface.area > 0:
        raise InputError("it holds no surface")
    surface, pieces = _wound_alike(surface)
    areas = np.bincount(pieces, np.linalg.norm(surface.area_vectors, axis=1))
    inward = _volumes(surface, pieces)[pieces] < 0
    return _flipped(surface, inward).with_faces(areas[pieces] >= _FRAGMENT * areas.max())


def _distinct(faces: np.ndarray) -> np.ndarray:
    """Which faces have three different corners, and are the first to have those three."""
    low, middle, high = np.sort(faces, axis=1).astype(np.int64).T
    edge = low << 32 | middle
    order = np.lexsort([high, edge])
    keep = (low < middle) & (middle < high)
    keep[order[1:]] &= (np.diff(edge[order]) != 0) | (np.diff(high[order]) != 0)
    return keep


def _sides(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each side of each face, a number for its edge and whether it runs upward."""
    start, end = faces.ravel().astype(np.int64), np.roll(faces, -1, axis=1).ravel()
    return np.minimum(start, end) << 32 | np.maximum(start, end), start < end


def _welded(surface: Surface) -> Surface:
    """Join vertices that coincide on open edges; elsewhere they may be points in correspondence."""
    edges, counts = np.unique(_sides(surface.faces)[0], return_counts=True)
    border = edges[counts == 1]
    loose = np.union1d(border >> 32, border & 0xFFFFFFFF)
    places = surface.vertices[loose].round(5) + 0.0
    _, first, same = np.unique(places, axis=0, return_index=True, return_inverse=True)
    target = np.arange(len(surface.vertices))
    target[loose] = loose[first[same.ravel()]]
    return Surface(surface.vertices, target[surface.faces], surface.values)


def _wound_alike(surface: Surface) -> tuple[Surface, np.ndarray]:
    """Faces wound as their neighbours are, and each face's piece."""
    count = len(surface.faces)
    edges, upward = _sides(surface.faces)
    order = np.argsort(edges)
    same = np.pad(np.diff(edges[order]) == 0, 1)
    pair = same[1:-1] & ~same[:-2] & ~same[2:]  # Edges of three faces or more say nothing.
    a, b = order[:-1][pair], order[1:][pair]
    # Each face is two nodes, as it is and flipped; a link joins those that agree.
    nodes, agreeing = a // 3, b // 3 + count * (upward[a] == upward[b])
    links = np.r_[nodes, nodes + count], np.r_[agreeing, (agreeing + count) % (2 * count)]
    graph = coo_array((np.ones(2 * len(a), bool), links), shape=(2 * count, 2 * count))
    as_is, flipped = connected_components(graph, directed=False)[1].reshape(2, count)
    return _flipped(surface, flipped < as_is), np.minimum(as_is, flipped)


def _volumes(surface: Surface, pieces: np.ndarray) -> np.ndarray:
    """Each piece's signed volume about its own middle, which an open end hardly changes."""
    middles = surface.vertices[surface.faces].mean(axis=1)
    sums = np.column_stack([np.bincount(pieces, axis) for axis in middles.T])
    centres = sums[pieces] / np.bincount(pieces)[pieces, None]
    return np.bincount(pieces, ((middles - centres) * surface.area_vectors).sum(axis=1))


def _flipped(surface: Surface, which: np.ndarray) -> Surface:
    faces = np.where(which[:, None], surface.faces[:, ::-1], surface.faces)
    return Surface(surface.vertices, faces, surface.values)
