"""The joint's measures: their names and units, and reading them all from one knee."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.measurement import meniscus, patellofemoral, tibiofemoral
from napari_kneeasm.measurement.posed import Unmeasurable
from napari_kneeasm.measurement.reading import Knee, Reading
from napari_kneeasm.measurement.shape_score import shape_score
from napari_kneeasm.segmentation.result import uncertainty_in


class Gauge(NamedTuple):
    """How a measure is read, and the `bones` that it rests on.

    `repeat` is half of the 95% interval of segmenting, from real series of one knee.
    """

    read: Callable[[Knee], Reading]
    unit: str
    bones: str
    repeat: float


def _each_side(read: Callable[..., Reading], *about: Any) -> dict[str, Gauge]:
    return {
        f"{side}_{read.__name__}": Gauge(partial(read, side=side), *about)
        for side in ("medial", "lateral")
    }


def _one(read: Callable[[Knee], Reading], *about: Any) -> dict[str, Gauge]:
    return {read.__name__: Gauge(read, *about)}


# The units are ASCII, which a spreadsheet opens whatever encoding it assumes.
SYMBOLS = {"degrees": "°", "mm": "mm", "mm3": "mm³", "percent": "%", "ratio": "", "sd": "SD"}
GAUGES = {
    **_each_side(tibiofemoral.tibial_slope, "degrees", "tibia", 3.0),
    **_one(patellofemoral.sulcus_angle, "degrees", "femur", 2.7),
    **_one(patellofemoral.trochlear_depth, "mm", "femur", 0.8),
    **_one(patellofemoral.lateral_trochlear_inclination, "degrees", "femur", 3.3),
    **_one(patellofemoral.patellar_tilt, "degrees", "femur patella", 2.0),
    **_one(patellofemoral.caton_deschamps, "ratio", "tibia patella", 0.13),
    **_one(patellofemoral.tt_tg, "mm", "femur tibia", 2.4),
    **_each_side(tibiofemoral.joint_space, "mm", "femur tibia", 1.1),
    **_each_side(meniscus.meniscus_volume, "mm3", "", 160),
    **_each_side(meniscus.meniscus_extrusion, "mm", "tibia", 0),
    **_each_side(meniscus.meniscus_coverage, "percent", "tibia", 7),
    **_one(shape_score, "sd", "femur", 1.1),
}


def read_joint(
    labels: Volume, matches: Mapping[str, Match], estimated: Collection[str] = ()
) -> dict[str, Reading]:
    """Every measure, from `labels` and the atlas on their bones."""
    knee, readings = Knee(labels, matches, estimated), {}
    segmented = bool(uncertainty_in(labels))
    for name, gauge in GAUGES.items():
        try:
            reading = gauge.read(knee)
        except Unmeasurable as error:
            reading = Reading(status=error.args[0], notes=error.args[1])
        else:
            if segmented:
                reading = replace(reading, uncertainty=max(reading.uncertainty, gauge.repeat))
            if bad := next((x for x in gauge.bones.split() if matches[x].flagged), None):
                reading = replace(reading, status="review", notes=f"the atlas fits the {bad} badly")
        readings[name] = reading
    return readings
