"""Where bones face each other, and keeping them and their cartilage from passing through."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.model.cartilage import covered, tidy

_DEEPEST = 6.0  # mm of overlap that is looked for.
_WIDEST = 12.0  # mm of joint space.


def depths_inside(points: np.ndarray, other: Surface) -> np.ndarray:
    """How far `points` lie inside `other`, by the plane at its nearest vertex; 0 outside."""
    depths, rows = np.zeros(len(points)), _in_reach(points, other.vertices)
    theirs = _in_reach(other.vertices, points[rows])
    tree = cKDTree(other.vertices[theirs], balanced_tree=False)
    gaps, nearest = tree.query(points[rows], distance_upper_bound=_DEEPEST)
    rows, nearest = rows[gaps < np.inf], theirs[nearest[gaps < np.inf]]
    depths[rows] = np.vecdot(other.vertices[nearest] - points[rows], other.normals[nearest])
    return np.maximum(depths, 0)


def _in_reach(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The rows of `points` in or near the box around `others`."""
    near = np.ones(len(points), bool)
    for own, theirs in zip(points.T, others.T, strict=True):
        near &= own > theirs.min(initial=np.inf) - _DEEPEST
        near &= own < theirs.max(initial=-np.inf) + _DEEPEST
    return np.flatnonzero(near)


def opposites(
    bones: Surface, spans: Sequence[slice], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the vertices `rows`: the one of another bone across the joint, or -1; and mm to that."""
    points, normals = bones.vertices, bones.normals
    across, gaps = np.full(len(rows), -1), np.full(len(rows), _WIDEST)
    for span in spans:
        own = (rows >= span.start) & (rows < span.stop)
        others = np.delete(np.arange(len(points)), span)
        tree = cKDTree(points[others], balanced_tree=False)
        nearest = tree.query((points + 3 * normals)[rows[own]], distance_upper_bound=_WIDEST - 3)[1]
        across[own] = np.append(others, -1)[nearest]
    here, there = rows[across >= 0], across[across >= 0]
    heights = np.einsum("mi,mi->m", points[here] - points[there], normals[there])
    facing = -np.einsum("mi,mi->m", normals[here], normals[there])
    gaps[across >= 0] = np.clip(heights / np.maximum(facing, 0.3), -2, _WIDEST)
    return across, gaps


def separated(bones: Mapping[str, Surface]) -> dict[str, Surface]:
    """Where bones overlap, each gives way by half; then so does their cartilage (`thickness`)."""
    bones = dict(bones)
    for share in (0.5, 1.0):
        depths = _overlaps(bones)
        if not any(each.any() for each in depths.values()):
            break
        bones = {name: covered(bone, -share * depths[name]) for name, bone in bones.items()}
    layers = {name: b.values["thickness"] for name, b in bones.items() if "thickness" in b.values}
    for share in (0.5, 1.0) if layers else ():
        outer = {name: covered(bones[name], layer) for name, layer in layers.items()}
        depths = _overlaps(bones | outer)
        layers = {name: tidy(layer - share * depths[name]) for name, layer in layers.items()}
    return bones | {name: bones[name].with_values(thickness=each) for name, each in layers.items()}


def _overlaps(surfaces: Mapping[str, Surface]) -> dict[str, np.ndarray]:
    depths = {name: np.zeros(len(each.vertices)) for name, each in surfaces.items()}
    for own, other in permutations(surfaces, 2):
        inside = depths_inside(surfaces[own].vertices, surfaces[other])
        depths[own] = np.maximum(depths[own], inside)
    return depths
