"""Pair each given point with a vertex of the model."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.completion.fragment import Fragment
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_vertices
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.shape.annotations import Annotations
from napari_kneeasm.shape.fitter import Fit, Observations

_ZONE_SLACK = 3.0  # mm by which a point may miss its zone or landmark for free.


@dataclass(frozen=True)
class Pairs:
    """Each point's vertex, the direction in which they are compared, and how far apart they are.

    `trust` is 0 for a point beyond the model's own cut, and falls as normals disagree.
    """

    vertices: np.ndarray
    points: np.ndarray
    directions: np.ndarray
    misses: np.ndarray
    trust: np.ndarray

    def observations(self, noise: float, reach: float = np.inf) -> Observations:
        """With an error of `noise` mm, growing for misses beyond `reach` mm."""
        weights = self.trust / noise**2 / (1 + (self.misses / reach) ** 2) ** 2
        return Observations(self.vertices, self.points, self.directions, weights)

    @property
    def misfit(self) -> float:
        """The root mean square miss in mm; one stray point cannot decide it."""
        misses = np.minimum(np.abs(self.misses[self.trust > 0]), 6)
        return float(np.sqrt(np.mean(misses**2))) if len(misses) else np.inf


class Pairing:
    def __init__(self, mean: Surface, annotations: Annotations) -> None:
        self.annotations, self._border = annotations, border_vertices(mean)

    def __call__(self, fragment: Fragment, fit: Fit) -> Pairs:
        points, vertices = fragment.points, fit.vertices
        nearest = _nearest(vertices, points)
        beyond = self._border[nearest]
        directions, strayed = fit.normals[nearest], np.zeros(len(points), bool)
        for name in set(fragment.zones.tolist()) - {""}:
            own, allowed = fragment.zones == name, self.annotations.vertices(name)
            inside = allowed[_nearest(vertices[allowed], points[own])]
            apart = np.linalg.norm(vertices[inside] - vertices[nearest[own]], axis=1)
            strayed[own] = apart > _ZONE_SLACK
            nearest[own] = np.where(strayed[own], inside, nearest[own])
        gaps = points - vertices[nearest]
        # A point that strays from its zone pulls the zone's edge along, as far as the slack.
        directions[strayed] = unit(gaps[strayed])
        points = points - _ZONE_SLACK * directions * strayed[:, None]
        misses = np.einsum("ni,ni->n", points - vertices[nearest], directions)
        agreement = np.einsum("ni,ni->n", fragment.normals, directions)
        trust = np.where(fragment.normals.any(axis=1), 0.01 + np.maximum(agreement, 0) ** 2, 1)
        return Pairs(nearest, points, directions, misses, trust * (strayed | ~beyond))


def _nearest(vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    tree = cKDTree(vertices, leafsize=64, balanced_tree=False, compact_nodes=False)
    return tree.query(points)[1]
