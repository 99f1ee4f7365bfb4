"""Surfaces to labels: fill each row of voxels between its crossings of the surface."""

from collections.abc import Mapping

import numpy as np

from napari_kneeasm.anatomy.structures import structures_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.kernel import inlined, kernel
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_loops, capped
from napari_kneeasm.geometry.volume import Volume

# Vertices are rounded to this fraction of a voxel, so that whether a row meets a triangle is
# decided exactly, in integers, and neighbouring triangles cannot disagree.
_BITS = 12
_FARTHEST = 100_000  # voxels; products of coordinates must fit in 64 bits


def surfaces_to_labels(surfaces: Mapping[str, Surface], grid: Volume) -> Volume:
    """Named structures as labels on `grid`. Bone wins where it overlaps cartilage."""
    table = structures_of(grid)
    names = sorted(surfaces, key=lambda name: name not in table.solids)
    return rasterise({table[name].value: surfaces[name] for name in names}, grid)


def rasterise(surfaces: Mapping[int, Surface], grid: Volume) -> Volume:
    """Give each voxel of `grid` the key of the first surface that encloses its centre.

    Open surfaces are closed at their borders. Inside means a positive winding number, so a
    surface that passes through itself leaves no holes.
    """
    labels = np.zeros(grid.shape, np.uint8)
    for label, surface in reversed(list(surfaces.items())):
        indices = grid.to_index(surface.vertices)
        if not (abs(indices) < _FARTHEST).all():
            raise InputError(
                f"label {label} has a vertex not within {_FARTHEST:,} voxels of the grid"
            )
        solid = _closed(Surface(indices, surface.faces), grid.shape)
        corners = np.rint(solid.vertices * 2**_BITS).astype(np.int64)
        places, turns = _crossings(corners, solid.faces, *grid.shape)
        if turns @ places > 0:  # wound inward, as the grid's axes see it
            turns = -turns
        order = np.argsort(places)
        _fill(labels.reshape(-1), places[order], turns[order], label)
    return grid.with_array(labels)


def _closed(surface: Surface, shape: tuple[int, ...]) -> Surface:
    """Cap a surface in voxel indices; a cut round an edge of the grid is capped along its walls."""
    loops = border_loops(surface.faces)
    solid = capped(surface, loops)
    for centre, loop in zip(solid.vertices[len(surface.vertices) :], loops, strict=True):
        rim = surface.vertices[loop]
        low, high = rim < -0.25, rim > np.array(shape) - 0.75
        if (low | high).any(axis=1).all():
            np.copyto(centre, rim.min(axis=0), where=low.any(axis=0))
            np.copyto(centre, rim.max(axis=0), where=high.any(axis=0))
    return solid


def _crossings(corners: np.ndarray, faces: np.ndarray, *shape: int) -> np.ndarray:
    """The flat index of the voxel after each crossing, and the change in winding number there."""
    found = np.empty((2, 4 * shape[0] * shape[1]), np.int64)
    while (count := _cross(corners, faces, shape, found)) > found.shape[1]:
        found = np.empty((2, count), np.int64)
    return found[:, :count]


@kernel
def _cross(corners: np.ndarray, faces: np.ndarray, shape: tuple, found: np.ndarray) -> int:
    """Record as many crossings as `found` has room for, and count them all."""
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ai, bi, ci = corners[a, 0], corners[b, 0], corners[c, 0]
        aj, bj, cj = corners[a, 1], corners[b, 1], corners[c, 1]
        area = (bi - ai) * (cj - aj) - (bj - aj) * (ci - ai)
        if area == 0:
            continue
        turn = 1 if area < 0 else -1
        first_i, stop_i = _spanned(ai, bi, ci, shape[0])
        first_j, stop_j = _spanned(aj, bj, cj, shape[1])
        for i in range(first_i, stop_i):
            for j in range(first_j, stop_j):
                y, x = i << _BITS, j << _BITS
                u, u_left = _side(bi - y, bj - x, ci - y, cj - x)
                v, v_left = _side(ci - y, cj - x, ai - y, aj - x)
                w, w_left = _side(ai - y, aj - x, bi - y, bj - x)
                if u_left != v_left or v_left != w_left:
                    continue
                if count < found.shape[1]:
                    depth = corners[a, 2] + (
                        float(v) * (corners[b, 2] - corners[a, 2])
                        + float(w) * (corners[c, 2] - corners[a, 2])
                    ) / (u + v + w)
                    column = -(-int(depth + 0.5) >> _BITS)
                    found[0, count] = (i * shape[1] + j) * shape[2] + min(max(column, 0), shape[2])
                    found[1, count] = turn
                count += 1
    return count


@inlined
def _spanned(a: int, b: int, c: int, size: int) -> tuple[int, int]:
    """The range of whole indices on the grid that three coordinates span."""
    return max(-(-min(min(a, b), c) >> _BITS), 0), min((max(max(a, b), c) >> _BITS) + 1, size)


@inlined
def _side(ai: int, aj: int, bi: int, bj: int) -> tuple[int, bool]:
    """Twice the area of (0, a, b), and its sign as if 0 were nudged off any line through it."""
    area = ai * bj - aj * bi
    if area != 0:
        return area, area > 0
    return area, (aj > bj if aj != bj else bi > ai)


@kernel
def _fill(voxels: np.ndarray, places: np.ndarray, turns: np.ndarray, label: int) -> None:
    # The turns of each row sum to zero, so all rows can be walked as one.
    winding = 0
    for i in range(len(places) - 1):
        winding += turns[i]
        if winding > 0:
            run = voxels[places[i] : places[i + 1]]
            for k in range(len(run)):
                run[k] = label
