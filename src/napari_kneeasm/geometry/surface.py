"""A triangle mesh in world millimetres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from napari_kneeasm.geometry.transforms import apply, mirrors, unit


@dataclass(frozen=True, eq=False)
class Surface:
    """(V, 3) vertices in LPS mm and (F, 3) faces wound outward; open where the bone was not seen.

    `values` holds named arrays with one number per vertex, such as `seen` or `confidence`.
    """

    vertices: np.ndarray
    faces: np.ndarray
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "vertices", np.ascontiguousarray(self.vertices, dtype=np.float64))
        object.__setattr__(self, "faces", np.ascontiguousarray(self.faces, dtype=np.int32))

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each face's normal times its area."""
        a, b, c = (self.vertices.take(corner, axis=0) for corner in self.faces.T)
        return 0.5 * np.cross(b - a, c - a)

    @cached_property
    def normals(self) -> np.ndarray:
        """Outward unit normals at the vertices."""
        return unit(np.column_stack([self._summed(axis) for axis in self.area_vectors.T]))

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        return self._summed(np.linalg.norm(self.area_vectors, axis=1)) / 3

    @property
    def area(self) -> float:
        return float(self.vertex_areas.sum())

    @property
    def centre(self) -> np.ndarray:
        """The centroid of the surface's area."""
        return self.vertex_areas @ self.vertices / self.area

    def with_vertices(self, vertices: np.ndarray) -> "Surface":
        return replace(self, vertices=vertices)

    def with_values(self, **values: np.ndarray) -> "Surface":
        return replace(self, values={**self.values, **values})

    def transformed(self, matrix: np.ndarray) -> "Surface":
        """Moved by a 4 × 4 transform; mirroring reverses the winding, so normals stay outward."""
        faces = self.faces[:, ::-1] if mirrors(matrix) else self.faces
        return Surface(apply(matrix, self.vertices), faces, self.values)

    def with_faces(self, keep: np.ndarray) -> "Surface":
        """Only the faces that `keep` selects, and the vertices that they use."""
        faces = self.faces[keep]
        used = np.zeros(len(self.vertices), bool)
        used[faces] = True
        values = {name: each[used] for name, each in self.values.items()}
        return Surface(self.vertices[used], (np.cumsum(used) - 1)[faces], values)

    def _summed(self, per_face: np.ndarray) -> np.ndarray:
        return np.bincount(self.faces.ravel(), np.repeat(per_face, 3), len(self.vertices))


def joined(surfaces: Sequence[Surface]) -> Surface:
    """Several surfaces as one, in order."""
    starts = np.cumsum([0, *(len(each.vertices) for each in surfaces)])
    faces = [each.faces + start for each, start in zip(surfaces, starts, strict=False)]
    return Surface(np.vstack([each.vertices for each in surfaces]), np.vstack(faces))
