"""The cartilage on refined bones, by whichever part the model has for it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from napari_kneeasm.appearance.cartilage_network import CartilageNetwork, Reading
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.model.atlas import LEAST_BAR, atlas
from napari_kneeasm.model.cartilage import CartilageModel, tidy
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.segmentation.classic.search import cartilage_search
from napari_kneeasm.segmentation.joint import Joint, atlas_sheet, joint_of
from napari_kneeasm.segmentation.refine import Refined, refinements
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.vertex_cartilage import unclear_cartilage, vertex_thickness
from napari_kneeasm.segmentation.views import (
    View,
    alone,
    best_mixture,
    correlations,
    exam_grid,
    shares,
    views_of,
)
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.freeform import smooth_field

_STIFFNESS = 0.4
_READINGS = 2  # The network leans toward the surface that it is given, so it looks again.
_UNSEEN_SD = 0.5  # mm; about as much as knees differ.


@dataclass(frozen=True)
class Covered:
    """All bones as one surface, with the values `thickness` and, if it is known, `thickness_sd`.

    If a scan has a signal void, the value `void` marks the vertices in it.

    Attributes:
        estimated: The cartilages that are not shown well enough to measure all over.
        uncertainty: By region, half of its thickness's 95% interval in mm.
    """

    bones: Surface
    estimated: tuple[str, ...] = ()
    uncertainty: Mapping[str, float] = field(default_factory=dict)

    @property
    def unmeasured(self) -> Sequence[str]:
        """What is estimated, by main region where that is known."""
        regions = [x for bone in atlas().values() for x in bone.unsure_regions(self.uncertainty)]
        return regions or self.estimated


def with_thickness(search: Search, model: KneeModel, fit: Fit, cortex: Refined) -> Covered:
    cartilage, bones = model.cartilage, cortex.surface
    if cartilage and cartilage.network:
        return _by_network(search, model, fit, bones, cartilage, cartilage.network)
    if cartilage and (cost := search.appearance.cartilage):
        return Covered(bones.with_values(thickness=cartilage_search(search, fit, cartilage, cost)))
    if cartilage and len(views_of(search)) > 1:
        return _by_each_series(search, model, fit, bones)
    if cartilage and (belief := cortex.evidence.thickness):
        thickness = vertex_thickness(search, fit, cortex, belief, cartilage)
        return Covered(
            bones.with_values(thickness=thickness), unclear_cartilage(cortex, belief, model)
        )
    return Covered(bones)


def _by_each_series(search: Search, model: KneeModel, fit: Fit, bones: Surface) -> Covered:
    """For a model whose boundary cost tells the thickness."""
    views, layers, unclear = views_of(search), [], []
    weights = np.full((len(views), len(bones.vertices)), 1e-9)
    for view, weight in zip(views, weights, strict=True):
        own, there, surface = alone(search, view), view.moved(fit), bones.transformed(view.pose)
        still = replace(own, settings=own.settings.changed(refinements=0, boundary="cortex"))
        looked = next(refinements(still, there, surface))
        if not (belief := looked.evidence.thickness):
            return Covered(bones)
        covered = with_thickness(own, model, there, looked)
        weight[looked.rows] = 1 / (belief.variance() + 0.05)
        layers.append(covered.bones.values["thickness"])
        unclear.append(covered.estimated)
    estimated = tuple(name for name in unclear[0] if all(name in each for each in unclear))
    return Covered(bones.with_values(thickness=tidy(np.average(layers, 0, weights))), estimated)


def read_joint(
    network: CartilageNetwork, joint: Joint, scan: Scan, bones: Surface, turn: np.ndarray
) -> Reading:
    return network(
        atlas_sheet(), joint.lines(scan.at(0.4), bones, turn, scan.shows(bones.vertices))
    )


def _by_network(
    search: Search,
    model: KneeModel,
    fit: Fit,
    bones: Surface,
    cartilage: CartilageModel,
    network: CartilageNetwork,
) -> Covered:
    joint, views = joint_of(model.shape), views_of(search)

    def read(bones: Surface, view: View) -> Reading:
        there = bones.transformed(view.pose)
        return read_joint(network, joint, view.scan, there, view.pose[:3, :3] @ fit.turn)

    # A model that follows labels has its own idea of where bone ends.
    free = search.settings.refinements and not model.follows_labels
    correlation = correlations(views)
    for _ in range(_READINGS if free else 1):
        readings = on_threads(partial(read, bones), views)
        shown = np.array([each.seen for each in readings])
        seen = shown.any(axis=0)
        usable = shown | ~seen
        if free:
            precisions = usable / np.array([each.bone.variance() + 0.05 for each in readings])
            precisions *= shares(precisions, correlation)
            offsets = joint.on_model(np.average([x.bone.median() for x in readings], 0, precisions))
            weights = joint.on_model(precisions.sum(axis=0)) * cartilage.mean.clip(0, 1)
            moves = smooth_field(search.shape.laplacian, offsets, weights + 0.1, _STIFFNESS)
            bones = bones.with_vertices(bones.vertices + moves[:, None] * bones.normals)
    mixture, sd = best_mixture(np.array([each.sd for each in readings]), usable, correlation)
    layer = (mixture * [each.thickness for each in readings]).sum(axis=0)
    thickness = tidy(joint.on_model(layer)) * cartilage.can_be
    # Labels are measured all over their grid, also where nothing was seen. There an exam's hold
    # the model's guess, and a scan's may end at its padding, which then reads as bare bone.
    grid, unseen_sd = views[0].scan.grid, atlas_sheet().usual
    if len(views) > 1:
        grid, unseen_sd = exam_grid(views, bones.vertices), np.array(_UNSEEN_SD)
    guessed = grid.contains(bones.vertices[joint.rows]) & (joint.rows >= 0) & ~seen
    sd = np.where(guessed, np.maximum(sd, unseen_sd), sd)
    bars = _uncertainty(sd, seen | guessed, cartilage.bones)
    estimated = [name for name, bone in atlas().items() if bone.unsure_regions(bars)]
    if (void := np.any([each.void for each in readings], axis=0)).any():
        bones = bones.with_values(void=joint.on_model(void))
    return Covered(
        bones.with_values(thickness=thickness, thickness_sd=joint.on_model(sd)),
        tuple(model.anatomy.cartilage_of[name] for name in estimated),
        bars,
    )


def _uncertainty(sds: np.ndarray, shown: np.ndarray, covered: Collection[str]) -> dict[str, float]:
    """By region of the `covered` bones, for its part in view."""
    ends, bars = np.cumsum([len(bone.plate) for bone in atlas().values()]), {}
    values = np.zeros((2, ends[-1]))
    values[:, atlas_sheet().rows] = sds, shown
    for (name, bone), (sd, seen) in zip(atlas().items(), np.hsplit(values, ends[:-1]), strict=True):
        for region, own in bone.regions.items() if name in covered else ():
            if (areas := bone.mean.vertex_areas * bone.plate * own * seen).any():
                bars[region] = round(float(np.hypot(LEAST_BAR, sd @ areas / areas.sum())), 3)
    return bars
