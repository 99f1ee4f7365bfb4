"""The classic method: shape-context matches, a B-spline warp to them, and then ICP."""

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.correspondence.alignment import sample
from napari_kneeasm.correspondence.bspline import BSplineGrid
from napari_kneeasm.correspondence.kernel_warp import KernelWarp
from napari_kneeasm.correspondence.shape_context import (
    costs,
    histograms,
    matches,
    normalised,
    turn_onto,
)
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_vertices
from napari_kneeasm.geometry.transforms import affine, scale_of, side_signs
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.shape.fitter import Fit, Observations
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.shape.smooth_modes import spread

_CLOUD, _MATCHED, _CANDIDATES, _PAIRED = 2000, 500, 1000, 1500  # Points.
_MATCH_NOISE, _PAIR_NOISE = 4.0, 1.0  # mm
# The spacing of each grid's knots, and how far they may move, in mm.
_MATCHING_GRIDS = ((120, 8.0), (60, 4.0), (30, 2.0))
_ICP_GRIDS = ((40, 3.0), (20, 2.0), (10, 1.5))
_ICP_ROUNDS = 2
_USUAL_AREA = 20_000  # mm²
_AGREEMENT = 0.7  # The cosine of the widest angle between the normals of a pair.


class ShapeContextWarp(KernelWarp):
    """The rough fit is the default method's. It says which side a bone is, and what it shows."""

    def __init__(self, template: Surface, settings: CorrespondenceSettings) -> None:
        super().__init__(template, settings)
        self._template, self._settings = template, settings
        self._paired, self._at_cut = spread(template.vertices, _PAIRED), border_vertices(template)
        # A small bone has as many points as a large one, but they tell less.
        self._worth = min(template.area / _USUAL_AREA, 1)

    def warp(self, target: Target, rough: Fit) -> Surface:
        own, theirs = self._shared_parts(target, rough)
        cloud = target.surface.vertices[theirs]
        # Both are described in the template's frame, so that the file's pose has no say.
        pose = self._pose(self._template.vertices[own], cloud, rough)
        frame = pose[:3, :3] / scale_of(pose)
        candidates = spread(cloud, _CANDIDATES)
        others = normalised(cloud) @ frame
        described = histograms(others[candidates], others, self._settings)
        chosen = spread(self._template.vertices[own], _MATCHED)
        surface = self._template.transformed(pose)
        for level, grid in enumerate(_MATCHING_GRIDS):
            points = normalised(surface.vertices[own]) @ frame
            cost = costs(histograms(points[chosen], points, self._settings), described)
            rows, partners = matches(points[chosen], others[candidates], cost, self._settings)
            if len(rows) < 10:
                raise InputError("hardly any points match; raise match_distance")
            rows, goals = own[chosen[rows]], cloud[candidates[partners]]
            if level == 0:
                move = best_similarity(surface.vertices[rows], goals, np.ones(len(rows)))
                surface = surface.transformed(move)
            misses = np.linalg.norm(goals - surface.vertices[rows], axis=1)
            wanted = Observations.at(rows, goals, self._worth / (_MATCH_NOISE**2 + misses**2 / 4))
            surface = surface.with_vertices(BSplineGrid(surface.vertices, *grid).warped(wanted))
        for grid in _ICP_GRIDS:
            knots = BSplineGrid(surface.vertices, *grid)
            for _ in range(_ICP_ROUNDS):
                surface = surface.with_vertices(knots.warped(self._planes(surface, target)))
        return surface

    def _shared_parts(self, target: Target, rough: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Vertices of template and bone, even by area, that lie beyond neither's cut."""
        own, theirs = sample(self._template, 3 * _CLOUD), sample(target.surface, 3 * _CLOUD)
        own = own[~target.index.closest(rough.vertices[own]).on_border]
        nearest = cKDTree(rough.vertices).query(target.surface.vertices[theirs])[1]
        theirs = theirs[~self._at_cut[nearest]]
        if min(len(own), len(theirs)) < _MATCHED / 4:
            raise InputError("it overlaps the template too little for shape context")
        return own[:_CLOUD], theirs[:_CLOUD]

    def _pose(self, points: np.ndarray, cloud: np.ndarray, rough: Fit) -> np.ndarray:
        if self._settings.rotation == "fitted":
            return rough.pose
        side = side_signs(rough.mirrored)
        turn = turn_onto(normalised(points) * side, normalised(cloud), self._settings.rotation)
        linear = scale_of(rough.pose) * turn * side
        return affine(linear, cloud.mean(axis=0) - linear @ points.mean(axis=0))

    def _planes(self, surface: Surface, target: Target) -> Observations:
        """Closest points in both directions, where the normals agree and neither is at a cut."""
        others = np.arange(min(_PAIRED, len(target.points)))
        nearest = cKDTree(surface.vertices).query(target.points[others])[1]
        closest = target.index.closest(surface.vertices[self._paired])
        rows = np.r_[self._paired, nearest]
        goals = np.vstack([closest.points, target.points[others]])
        across = np.vstack(
            [target.normals_at(closest.faces, closest.weights), target.normals[others]]
        )
        usable = ~np.r_[closest.on_border, self._at_cut[nearest]]
        usable &= np.einsum("mi,mi->m", surface.normals[rows], across) > _AGREEMENT
        misses = np.linalg.norm(goals - surface.vertices[rows], axis=1)
        weights = self._worth * usable / (_PAIR_NOISE**2 + misses**2 / 4)
        return Observations(rows, goals, across, weights)
