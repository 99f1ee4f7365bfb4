"""A bone prepared for a template to be paired with."""

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.correspondence.alignment import sample
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_vertices
from napari_kneeasm.geometry.transforms import unit

_SAMPLES = 12000


def pairing_tree(points: np.ndarray, normals: np.ndarray, reach: float) -> cKDTree:
    places = np.hstack([points, reach * normals])
    return cKDTree(places, leafsize=32, balanced_tree=False, compact_nodes=False)


class Target:
    """A surface with evenly drawn points on it, among which are all that line its cuts."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        border = border_vertices(surface)
        drawn = sample(surface, _SAMPLES)
        drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
        chosen = np.r_[drawn[~border[drawn]], np.flatnonzero(border)]
        self.points, self.normals = surface.vertices[chosen], surface.normals[chosen]
        self.on_border = border[chosen]
        self.index = SurfaceIndex(surface)
        self._rim = cKDTree(self.points[self.on_border])
        self._trees: dict[float, cKDTree] = {}

    def partners(self, points: np.ndarray, normals: np.ndarray, reach: float) -> np.ndarray:
        """The nearest own points in position and normal; `reach` mm is worth a unit of normal."""
        if reach not in self._trees:
            self._trees[reach] = pairing_tree(self.points, self.normals, reach)
        return self._trees[reach].query(np.hstack([points, reach * normals]), eps=0.2)[1]

    def beyond_cut(self, points: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """Which points are about as near to a cut as to their partners, and so have none."""
        if not self.on_border.any():
            return np.zeros(len(points), bool)
        apart = np.linalg.norm(points - self.points[partners], axis=1)
        return self._rim.query(points)[0] < apart + 0.5

    def normals_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The smooth normal at barycentric places on the surface."""
        corners = self.surface.normals[self.surface.faces[faces]]
        return unit(np.einsum("nc,nci->ni", weights, corners))
