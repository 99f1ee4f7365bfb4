"""From a fitted shape to a result: refine it, add cartilage, judge it, and label the scan."""

import numpy as np

from napari_kneeasm.geometry.rasterising import surfaces_to_labels
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.io.cases import Side
from napari_kneeasm.segmentation.cartilage import with_cartilage
from napari_kneeasm.segmentation.confidence import judge, vertex_confidence
from napari_kneeasm.segmentation.contact import separated
from napari_kneeasm.segmentation.model import KneeModel
from napari_kneeasm.segmentation.refine import cartilage_thickness, refine
from napari_kneeasm.segmentation.result import Segmentation
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import Start, is_upright
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.steps import Step, Steps


def finished(
    search: Search, model: KneeModel, start: Start, fit: Fit, thickness: np.ndarray | None = None
) -> Steps[Segmentation]:
    """The result of `fit`. Cartilage comes from the boundary cost, unless `thickness` is given."""
    settings, volume = search.settings, search.scan.volume
    surface = joined(list(fit.surfaces.values()))
    for done in range(max(settings.refinements, 1)):
        refined = refine(search, fit, surface, move=settings.refinements > 0)
        surface = refined.surface
        if settings.refinements:
            yield Step("Refining", done + 1, settings.refinements, _bones(fit, surface.vertices))

    values = {
        "seen": volume.contains(surface.vertices),
        "confidence": vertex_confidence(search, refined),
    }
    estimated: tuple[str, ...] = ()
    if thickness is None and model.cartilage and refined.evidence.thickness:
        thickness, _ = cartilage_thickness(
            search, refined, refined.evidence.thickness, model.cartilage
        )
    if thickness is not None:
        values["thickness"] = thickness
    bones = separated(_bones(fit, surface.vertices, **values))
    surfaces, verdict = with_cartilage(bones), judge(search, start, bones)
    return Segmentation(
        labels=surfaces_to_labels(surfaces, volume),
        surfaces=surfaces,
        scores=fit.scores,
        side=_side(fit) if settings.side == "auto" else settings.side,
        confidence=verdict.confidence,
        status=verdict.status,
        boundary="labels" if model.follows_labels else settings.boundary,
        estimated=estimated,
        notes=tuple(verdict.notes),
        settings=settings,
    )


def _bones(fit: Fit, vertices: np.ndarray, **values: np.ndarray) -> dict[str, Surface]:
    """Each bone at `vertices`, wound as the fit has it, which may be mirrored."""
    split = fit.fitter.model.split(vertices, **values)
    return {
        name: Surface(b.vertices, fit.surfaces[name].faces, b.values) for name, b in split.items()
    }


def _side(fit: Fit) -> Side:
    if not is_upright(fit):
        return "unknown"
    return "left" if fit.mirrored else "right"
