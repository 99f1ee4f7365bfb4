"""Warp a template through smooth deformations, from the widest to the narrowest."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_vertices
from napari_kneeasm.shape.fitter import Fit, Fitter, Freedom, Observations
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.smooth_modes import in_every_direction, smooth_fields, spread


@dataclass(frozen=True)
class _Stage:
    width: float  # mm, of the deformations that this stage frees.
    size: float  # mm, their standard deviation.
    fields: int
    points: int  # Paired in each direction.
    noise: float  # mm, expected of a pair.
    reach: float  # mm that a unit of difference between normals is worth in pairing.
    rounds: int


_STAGES = (
    _Stage(120, 8.0, 10, 400, 3.0, 10.0, 4),
    _Stage(35, 2.5, 36, 700, 1.5, 10.0, 4),
    _Stage(14, 1.0, 70, 1200, 0.8, 5.0, 3),
)
_SLIDING = 0.05  # The weight of a pair along the surface, relative to that across it.


class KernelWarp:
    """The default method: one template's fitter, ready for any number of bones."""

    def __init__(self, template: Surface) -> None:
        points = template.vertices
        fields = [each.size * smooth_fields(points, each.width, each.fields) for each in _STAGES]
        self._modes = 3 * np.cumsum([each.shape[1] for each in fields])
        model = ShapeModel.rigid({"bone": template})
        self._stiff = Fitter(model, {"bone": in_every_direction(fields[0])})
        self._fitter = Fitter(model, {"bone": in_every_direction(np.hstack(fields))})
        self._spread = spread(points, _STAGES[-1].points)
        self._border = border_vertices(template)

    def rough(self, target: Target, pose: np.ndarray) -> tuple[float, Fit]:
        """The stiffest stage from `pose`, with a cost by which to choose among poses."""
        fit = self._stiff.start(pose)
        for _ in range(_STAGES[0].rounds):
            observations, cost = self._pair(fit, target, _STAGES[0])
            fit = self._stiff.solve(observations, fit)
        return cost, fit

    def warp(self, target: Target, rough: Fit) -> Surface:
        coefficients = np.pad(rough.coefficients, (0, self._fitter.size - self._stiff.size))
        fit = Fit(self._fitter, rough.pose, rough.joints, coefficients)
        for stage, modes in zip(_STAGES[1:], self._modes[1:], strict=True):
            for _ in range(stage.rounds):
                fit = self._fitter.solve(self._pair(fit, target, stage)[0], fit, Freedom(modes))
        return fit.surfaces["bone"]

    def _pair(self, fit: Fit, target: Target, stage: _Stage) -> tuple[Observations, float]:
        """Pair in both directions, leaving out whatever lies beyond the other's cut."""
        points, normals = fit.vertices, fit.normals
        own = self._spread[: stage.points]
        theirs = target.partners(points[own], normals[own], stage.reach)
        shown = ~target.beyond_cut(points[own], theirs)

        tree = cKDTree(np.hstack([points, stage.reach * normals]), balanced_tree=False)
        others = np.arange(min(stage.points, len(target.points)))
        wanted = np.hstack([target.points[others], stage.reach * target.normals[others]])
        apart, nearest = tree.query(wanted, eps=0.2)
        covered = ~self._border[nearest]

        own, theirs = np.r_[own[shown], nearest[covered]], np.r_[theirs[shown], others[covered]]
        goals, across = target.points[theirs], target.normals[theirs]
        misses = np.abs(np.einsum("mi,mi->m", goals - points[own], across))
        agreement = np.maximum(np.einsum("mi,mi->m", normals[own], across), 0)
        weights = agreement**2 / (stage.noise**2 + misses**2 / 4)
        every_third = slice(None, None, 3)
        sliding = Observations.at(
            own[every_third], goals[every_third], 3 * _SLIDING * weights[every_third]
        )
        planes = Observations(own, goals, across, weights)
        cost = np.minimum(apart, 10).mean() + np.minimum(misses, 10).sum() / max(len(misses), 1)
        return Observations.together([planes, sliding]), float(cost)
