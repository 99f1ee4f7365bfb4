"""From a fitted shape to a result: refine it, add cartilage, judge it, and label the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from napari_kneeasm.anatomy.structures import with_structures
from napari_kneeasm.appearance.contrast import CONTRAST, cartilage_contrast
from napari_kneeasm.geometry.rasterising import surfaces_to_labels
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.exams import with_poses
from napari_kneeasm.model.cartilage import with_cartilage
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.segmentation.cartilage import with_thickness
from napari_kneeasm.segmentation.confidence import judge, lost_bones, vertex_confidence
from napari_kneeasm.segmentation.contact import separated
from napari_kneeasm.segmentation.menisci import edge_bars, find_menisci
from napari_kneeasm.segmentation.refine import Refined, refinements
from napari_kneeasm.segmentation.result import Segmentation, SeriesResult, marked, with_uncertainty
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import Start, score, shown_side
from napari_kneeasm.segmentation.views import View, exam_grid, views_of
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.steps import Step, Steps


def finished(search: Search, model: KneeModel, start: Start, fit: Fit) -> Steps[Segmentation]:
    if (judging := search.appearance.judging()) is not search.appearance:
        search = replace(search, appearance=judging)
        start = replace(start, score=score(search, start.fit))
    settings = search.settings
    for done, refined in enumerate(
        refinements(search, fit, joined(list(fit.surfaces.values()))), 1
    ):
        yield Step("Refining", done, settings.refinements, _bones(fit, refined.surface.vertices))
    boundary = "labels" if model.follows_labels else settings.boundary
    vertices = refined.surface.vertices
    values = {"seen": search.scan.shows(vertices), "confidence": vertex_confidence(search, refined)}
    lost = lost_bones(model, **values)
    for name, each in product(lost, values.values()):
        each[model.shape.spans[name]] = 0
    # Cartilage lies on the cortex, also when bone is to end at the marrow.
    cortex = _outward(search, fit, refined) if boundary == "marrow" and model.cartilage else refined
    covered = with_thickness(search, model, fit, cortex)
    placed = _bones(fit, covered.bones.vertices, **values, **covered.bones.values)
    bones = _apart(placed, lost)
    outer, views, series = bones, views_of(search), {}
    if cortex is not refined:
        marrows = _apart(_bones(fit, vertices), lost)
        bones = {name: bones[name].with_vertices(each.vertices) for name, each in marrows.items()}
    verdict = judge(search, start, fit, placed | bones, covered.unmeasured, lost)
    between = {} if verdict.status == "failed" else outer
    menisci, lacking = find_menisci(model, between, [(x.scan, x.pose) for x in views])
    surfaces = with_cartilage(outer, model.anatomy) | menisci | bones
    bars = covered.uncertainty and {
        **covered.uncertainty,
        **_contrast(views, placed),
        **edge_bars(model, outer),
    }
    for view, own in zip(
        views, on_threads(partial(_labels, search, surfaces, bones), views), strict=True
    ):
        labels = marked(with_uncertainty(own, bars), covered.estimated)
        series[view.name] = SeriesResult(labels=labels, pose=view.pose)
    if len(views) > 1:
        grid = with_structures(exam_grid(views, covered.bones.vertices), search.anatomy)
        labels = surfaces_to_labels(surfaces, grid)
        labels = with_poses(labels, {each.name: each.pose for each in views})
    bones = placed | bones
    marks = {name: model.annotations.within(model.shape.spans[name]) for name in bones}
    surfaces |= {name: marks[name].marked(bone) for name, bone in bones.items()}
    return Segmentation(
        labels=with_uncertainty(labels, bars),
        surfaces=surfaces,
        scores=fit.scores,
        side=search.stated_side or shown_side(fit),
        confidence=verdict.confidence,
        status=verdict.status,
        boundary=boundary,
        estimated=covered.estimated,
        notes=(*verdict.notes, *lacking),
        settings=settings,
        model=model.digest,
        landmarks=model.annotations.positions(joined(list(bones.values()))),
        series=series,
    )


def _contrast(views: Sequence[View], bones: Mapping[str, Surface]) -> dict[str, float]:
    """The geometric mean of the series' own."""
    logs = []
    for view in views:
        own = {
            k: x.transformed(view.pose).with_values(seen=view.shows(x.vertices) & x.values["seen"])
            for k, x in bones.items()
        }
        logs += [np.log(each) for each in cartilage_contrast(view.scan.volume, own).values()]
    return {CONTRAST: float(np.exp(np.mean(logs)))} if logs else {}


def _apart(bones: dict[str, Surface], lost: list[str]) -> dict[str, Surface]:
    """The bones that were found, separated; a lost one must not push them aside."""
    return separated({name: each for name, each in bones.items() if name not in lost})


def _outward(search: Search, fit: Fit, marrow: Refined) -> Refined:
    settings = search.settings.changed(boundary="cortex", refinements=1)
    return next(refinements(replace(search, settings=settings), fit, marrow.surface))


def _labels(
    search: Search, surfaces: dict[str, Surface], bones: dict[str, Surface], view: View
) -> Volume:
    scan = view.scan
    surfaces, bones = (
        {k: x.transformed(view.pose) for k, x in y.items()} for y in (surfaces, bones)
    )
    labels = surfaces_to_labels(surfaces, with_structures(scan.grid, search.anatomy))
    if search.settings.refinements:
        labels = search.appearance.retraced(labels, scan, bones)
    if any((labels.contains(b.vertices) & ~scan.shows(b.vertices)).any() for b in bones.values()):
        labelled = np.flatnonzero(labels.array)
        labels.array.flat[labelled[scan.is_padding(labelled)]] = 0
    return labels


def _bones(fit: Fit, vertices: np.ndarray, **values: np.ndarray) -> dict[str, Surface]:
    """Each bone at `vertices`, wound as the fit has it, which may be mirrored."""
    split = fit.fitter.model.split(vertices, **values)
    return {
        name: Surface(b.vertices, fit.surfaces[name].faces, b.values) for name, b in split.items()
    }
