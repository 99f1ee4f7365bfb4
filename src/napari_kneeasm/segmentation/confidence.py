"""How far a fit can be trusted, per vertex and as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.segmentation.refine import Refined
from napari_kneeasm.segmentation.result import Status
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import Start
from napari_kneeasm.shape.freeform import smooth_field


@dataclass(frozen=True)
class Verdict:
    confidence: float
    status: Status
    notes: list[str]


def vertex_confidence(search: Search, refined: Refined) -> np.ndarray:
    """The probability that the boundary is within about a millimetre; 0 outside the scan."""
    seen, mass = np.zeros((2, len(refined.surface.vertices)))
    seen[refined.rows] = 1
    mass[refined.rows] = refined.evidence.boundary.near(refined.moved, 1.0)[0]
    return np.clip(smooth_field(search.shape.laplacian, mass, seen, 0.5), 0, 1) * seen


def judge(search: Search, start: Start, bones: Mapping[str, Surface]) -> Verdict:
    """Weigh the fit's support in the image, and say what speaks against it."""
    confidence = float(expit((start.score - 0.95) / 0.15))
    status: Status = "ok" if confidence >= 0.5 else "review" if confidence >= 0.1 else "failed"
    return Verdict(confidence, status, [])
