"""How a mesh's faces hang together: edges, borders and pieces.

Half-edge 3f + k runs from corner k of face f to its next corner.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.surface import Surface


def half_edges(faces: np.ndarray) -> np.ndarray:
    """The (3F, 2) start and end of every half-edge."""
    return faces.take([0, 1, 1, 2, 2, 0], axis=1).reshape(-1, 2)


def leaving(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(starts, halves): the half-edges leaving vertex v are `halves[starts[v] : starts[v + 1]]`."""
    corners = faces.ravel()
    ones = np.ones(len(corners), bool)
    shape = (len(corners), corners.max(initial=0) + 1)
    # Transposing a sparse matrix is a counting sort.
    table = sparse.csr_matrix((ones, corners, np.arange(len(corners) + 1)), shape).tocsc()
    return table.indptr, table.indices


def twins(faces: np.ndarray) -> np.ndarray:
    """For each half-edge, the one that runs back along it; -1 on a border."""
    faces = np.ascontiguousarray(faces, np.int32)
    found = np.full(faces.size, -1, np.int32)
    _pair_up(half_edges(faces), *leaving(faces), found)
    return found


def edges(faces: np.ndarray) -> np.ndarray:
    """The (E, 2) edges, each once, with the lower vertex first."""
    start, end = half_edges(faces).T
    size = faces.max(initial=0) + 1
    pairs = np.minimum(start, end), np.maximum(start, end)
    table = sparse.csr_matrix((np.ones(len(start), bool), pairs), (size, size))
    return np.column_stack(table.nonzero())


def border_edges(faces: np.ndarray) -> np.ndarray:
    """The (B, 2) half-edges with no face on their other side."""
    return half_edges(faces)[twins(faces) < 0]


def border_loops(faces: np.ndarray) -> list[np.ndarray]:
    """The vertices round each opening, in the order that the faces' own edges run."""
    onward = defaultdict(list)
    for start, end in border_edges(faces).tolist():
        onward[start].append(end)
    loops = []
    for first in list(onward):
        while onward[first]:
            loop = [first]
            while (vertex := onward[loop[-1]].pop()) != first:
                loop.append(vertex)
            loops.append(np.array(loop))
    return loops


def border_vertices(surface: Surface) -> np.ndarray:
    """Which vertices lie on an open border."""
    on_border = np.zeros(len(surface.vertices), bool)
    on_border[border_edges(surface.faces)] = True
    return on_border


def adjacency(surface: Surface) -> sparse.csr_matrix:
    """The (V, V) matrix that is 1 where two vertices share an edge."""
    start, end = half_edges(surface.faces).T
    size = len(surface.vertices)
    directed = sparse.csr_matrix((np.ones(len(start), bool), (start, end)), (size, size))
    return (directed + directed.T).astype(float)


def laplacian(surface: Surface) -> sparse.csr_matrix:
    """The graph Laplacian: degree minus adjacency."""
    neighbours = adjacency(surface)
    return (sparse.diags(np.diff(neighbours.indptr).astype(float)) - neighbours).tocsr()


def pieces(surface: Surface) -> np.ndarray:
    """For each face, the number of the connected piece that it belongs to."""
    starts, halves = leaving(surface.faces)
    ends = half_edges(surface.faces)[halves, 1]
    graph = sparse.csr_matrix((np.ones(len(ends)), ends, starts), (len(starts) - 1,) * 2)
    return connected_components(graph, directed=False)[1][surface.faces[:, 0]]


def largest_piece(surface: Surface) -> Surface:
    """The connected piece with the most area."""
    piece = pieces(surface)
    areas = np.bincount(piece, np.linalg.norm(surface.area_vectors, axis=1))
    return surface.with_faces(piece == areas.argmax())


def capped(surface: Surface, loops: Sequence[np.ndarray] | None = None) -> Surface:
    """Closed by a fan over each loop (default: every border), without `values`.

    The fans' centres follow the surface's vertices, and their faces its faces.
    """
    loops = border_loops(surface.faces) if loops is None else loops
    centres = [surface.vertices[loop].mean(axis=0) for loop in loops]
    fans = [
        np.column_stack([np.roll(loop, -1), loop, np.full(len(loop), centre)])
        for centre, loop in enumerate(loops, len(surface.vertices))
    ]
    return Surface(np.vstack([surface.vertices, *centres]), np.vstack([surface.faces, *fans]))


def face_volumes(surface: Surface) -> np.ndarray:
    """Each face's signed share of the volume that a closed surface encloses."""
    corners = surface.vertices.take(surface.faces[:, 0], axis=0)
    return np.einsum("ij,ij->i", corners, surface.area_vectors) / 3


@kernel
def _pair_up(ends: np.ndarray, starts: np.ndarray, halves: np.ndarray, twin: np.ndarray) -> None:
    for half in range(len(ends)):
        if twin[half] >= 0:
            continue
        start, end = ends[half, 0], ends[half, 1]
        for slot in range(starts[end], starts[end + 1]):
            other = halves[slot]
            if ends[other, 1] == start and twin[other] < 0:
                twin[half], twin[other] = other, half
                break
