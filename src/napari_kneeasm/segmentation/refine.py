"""The last word goes to the image: free-form moves of the bone, and the cartilage on it."""

from dataclasses import dataclass

import numpy as np

from napari_kneeasm.appearance.evidence import Belief, Evidence
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.segmentation.cartilage import CartilageModel, tidy
from napari_kneeasm.segmentation.search import Search, pull
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.freeform import smooth_field

_WINDOW = 1.5  # mm
_BONE_STIFFNESS = 0.35
_CARTILAGE_STIFFNESS = 0.25


@dataclass(frozen=True)
class Refined:
    """All bones as one surface, the evidence at its vertices `rows`, and their move since."""

    surface: Surface
    rows: np.ndarray
    evidence: Evidence
    moved: np.ndarray


def refine(search: Search, fit: Fit, surface: Surface, *, move: bool = True) -> Refined:
    """Look at every vertex of `surface` in view, and move it smoothly along the fit's normals."""
    rows = np.flatnonzero(search.scan.volume.contains(surface.vertices))
    finest = search.appearance.levels - 1
    evidence = search.probe(fit, rows, surface.vertices[rows], surface.normals[rows], finest)
    moves = np.zeros(len(surface.vertices))
    if move:
        so_far = np.einsum("ni,ni->n", surface.vertices - fit.vertices, fit.normals)
        offsets, weights = pull(evidence.boundary, moves[rows], _WINDOW)
        field = _over_mesh(search, surface, rows, so_far[rows] + offsets, weights, _BONE_STIFFNESS)
        moves = field - so_far
    moved = surface.with_vertices(surface.vertices + moves[:, None] * fit.normals)
    return Refined(moved, rows, evidence, moves[rows])


def cartilage_thickness(
    search: Search, refined: Refined, belief: Belief, model: CartilageModel
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's thickness from the image, and the doubt (sd) of each of `refined.rows`.

    The model only says where cartilage can be, and fills in where the scan does not reach.
    """
    rows = refined.rows
    _, thickness, variances = belief.near(np.zeros(len(rows)), np.inf)
    field = _over_mesh(
        search,
        refined.surface,
        rows,
        thickness - model.mean[rows],
        1 / (variances + 0.05),
        _CARTILAGE_STIFFNESS,
    )
    return tidy(model.mean + field) * (model.mean > 0.03), np.sqrt(variances)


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
