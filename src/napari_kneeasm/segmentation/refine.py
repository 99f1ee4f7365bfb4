"""The last word goes to the image: free-form moves of the bone, and the cartilage on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_kneeasm.appearance.evidence import Belief, Evidence
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.segmentation.cartilage import CartilageModel, tidy
from napari_kneeasm.segmentation.search import Search, pull
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.freeform import smooth_field

_WINDOW = 1.5  # mm
_BONE_STIFFNESS = 0.7
_CARTILAGE_STIFFNESS = 0.4


@dataclass(frozen=True)
class Refined:
    """All bones as one surface, the evidence at its vertices `rows`, and their move since."""

    surface: Surface
    rows: np.ndarray
    evidence: Evidence
    moved: np.ndarray


def refinements(search: Search, fit: Fit, surface: Surface) -> Iterator[Refined]:
    """Look at every vertex in view, and move `surface` smoothly along the fit's normals.

    With no refinements set, there is one look and no move.
    """
    finest, passes = search.appearance.levels - 1, search.settings.refinements
    for _ in range(max(passes, 1)):
        rows = np.flatnonzero(search.scan.shows(surface.vertices))
        evidence = search.probe(fit, rows, surface.vertices[rows], surface.normals[rows], finest)
        moves = np.zeros(len(surface.vertices))
        if passes:
            so_far = np.einsum("ni,ni->n", surface.vertices - fit.vertices, fit.normals)
            offsets, weights = pull(evidence.boundary, moves[rows], _WINDOW)
            goals = so_far[rows] + offsets
            moves = _over_mesh(search, surface, rows, goals, weights, _BONE_STIFFNESS) - so_far
        surface = surface.with_vertices(surface.vertices + moves[:, None] * fit.normals)
        yield Refined(surface, rows, evidence, moves[rows])


def cartilage_thickness(
    search: Search, refined: Refined, belief: Belief, model: CartilageModel
) -> np.ndarray:
    """Each vertex's thickness from the image.

    The model only says where cartilage can be, and fills in where the scan does not reach.
    """
    rows, belief = refined.rows, _without_fluid(search, refined, belief, model)
    field = _over_mesh(
        search,
        refined.surface,
        rows,
        belief.median() - model.mean[rows],
        1 / (belief.variance() + 0.05),
        _CARTILAGE_STIFFNESS,
    )
    return tidy(model.mean + field) * (model.mean > 0.03)


def _without_fluid(
    search: Search, refined: Refined, belief: Belief, model: CartilageModel
) -> Belief:
    """Discount thicknesses that would take in anything far brighter than this scan's cartilage.

    In one patch, fluid on bare bone can pass for cartilage; beside the rest of the knee it cannot.
    """
    rows, step, thickness = refined.rows, belief.values[1], belief.median()
    sure = np.flatnonzero((thickness > 1.2) & (model.mean[rows] > 1))
    if not len(sure):
        return belief
    points, normals = refined.surface.vertices[rows], refined.surface.normals[rows]
    layers = np.log(
        sample_along(search.scan.at(0.4), points, normals, belief.values - step / 2) + 0.01
    )
    own = layers[sure, np.rint(0.6 * thickness[sure] / step).astype(int)]
    usual = np.median(own)
    excess = np.maximum(layers - usual - max(3 * np.median(np.abs(own - usual)), 0.15), 0)
    excess[:, 0] = 0
    discount = np.exp(-np.minimum(3 * excess.cumsum(axis=1), 8))
    return Belief(belief.values, belief.probabilities * discount)


def _over_mesh(
    search: Search,
    surface: Surface,
    rows: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    stiffness: float,
) -> np.ndarray:
    everywhere = np.zeros((2, len(surface.vertices)))
    everywhere[:, rows] = values, weights * surface.vertex_areas[rows] / 3.5
    return smooth_field(search.shape.laplacian, everywhere[0], everywhere[1], stiffness)
