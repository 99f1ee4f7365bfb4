"""The three edits of remeshing. Each keeps the mesh's topology and folds no face over.

Meshes carry the edge length wanted at each vertex as `values["length"]`. A pass edits only edges
whose surroundings it has not yet changed, so the tables built before it stay true.
"""

import numpy as np

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import half_edges, leaving, twins
from napari_kneeasm.geometry.vectors import dot, minus, normal, row

_LONG, _SHORT = 4 / 3, 4 / 5


def split_edges(mesh: Surface) -> Surface:
    """Halve edges until none is too long."""
    while True:
        ends, twin = half_edges(mesh.faces), twins(mesh.faces)
        stretch = _stretch(mesh, ends, twin)
        long = np.flatnonzero(stretch > _LONG)
        if not len(long):
            return mesh
        # Only a face's longest side is split, which keeps its halves from growing thinner.
        rank = np.zeros(len(ends), int)
        rank[long[np.argsort(stretch[long], kind="stable")]] = np.arange(1, len(long) + 1)
        paired = long[twin[long] >= 0]
        rank[twin[paired]] = rank[paired]
        longest = rank == np.repeat(rank.reshape(-1, 3).max(axis=1), 3)
        chosen = long[longest[long] & ((twin[long] < 0) | longest[twin[long]])]
        middles = np.tile(len(mesh.vertices) + np.arange(len(chosen)), 2)
        halves = np.concatenate([chosen, twin[chosen]])
        halves, middles = halves[halves >= 0], middles[halves >= 0]
        faces, added = mesh.faces.copy(), mesh.faces[halves // 3]
        faces[halves // 3, halves % 3] = middles
        added[np.arange(len(halves)), (halves + 1) % 3] = middles
        points, lengths = (
            np.concatenate([each, each[ends[chosen]].mean(axis=1)])
            for each in (mesh.vertices, mesh.values["length"])
        )
        mesh = Surface(points, np.vstack([faces, added]), {"length": lengths})


def collapse_edges(mesh: Surface) -> Surface:
    """Merge the ends of short edges, shortest first, until hardly any more can be."""
    while True:
        ends, twin = half_edges(mesh.faces), twins(mesh.faces)
        stretch = _stretch(mesh, ends, twin)
        short = np.flatnonzero(stretch < _SHORT)
        short = short[np.argsort((stretch[short] * 256).astype(np.uint8), kind="stable")]
        points, faces, lengths = mesh.vertices.copy(), mesh.faces.copy(), mesh.values["length"]
        on_border = np.bincount(ends[twin < 0, 0], minlength=len(points)) > 0
        _collapse(points, faces, lengths, on_border, ends[short], twin[short] < 0, *leaving(faces))
        alive = faces[:, 0] >= 0
        mesh = Surface(points, faces, mesh.values).with_faces(alive)
        if alive.mean() > 0.99:
            return mesh


def flip_edges(mesh: Surface) -> Surface:
    """Turn edges where that brings vertices nearer to six neighbours, or four on a border."""
    faces = mesh.faces.copy()
    for _ in range(3):
        twin = twins(faces)
        starts, halves = leaving(faces)
        on_border = np.bincount(faces.ravel()[twin < 0], minlength=len(starts) - 1) > 0
        excess = np.diff(starts) - np.where(on_border, 3, 6)
        _flip(mesh.vertices, faces, twin, excess, starts, halves)
    return Surface(mesh.vertices, faces, mesh.values)


def _stretch(mesh: Surface, ends: np.ndarray, twin: np.ndarray) -> np.ndarray:
    """Each edge's length over the length wanted, on one of its halves; NaN on the other."""
    once = np.flatnonzero(twin < np.arange(len(twin)))
    start, end = ends.take(once, axis=0).T
    sides = mesh.vertices.take(start, axis=0) - mesh.vertices.take(end, axis=0)
    wanted = (mesh.values["length"][start] + mesh.values["length"][end]) / 2
    stretch = np.full(len(ends), np.nan)
    stretch[once] = np.sqrt(np.einsum("ij,ij->i", sides, sides)) / wanted
    return stretch


@kernel
def _others(faces: np.ndarray, half: int) -> tuple[int, int]:
    """The two corners that follow a half-edge's start; -1 if its face is gone."""
    return faces[half // 3, (half + 1) % 3], faces[half // 3, (half + 2) % 3]


@kernel
def _collapse(
    points: np.ndarray,
    faces: np.ndarray,
    lengths: np.ndarray,
    on_border: np.ndarray,
    candidates: np.ndarray,
    along_border: np.ndarray,
    starts: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Merge candidate edges in place. Faces that vanish become (-1, -1, -1)."""
    changed, seen = np.zeros(len(points), np.bool_), np.zeros(len(points), np.int64)
    for edge in range(len(candidates)):
        a, b = candidates[edge, 0], candidates[edge, 1]
        if changed[a] or changed[b] or (on_border[a] and on_border[b] and not along_border[edge]):
            continue
        t = 0.5 if on_border[a] == on_border[b] else (0.0 if on_border[a] else 1.0)
        start, side = row(points, a), minus(row(points, b), row(points, a))
        merged = start[0] + t * side[0], start[1] + t * side[1], start[2] + t * side[2]
        sound, shared, around = True, 0, 0
        for turn in range(2):
            end, mark = candidates[edge, turn], 2 * edge + turn + 1
            for slot in range(starts[end], starts[end + 1]):
                c, d = _others(faces, halves[slot])
                if c < 0:
                    continue
                for other in (c, d):
                    if other != a and other != b and seen[other] != mark:
                        if turn and seen[other] == mark - 1:
                            shared += 1
                        else:
                            around += 1
                        seen[other] = mark
                if candidates[edge, 1 - turn] in (c, d):
                    continue
                p, q = row(points, c), row(points, d)
                reach, limit = minus(p, merged), _LONG * (lengths[end] + lengths[c]) / 2
                before, after = normal(row(points, end), p, q), normal(merged, p, q)
                if dot(reach, reach) > limit * limit or dot(before, after) < 0.5 * dot(
                    before, before
                ):
                    sound = False
                    break
            if not sound:
                break
        # Any other shared neighbour would pinch the surface; too few would flatten a piece.
        sides = 1 if along_border[edge] else 2
        if not sound or shared != sides or around <= sides:
            continue
        for slot in range(starts[b], starts[b + 1]):
            face = halves[slot] // 3
            c, d = _others(faces, halves[slot])
            if c == a or d == a:
                faces[face, 0] = faces[face, 1] = faces[face, 2] = -1
            elif c >= 0:
                faces[face, halves[slot] % 3] = a
        points[a, 0], points[a, 1], points[a, 2] = merged
        on_border[a] = on_border[a] or on_border[b]
        changed[a] = changed[b] = True


@kernel
def _flip(
    points: np.ndarray,
    faces: np.ndarray,
    twin: np.ndarray,
    excess: np.ndarray,
    starts: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Replace faces (a, b, c) and (b, a, d) by (a, d, c) and (b, c, d), in place."""
    changed, flipped = np.zeros(len(points), np.bool_), np.zeros(len(faces), np.bool_)
    for half in range(len(twin)):
        other = twin[half]
        if other < half or flipped[half // 3] or flipped[other // 3]:
            continue
        b, c = _others(faces, twin[other])
        a, d = _others(faces, other)
        if changed[c] or changed[d] or c == d:
            continue
        pa, pb, pc, pd = row(points, a), row(points, b), row(points, c), row(points, d)
        old, older = normal(pa, pb, pc), normal(pb, pa, pd)
        new, newer = normal(pa, pd, pc), normal(pb, pc, pd)
        flat, will_be_flat = dot(old, older), dot(new, newer)
        evener = excess[a] + excess[b] - excess[c] - excess[d] > 2 and will_be_flat > min(flat, 0.8)
        unfolds = flat < 0 and will_be_flat > flat + 0.5
        if not (evener or unfolds):
            continue
        joined = False
        for slot in range(starts[c], starts[c + 1]):
            first, second = _others(faces, halves[slot])
            joined = joined or first == d or second == d
        if joined:
            continue
        faces[half // 3, (half + 1) % 3], faces[other // 3, (other + 1) % 3] = d, c
        excess[a], excess[b] = excess[a] - 1, excess[b] - 1
        excess[c], excess[d] = excess[c] + 1, excess[d] + 1
        changed[c] = changed[d] = flipped[half // 3] = flipped[other // 3] = True
