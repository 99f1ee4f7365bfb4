"""Fit a model to a scan, coarse to fine: look along the normals, solve, and look again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_kneeasm.anatomy.structures import StructureTable
from napari_kneeasm.appearance.evidence import Appearance, Belief, Evidence, Probes
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.segmentation.fitters import SearchFitters
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.shape.fitter import EVERYTHING, Fit, Freedom, Observations

# Neighbouring vertices err together: this much bone is worth one independent observation.
_INDEPENDENT_AREA = 45.0  # mm²
_CHANCE = 0.04  # The probability within a window at which a probe is as likely wrong as right.
_WINDOWS = 3.0, 1.2  # mm, the first and the last.
_FINE_STRIDE = 3
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def pull(belief: Belief, centres: np.ndarray, window: float) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's expected offset near `centres`, and its inverse variance if it is an inlier."""
    step = belief.values[1] - belief.values[0]
    mass, offsets, variances = belief.near(centres, max(window, 0.7 * step))
    return offsets, mass / (mass + _CHANCE) / (variances + 0.04 + step**2 / 6)


def support(belief: Belief) -> np.ndarray:
    """Per probe, the log of how much likelier than chance the boundary is where it starts."""
    step = belief.values[1] - belief.values[0]
    mass = belief.near(np.zeros(len(belief.probabilities)), step * 1.2)[0]
    return np.log(0.15 + mass * len(belief.values) / 3)


@dataclass(frozen=True)
class Search:
    """One model on one scan."""

    scan: Scan
    appearance: Appearance
    shape: SearchFitters
    settings: SearchSettings
    anatomy: StructureTable
    mean_pose: np.ndarray | None

    @property
    def stated_side(self) -> Literal["left", "right"] | None:
        """The side that the user gives, or else the scan's laterality tag."""
        stated = self.settings.side, self.scan.grid.header.get("laterality")
        return next((side for each in stated for side in _SIDES if each == side), None)

    def look(self, fit: Fit, rows: np.ndarray, level: int) -> tuple[np.ndarray, Evidence]:
        """Those of the fit's vertices `rows` that are in the field of view, and their evidence."""
        rows = rows[self.scan.shows(fit.vertices[rows])]
        vertices = self.shape.sparse_rows[rows] if fit.fitter is self.shape.sparse else rows
        return rows, self.probe(fit, vertices, fit.vertices[rows], fit.normals[rows], level)

    def probe(
        self, fit: Fit, vertices: np.ndarray, points: np.ndarray, normals: np.ndarray, level: int
    ) -> Evidence:
        probes = Probes(vertices, points, normals, fit.turn)
        return self.appearance.look(self.scan, probes, level, self.settings.boundary)

    def improve(
        self,
        fit: Fit,
        rows: np.ndarray,
        level: int,
        windows: tuple[float, ...],
        freedom: Freedom = EVERYTHING,
        share: float = 1.0,
    ) -> Fit:
        """One look at `rows`, which are this `share` of all, and a solve per window."""
        rows, evidence = self.look(fit, rows, level)
        points, normals = fit.vertices[rows], fit.normals[rows]
        worth = fit.fitter.model.mean.vertex_areas[rows] / (share * _INDEPENDENT_AREA)
        for window in windows:
            moved = np.einsum("mi,mi->m", fit.vertices[rows] - points, normals)
            offsets, weights = pull(evidence.boundary, moved, window)
            goals = points + offsets[:, None] * normals
            seen = Observations(rows, goals, normals, worth * weights)
            fit = fit.fitter.solve(seen, fit, freedom)
        return fit

    def roughly(self, fit: Fit, windows: tuple[float, ...], modes: int | None = None) -> Fit:
        """Improve a fit of the sparse mesh at the coarsest scale, with few modes or the stiff."""
        rows = np.arange(len(self.shape.sparse_rows))
        freedom = Freedom(modes or self.shape.stiff_modes)
        for window in windows:
            fit = self.improve(fit, rows, 0, (window,), freedom)
        return fit

    def coarse_to_fine(self, fit: Fit) -> Iterator[Fit]:
        """Yield each iteration's fit, of the full mesh, from a rough one."""
        levels, iterations = self.appearance.levels, self.settings.iterations
        fit = self.shape.in_full(fit)
        for step, window in enumerate(np.geomspace(*_WINDOWS, levels * iterations)):
            level, iteration = divmod(step, iterations)
            stride = _FINE_STRIDE * (1 if level == levels - 1 else 2)
            rows = np.arange(iteration % stride, len(fit.vertices), stride)
            fit = self.improve(fit, rows, level, (window, 0.8 * window), share=1 / stride)
            yield fit
