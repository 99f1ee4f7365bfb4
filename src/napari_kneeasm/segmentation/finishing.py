"""From a fitted shape to a result: refine it, add cartilage, judge it, and label the scan."""

from dataclasses import replace

import numpy as np

from napari_kneeasm.appearance.evidence import Scan
from napari_kneeasm.appearance.learned import LearnedAppearance
from napari_kneeasm.appearance.tracing import retraced
from napari_kneeasm.geometry.rasterising import surfaces_to_labels
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Side
from napari_kneeasm.segmentation.cartilage import with_cartilage
from napari_kneeasm.segmentation.confidence import judge, unclear_cartilage, vertex_confidence
from napari_kneeasm.segmentation.contact import separated
from napari_kneeasm.segmentation.model import KneeModel
from napari_kneeasm.segmentation.refine import cartilage_thickness, refinements
from napari_kneeasm.segmentation.result import Segmentation
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import Start, is_upright
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.steps import Step, Steps


def finished(
    search: Search, model: KneeModel, start: Start, fit: Fit, thickness: np.ndarray | None = None
) -> Steps[Segmentation]:
    """The result of `fit`. Cartilage comes from the boundary cost, unless `thickness` is given."""
    settings = search.settings
    for done, refined in enumerate(
        refinements(search, fit, joined(list(fit.surfaces.values()))), 1
    ):
        yield Step("Refining", done, settings.refinements, _bones(fit, refined.surface.vertices))
    vertices = refined.surface.vertices
    values = {"seen": search.scan.shows(vertices), "confidence": vertex_confidence(search, refined)}
    boundary = "labels" if model.follows_labels else settings.boundary
    # Cartilage lies on the cortex, also when bone is to end at the marrow.
    if boundary == "marrow" and model.cartilage:
        outward = replace(search, settings=settings.changed(boundary="cortex", refinements=1))
        (refined,) = refinements(outward, fit, refined.surface)
    estimated: tuple[str, ...] = ()
    if thickness is None and model.cartilage and refined.evidence.thickness:
        thickness = cartilage_thickness(
            search, refined, refined.evidence.thickness, model.cartilage
        )
        estimated = unclear_cartilage(refined, refined.evidence.thickness, model)
    if thickness is not None:
        values["thickness"] = thickness
    bones = separated(_bones(fit, refined.surface.vertices, **values))
    surfaces = with_cartilage(bones)
    if boundary == "marrow":
        surfaces |= {
            name: bones[name].with_vertices(b.vertices)
            for name, b in separated(_bones(fit, vertices)).items()
        }
    labels = surfaces_to_labels(surfaces, search.scan.volume)
    cost = model.appearance
    if isinstance(cost, LearnedAppearance) and cost.tracer and settings.refinements:
        labels = retraced(labels, search.scan, bones, cost.tracer, cost.places)
    if (labels.contains(vertices) & ~values["seen"]).any():
        _clear_padding(labels, search.scan)
    if estimated:
        labels = replace(labels, header={**labels.header, "estimated": " ".join(estimated)})
    verdict = judge(start, fit, bones, estimated)
    return Segmentation(
        labels=labels,
        surfaces=surfaces,
        scores=fit.scores,
        side=_side(fit) if settings.side == "auto" else settings.side,
        confidence=verdict.confidence,
        status=verdict.status,
        boundary=boundary,
        estimated=estimated,
        notes=verdict.notes,
        settings=settings,
    )


def _clear_padding(labels: Volume, scan: Scan) -> None:
    labelled = np.flatnonzero(labels.array)
    padding = labelled[scan.is_padding(labelled)]
    # If that is much of the knee, it is marrow stored as exactly zero.
    if len(padding) < len(labelled) / 3:
        labels.array.flat[padding] = 0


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
