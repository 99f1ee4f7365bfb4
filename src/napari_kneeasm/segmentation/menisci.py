"""Find the menisci between fitted bones, from the evidence of any number of series."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from napari_kneeasm.anatomy.structures import MENISCI
from napari_kneeasm.appearance.meniscus_network import Sections, log_odds, room_between
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.rings import COURSES, traced
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.model.atlas import atlas, atlas_template
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.model.menisci import BETWEEN, MeniscusModel, layers_of, tibial_frame
from napari_kneeasm.segmentation.joint import atlas_sheet, joint_of
from napari_kneeasm.shape.model import ShapeModel

type Posed = tuple[Scan, np.ndarray]  # A series, and what takes the bones' frame to its world.

_VOXEL = 0.7  # mm, as in training.
_NONE, _ALL = 0.2, 0.8  # The probabilities at which a point begins to count, and counts wholly.
_LEAST_SD, _DOUBT_SD = 0.03, 2.0  # mm, of an outline without doubt, and with nothing else.
_LEAST_SEEN, _MOST_DOUBT = 0.5, 0.45
_EDGE, _UNSEEN_EDGE = 10.0, 12.0  # mm: its radius, and its error bar if there is no confidence.


def find_menisci(
    model: KneeModel, bones: Mapping[str, Surface], series: Sequence[Posed]
) -> tuple[dict[str, Surface], list[str]]:
    """Those that are there, with the value `seen`; and notes on the others."""
    if not model.menisci or not all(name in bones for name in BETWEEN):
        return {}, []
    frame = tibial_frame(bones["tibia"], _plateau(model.shape))
    rooms = room_between(layers_of(bones), frame)
    found, notes = {}, []
    for side, (name, course) in enumerate(zip(MENISCI, COURSES, strict=True)):
        if name not in model.menisci.shapes:
            continue
        room = np.array([course.block(each, np.eye(4)) for each in rooms])
        views = [Sections.of(side, x.at(_VOXEL), x.shows, pose @ frame, room) for x, pose in series]
        surface, shown = fitted(model.menisci, name, views)
        words = name.replace("_", " ")
        if not shown:
            notes.append(f"The scan shows the {words} too poorly to find it; it has no label.")
        elif surface is None:
            notes.append(f"The {words} seems to be missing; it has no label.")
        else:
            surface = surface.transformed(frame)
            seen = [scan.shows(apply(pose, surface.vertices)) for scan, pose in series]
            found[name] = surface.with_values(seen=np.any(seen, axis=0))
    return found, notes


def edge_bars(model: KneeModel, bones: Mapping[str, Surface]) -> dict[str, float]:
    """Half of the 95% interval, in mm, of each edge of the plateau that extrusion is read from.

    Sagittal slices lie along these edges, and may not show them at all.
    """
    if not model.menisci or "tibia" not in bones:
        return {}
    own, bars = atlas()["tibia"], {}
    tibia = bones["tibia"].transformed(
        np.linalg.inv(tibial_frame(bones["tibia"], _plateau(model.shape)))
    )
    for name, vertex in own.landmarks.items():
        apart = np.linalg.norm(tibia.vertices - own.mean.vertices[vertex], axis=1)
        outward = tibia.normals @ own.mean.normals[vertex] > 0.5
        weights = (apart < apart.min() + _EDGE) * (outward + 1e-6)
        bars[name] = _UNSEEN_EDGE * np.average(1 - tibia.values["confidence"], weights=weights)
    return bars


def fitted(
    model: MeniscusModel, name: str, views: Sequence[Sections]
) -> tuple[Surface | None, bool]:
    """One meniscus in the atlas's frame, unless it is missing; and whether the views show that."""
    weights = np.array([each.seen for each in views]) + np.float32(1e-3)
    # Series share the knee and the network's errors, so their log odds are averaged, not added.
    odds = np.average([log_odds(model.weights, each) for each in views], axis=0, weights=weights)
    chances, seen = expit(odds), weights.max(axis=0) > 0.5
    masses, doubts = (each.sum(axis=(1, 2)) for each in (chances, chances * (1 - chances)))
    in_view = (chances * seen).sum() / masses.sum()
    shown = in_view > _LEAST_SEEN and doubts.sum() / (masses.sum() + 300) < _MOST_DOUBT
    if not (ring := traced(np.clip((chances - _NONE) / (_ALL - _NONE), 0, 1))):
        return None, bool(shown)
    doubt = ring.resampled(doubts / (masses + 8))
    ring = model.shapes[name].fitted(ring, _LEAST_SD + _DOUBT_SD * doubt, views[0].room)
    return COURSES[views[0].side].surface(ring), bool(shown)


def _plateau(shape: ShapeModel) -> np.ndarray:
    """The vertices of the model's tibia at those of the atlas's plate."""
    first = ShapeModel.rigid(atlas_template()).spans["tibia"].start
    places = np.searchsorted(atlas_sheet().rows, first + np.flatnonzero(atlas()["tibia"].plate))
    return joint_of(shape).rows[places] - shape.spans["tibia"].start
