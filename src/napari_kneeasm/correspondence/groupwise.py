"""Slide a cohort's vertices along their bones until few modes describe them all.

Each round descends the entropy of the cohort's Gaussian: every shape's scores are shrunk, the
minor modes' most, and the result is put back on that bone's surface.
"""

from collections.abc import Sequence

import numpy as np

from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import apply, to_side
from napari_kneeasm.shape.pca import principal_axes
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.steps import Step, Steps

# How sharply each round tells minor modes from major. Gentle rounds also thin the major ones,
# which gives specificity; the last spare them, and fold the minor ones into them.
_SHARPNESS = [1] * 10 + [2] * 4
# A mode that moves the surface by so many mm (root mean square) is shrunk by half each round. It is
# no share of the variance, or a whole bone's length would make all its anatomy seem minor.
_HALVED = 0.27


def slid(matches: Sequence[Match]) -> Steps[list[Surface]]:
    """The surfaces of one bone's matches, after sliding."""
    indexes = [SurfaceIndex(each.surface) for each in matches]
    sides = [to_side(each.mirrored) for each in matches]
    shapes, seen = [m.surface.vertices for m in matches], np.array([m.seen for m in matches])
    # What most cases show counts most, so that the shafts' cuts steer nothing.
    importance = matches[0].surface.vertex_areas * seen.mean(axis=0) ** 4
    spreads = np.sqrt(importance / importance.sum() / (len(shapes) - 1))[:, None]
    mean = apply(sides[0], shapes[0])
    for done, sharpness in enumerate(_SHARPNESS):
        yield Step("Sliding toward fewer modes", done, len(_SHARPNESS))
        moves = [
            best_similarity(apply(side, shape), mean, importance * shown, scale=False) @ side
            for side, shape, shown in zip(sides, shapes, seen, strict=True)
        ]
        aligned = np.array([apply(*each) for each in zip(moves, shapes, strict=True)])
        mean = aligned.mean(axis=0)
        mixtures, variances = principal_axes(((aligned - mean) * spreads).reshape(len(shapes), -1))
        shrinking = mixtures.T / (1 + (_HALVED**2 / variances) ** sharpness) @ mixtures
        for i, goal in enumerate(mean + np.tensordot(shrinking, aligned - mean, 1)):
            goal = apply(np.linalg.inv(moves[i]), goal)
            closest = indexes[i].closest(goal)
            shapes[i] = np.where(closest.on_border[:, None], goal, closest.points)
    return [m.surface.with_vertices(shape) for m, shape in zip(matches, shapes, strict=True)]
