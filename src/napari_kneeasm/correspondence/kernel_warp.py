"""Warp a template through smooth deformations, from the widest to the narrowest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_kneeasm.correspondence.target import Target, pairing_tree
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import border_vertices
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.shape.fitter import Fit, Fitter, Observations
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
    sliding: int  # One pair in so many also holds along the surface.


_HOLD = 0.05  # The weight of a pair along the surface, relative to that across it.
# The atlas's regions are placed by these, so a change moves every measurement.
_STAGES = (
    _Stage(120, 8.0, 10, 400, 3.0, 10.0, 4, 3),
    _Stage(35, 2.5, 36, 600, 1.5, 10.0, 4, 5),
    _Stage(14, 1.0, 70, 1000, 0.8, 5.0, 2, 8),
)


class KernelWarp:
    """The default method: one template's fitter, ready for any number of bones."""

    def __init__(self, template: Surface, settings: CorrespondenceSettings) -> None:
        points = template.vertices
        fields = [each.size * smooth_fields(points, each.width, each.fields) for each in _STAGES]
        model = ShapeModel.rigid({"bone": template})
        self._fitters = [
            Fitter(model, {"bone": in_every_direction(np.hstack(fields[: stage + 1]))})
            for stage in range(len(_STAGES))
        ]
        self._spread = spread(points, 5 * _STAGES[-1].points)
        self._border = border_vertices(template)

    def rough(self, target: Target, poses: Sequence[np.ndarray]) -> Fit:
        """The stiffest stage from the best of `poses`; those far behind drop out on the way."""
        fitter, stage = self._fitters[0], _STAGES[0]
        fits = [fitter.start(pose) for pose in poses]
        for slack in np.linspace(1.5, 1, stage.rounds):
            paired = [(fit, *self._pair(fit, target, stage)) for fit in fits]
            limit = slack * min(cost for *_, cost in paired)
            fits = [fitter.solve(pairs, fit) for fit, pairs, cost in paired if cost <= limit]
        return fits[0]

    def warp(self, target: Target, rough: Fit) -> Surface:
        fit = rough
        for stage, fitter in zip(_STAGES[1:], self._fitters[1:], strict=True):
            fit = fitter.continuing(fit)
            for _ in range(stage.rounds):
                fit = fitter.solve(self._pair(fit, target, stage)[0], fit)
        return fit.surfaces["bone"]

    def _pair(self, fit: Fit, target: Target, stage: _Stage) -> tuple[Observations, float]:
        """Pair in both directions, leaving out whatever lies beyond the other's cut."""
        points, normals = fit.vertices, fit.normals
        own = self._spread[: stage.points]
        theirs = target.partners(points[own], normals[own], stage.reach)
        shown = ~target.beyond_cut(points[own], theirs)

        listed = np.r_[self._spread[: 5 * stage.points], np.flatnonzero(self._border)]
        tree = pairing_tree(points[listed], normals[listed], stage.reach)
        others = np.arange(min(stage.points, len(target.points)))
        wanted = np.hstack([target.points[others], stage.reach * target.normals[others]])
        apart, nearest = tree.query(wanted, eps=0.2)
        nearest = listed[nearest]
        covered = ~self._border[nearest]

        own, theirs = np.r_[own[shown], nearest[covered]], np.r_[theirs[shown], others[covered]]
        goals, across = target.points[theirs], target.normals[theirs]
        misses = np.abs(np.einsum("mi,mi->m", goals - points[own], across))
        agreement = np.maximum(np.einsum("mi,mi->m", normals[own], across), 0)
        weights = agreement**2 / (stage.noise**2 + misses**2 / 4)
        few = slice(None, None, stage.sliding)
        sliding = Observations.at(own[few], goals[few], stage.sliding * _HOLD * weights[few])
        planes = Observations(own, goals, across, weights)
        cost = np.minimum(apart, 10).mean() + np.minimum(misses, 10).sum() / max(len(misses), 1)
        return Observations.together([planes, sliding]), float(cost)
