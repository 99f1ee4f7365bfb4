"""Exact closest points on a surface, through a tree of bounding boxes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.kernel import inlined, kernel
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import twins
from napari_kneeasm.geometry.vectors import Vector, dot, minus, row

_LEAF_FACES = 4


class Closest(NamedTuple):
    """For each of N queries: the closest point, and its face and barycentric weights there."""

    points: np.ndarray
    distances: np.ndarray
    faces: np.ndarray
    weights: np.ndarray
    on_border: np.ndarray


class SurfaceIndex:
    """A surface prepared for many closest-point queries. Threads may share one."""

    def __init__(self, surface: Surface) -> None:
        if not len(surface.faces):
            raise InputError("the surface has no faces")
        self.surface = surface
        count = len(surface.faces)
        corners = surface.vertices.take(surface.faces, axis=0)
        self._order = np.arange(count)
        spans, children = np.empty((2 * count, 2), np.int64), np.zeros(2 * count, np.int64)
        nodes = _divide(corners[:, 0] + corners[:, 1] + corners[:, 2], self._order, spans, children)
        self._corners = corners.take(self._order, axis=0).reshape(-1, 3)
        self._tree = spans[:nodes].copy(), children[:nodes].copy(), np.empty((nodes, 6))
        _bound(self._corners, *self._tree)
        self._open_edges = (twins(surface.faces) < 0).reshape(-1, 3)
        self._open_vertices = np.zeros(len(surface.vertices), bool)
        self._open_vertices[surface.faces[self._open_edges]] = True

    def closest(self, points: ArrayLike) -> Closest:
        """The closest points to (N, 3) `points`."""
        points = np.ascontiguousarray(points, dtype=np.float64).reshape(-1, 3)
        slots, weights = np.empty(len(points), np.int64), np.empty((len(points), 3))
        _search(points, self._corners, *self._tree, slots, weights)
        faces = self._order[slots]
        corners = self.surface.faces.take(faces, axis=0)
        found = np.einsum("nk,nki->ni", weights, self.surface.vertices.take(corners, axis=0))
        on_edge = self._open_edges.take(faces, axis=0) & (weights[:, [2, 0, 1]] < 1e-9)
        on_corner = self._open_vertices[corners] & (weights > 1 - 1e-9)
        distances = np.linalg.norm(found - points, axis=1)
        return Closest(found, distances, faces, weights, (on_edge | on_corner).any(axis=1))


@kernel
def _divide(centres: np.ndarray, order: np.ndarray, spans: np.ndarray, children: np.ndarray) -> int:
    """Halve each node's faces across their longest extent. Returns the number of nodes.

    Node n holds `order[spans[n, 0] : spans[n, 1]]`; its children are `children[n]` and the next.
    """
    spans[0, 0], spans[0, 1] = 0, len(order)
    node, nodes = -1, 1
    while node + 1 < nodes:
        node += 1
        first, stop = spans[node, 0], spans[node, 1]
        if stop - first <= _LEAF_FACES:
            continue
        axis, extent, middle = 0, -1.0, 0.0
        for k in range(3):
            low, high = np.inf, -np.inf
            for i in range(first, stop, 1 + (stop - first) // 32):
                low, high = min(low, centres[i, k]), max(high, centres[i, k])
            if high - low > extent:
                axis, extent, middle = k, high - low, (low + high) / 2
        split = first
        for i in range(first, stop):
            if centres[i, axis] < middle:
                order[i], order[split] = order[split], order[i]
                for k in range(3):
                    centres[i, k], centres[split, k] = centres[split, k], centres[i, k]
                split += 1
        if not first < split < stop:
            split = (first + stop) // 2
        children[node] = nodes
        spans[nodes, 0], spans[nodes, 1] = first, split
        spans[nodes + 1, 0], spans[nodes + 1, 1] = split, stop
        nodes += 2
    return nodes


@kernel
def _bound(corners: np.ndarray, spans: np.ndarray, children: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(spans) - 1, -1, -1):
        child = children[node]
        for k in range(3):
            low, high = np.inf, -np.inf
            if child:
                low = min(boxes[child, k], boxes[child + 1, k])
                high = max(boxes[child, k + 3], boxes[child + 1, k + 3])
            else:
                for i in range(3 * spans[node, 0], 3 * spans[node, 1]):
                    low, high = min(low, corners[i, k]), max(high, corners[i, k])
            boxes[node, k], boxes[node, k + 3] = low, high


@kernel
def _search(
    points: np.ndarray,
    corners: np.ndarray,
    spans: np.ndarray,
    children: np.ndarray,
    boxes: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
) -> None:
    stack, gaps = np.empty(len(spans) + 1, np.int64), np.empty(len(spans) + 1)
    for i in range(len(points)):
        point = row(points, i)
        best, best_slot, best_v, best_w = np.inf, 0, np.nan, np.nan
        stack[0], gaps[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if gaps[depth] >= best:
                continue
            child = children[node]
            if child:
                left, right = _box_gap(point, boxes, child), _box_gap(point, boxes, child + 1)
                swap = 1 if left < right else 0  # the nearer child goes on top
                stack[depth + swap], gaps[depth + swap] = child, left
                stack[depth + 1 - swap], gaps[depth + 1 - swap] = child + 1, right
                depth += 2
                continue
            for slot in range(spans[node, 0], spans[node, 1]):
                a = row(corners, 3 * slot)
                ab, ac = minus(row(corners, 3 * slot + 1), a), minus(row(corners, 3 * slot + 2), a)
                gap, v, w = _triangle_gap(minus(point, a), ab, ac)
                if gap < best:
                    best, best_slot, best_v, best_w = gap, slot, v, w
        slots[i] = best_slot
        weights[i, 0], weights[i, 1], weights[i, 2] = 1 - best_v - best_w, best_v, best_w


@inlined
def _box_gap(point: Vector, boxes: np.ndarray, node: int) -> float:
    """The squared distance to a node's box."""
    x = max(max(boxes[node, 0] - point[0], point[0] - boxes[node, 3]), 0.0)
    y = max(max(boxes[node, 1] - point[1], point[1] - boxes[node, 4]), 0.0)
    z = max(max(boxes[node, 2] - point[2], point[2] - boxes[node, 5]), 0.0)
    return x * x + y * y + z * z


