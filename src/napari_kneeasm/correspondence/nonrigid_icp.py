"""Non-rigid ICP: similarity ICP, then radial basis functions, then local averages of the gaps."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from napari_kneeasm.correspondence.kernel_warp import KernelWarp
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.shape.smooth_modes import spread

_POINTS = 1500  # Paired in each direction.
_CENTRES = 8, 160  # Of the basis functions, in the first round and the last.
_NEIGHBOURS = 40, 8  # Likewise, of a local average.


class NonrigidIcp(KernelWarp):
    """Takes from the default method only the choice of a starting pose."""

    def __init__(self, template: Surface, settings: CorrespondenceSettings) -> None:
        super().__init__(template, settings)
        self._template, self._icp_rounds = template, settings.icp_rounds

    def warp(self, target: Target, rough: Fit) -> Surface:
        return register(self._template.transformed(rough.pose), target, self._icp_rounds)


def register(surface: Surface, target: Target, rounds: int) -> Surface:
    """`surface`, which lies roughly on `target`, deformed onto it. Either may be partial."""
    order = spread(surface.vertices, _POINTS)
    for _ in range(rounds):
        own, goals = _pairs(surface, order, target)
        surface = surface.transformed(best_similarity(own, goals, np.ones(len(own))))
    for count in np.geomspace(*_CENTRES, rounds).astype(int):
        own, goals = _pairs(surface, order, target)
        centres = surface.vertices[order[:count]]
        width = 2 * cKDTree(centres).query(centres, 2)[0][:, 1].mean()
        basis, everywhere = (
            np.exp(-cdist(each, centres, "sqeuclidean") / width**2)
            for each in (own, surface.vertices)
        )
        weights = np.linalg.solve(basis.T @ basis + np.eye(len(centres)), basis.T @ (goals - own))
        surface = surface.with_vertices(surface.vertices + everywhere @ weights)
    for count in np.geomspace(*_NEIGHBOURS, rounds).astype(int):
        own, goals = _pairs(surface, order, target)
        apart, near = cKDTree(own).query(surface.vertices, range(1, min(count, len(own)) + 1))
        weights = np.exp(-2 * (apart / (np.median(apart[:, -1]) + 1e-9)) ** 2)
        moves = np.einsum("nk,nki->ni", weights, (goals - own)[near])
        surface = surface.with_vertices(surface.vertices + moves / (1 + weights.sum(1)[:, None]))
    return surface


def _pairs(surface: Surface, order: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Closest points both ways. Those of `surface` beyond μ + 1.96 σ of the others lie apart."""
    points, theirs = surface.vertices[order], target.points[:_POINTS]
    back, onto = SurfaceIndex(surface).closest(theirs), target.index.closest(points)
    covered = ~back.on_border if not back.on_border.all() else back.on_border
    limit = back.distances[covered].mean() + 1.96 * back.distances[covered].std()
    overlap = (onto.distances <= limit) & ~onto.on_border
    return (
        np.vstack([back.points[covered], points[overlap]]),
        np.vstack([theirs[covered], onto.points[overlap]]),
    )
