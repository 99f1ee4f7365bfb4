"""The trochlea's shape and the patella's place. Lengths that name places are mm on the atlas."""

import numpy as np

from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.measurement.posed import BACK, MEDIAL, UP
from napari_kneeasm.measurement.reading import AXIAL, SAGITTAL, Knee, Reading, angle
from napari_kneeasm.measurement.tibiofemoral import MIDLINE

_LEVEL = 20.7  # The height at which the condyles reach farthest back.
_SECTIONS = np.linspace(-2, 2, 5)  # Together as thick as an axial slice.
# Where each is looked for across the trochlea, so that a flat one gives a flat angle.
_LATERAL_RIDGE, _GROOVE, _MEDIAL_RIDGE = (-34.0, -16.0), (-12.0, 2.0), (6.0, 20.0)
_PATELLAR_RIDGE, _ARTICULAR = (-8.0, -1.0), 0.25  # The second is mm of the usual cartilage.


def sulcus_angle(knee: Knee) -> Reading:
    lateral, groove, medial = knee.once(_trochlea)
    lines = [[lateral, groove], [groove, medial]]
    return knee.read_off(knee.bone("femur"), AXIAL, lines, lambda *x: 180 - angle(AXIAL, *x), 0.12)


def trochlear_depth(knee: Knee) -> Reading:
    base = knee.once(_condylar_line)
    forward = _forward(base)
    lines = [[x - (x - base[0]) @ forward * forward, x] for x in knee.once(_trochlea)]
    return knee.read_off(
        knee.bone("femur"),
        AXIAL,
        np.array([*lines, base]),
        lambda lateral, groove, medial, _: ((lateral + medial) / 2 - groove) @ forward,
        0.08,
    )


def lateral_trochlear_inclination(knee: Knee) -> Reading:
    lines = [knee.once(_trochlea)[:2], knee.once(_condylar_line)]
    return knee.read_off(knee.bone("femur"), AXIAL, lines, lambda *x: angle(AXIAL, *x), 0.12)


def patellar_tilt(knee: Knee) -> Reading:
    patella, femur = knee.bone("patella"), knee.bone("femur")
    across = MEDIAL
    for _ in range(4):  # The widest line is square to the bone at both ends.
        edges = [patella.points.tip(x, "the patella's edges", 1) for x in (-across, across)]
        across = unit((edges[1] - edges[0]) * [1, 1, 0])
    width = np.array(edges)
    width[:, 2] = width[:, 2].mean()
    lines = [femur.taken(width, patella), knee.once(_condylar_line)]
    return knee.read_off(femur, AXIAL, lines, lambda a, b: angle(AXIAL, b, a), 0.2)


def caton_deschamps(knee: Knee) -> Reading:
    patella, tibia = knee.bone("patella"), knee.bone("tibia")
    ridge = patella.points[patella.atlas.thickness > _ARTICULAR].within(x=_PATELLAR_RIDGE)
    # The same vertices in every knee: the surface has no corner at its cartilage's margin.
    upward = ridge.shown("the patella's joint surface").places[ridge.homes[:, 2].argsort()]
    ends = np.array([upward[:3].mean(axis=0), upward[-3:].mean(axis=0)])
    front = tibia.points.within(x=(MIDLINE - 6, MIDLINE + 6), y=(-99, -10), z=(-20, 10))
    corner = front.tip(unit(UP - BACK), "the front of the tibial plateau")
    bottom, top = tibia.taken(ends, patella)
    return knee.read_off(
        tibia,
        SAGITTAL,
        [[bottom, top], [bottom, corner]],
        lambda surface, gap: np.linalg.norm(SAGITTAL @ gap) / np.linalg.norm(SAGITTAL @ surface),
        0.4,
    )


def tt_tg(knee: Knee) -> Reading:
    femur, tibia = knee.bone("femur"), knee.bone("tibia")
    # The groove's floor is flat, so its place across the knee is told by its walls.
    base, groove = knee.once(_condylar_line), _trochlea(knee, 1.5)[1]
    front = tibia.points.within(x=(-26, 2), y=(-99, 0), z=(-44, -30))
    tubercle = femur.taken(front.tip(-BACK, "the tibial tubercle", 1.5), tibia)
    across, forward = unit(base[1] - base[0]), _forward(base)
    drops = [[x, x - (x - base[0]) @ forward * forward] for x in (groove, tubercle)]
    lines = np.array([*drops, [drops[1][1], drops[0][1]], base])
    return knee.read_off(femur, AXIAL, lines, lambda *x: x[2] @ across, 0.2)


def _condylar_line(knee: Knee) -> np.ndarray:
    """The tangent behind both condyles, from lateral to medial, at the trochlea's level."""
    femur = knee.bone("femur")
    condyles = [femur.points[femur.plate(f"{x}_posterior_femur")] for x in ("lateral", "medial")]
    back = BACK
    for _ in range(2):
        line = np.array([each.tip(back, "the back of both condyles", 0.5) for each in condyles])
        back = -_forward(line)
    line[:, 2] = _LEVEL * femur.size
    return line


def _forward(base: np.ndarray) -> np.ndarray:
    return unit(np.cross(base[1] - base[0], UP))


def _trochlea(knee: Knee, softness: float = 0.3) -> np.ndarray:
    """The top of the lateral facet, the bottom of the groove and the top of the medial facet."""
    femur, forward = knee.bone("femur"), _forward(knee.once(_condylar_line))
    places = (_LATERAL_RIDGE, forward), (_GROOVE, -forward), (_MEDIAL_RIDGE, forward)
    cuts = (femur.section(UP, _LEVEL + each).within(y=(-99, -15)) for each in _SECTIONS)
    tips = [[x.within(x=at).tip(way, "the trochlea", softness) for at, way in places] for x in cuts]
    return np.mean(tips, axis=0)