@inlined
def _triangle_gap(p: Vector, b: Vector, c: Vector) -> Vector:
    """The squared distance from p to the triangle (0, b, c), and the weights of b and c there."""
    bb, bc, cc, pb, pc = dot(b, b), dot(b, c), dot(c, c), dot(p, b), dot(p, c)
    v, w, area = cc * pb - bc * pc, bb * pc - bc * pb, bb * cc - bc * bc
    if v >= 0 and w >= 0 and v + w <= area and area > 1e-12 * bb * cc:
        v, w = v / area, w / area
    else:
        # The nearest of the three sides, which also serves a triangle without area.
        far_side, along = bb - 2 * bc + cc, pc - pb - bc + bb
        s = min(max(pb / max(bb, 1e-30), 0.0), 1.0)
        t = min(max(pc / max(cc, 1e-30), 0.0), 1.0)
        u = min(max(along / max(far_side, 1e-30), 0.0), 1.0)
        on_b, on_c = s * (s * bb - 2 * pb), t * (t * cc - 2 * pc)
        v, w = (s, 0.0) if on_b <= on_c else (0.0, t)
        if bb - 2 * pb + u * (u * far_side - 2 * along) < min(on_b, on_c):
            v, w = 1 - u, u
    gap = p[0] - v * b[0] - w * c[0], p[1] - v * b[1] - w * c[1], p[2] - v * b[2] - w * c[2]
    return dot(gap, gap), v, w
