"""Measure one knee's labels."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.measurement.bones import WHOLLY, bone_size
from napari_kneeasm.measurement.joint import GAUGES, read_joint
from napari_kneeasm.measurement.matching import atlas_matches
from napari_kneeasm.measurement.reading import Reading
from napari_kneeasm.measurement.regions import map_on, region_values
from napari_kneeasm.measurement.thickness import cartilage_boxes, voxel_owners, with_thickness
from napari_kneeasm.model.atlas import MOST_UNCERTAINTY, atlas
from napari_kneeasm.model.menisci import split_menisci
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.segmentation.result import Segmentation, estimated_in, uncertainty_in
from napari_kneeasm.segmentation.stored import labels_and_surfaces
from napari_kneeasm.settings.study import MeasurementSettings
from napari_kneeasm.steps import Job, Step, Steps, on_one_thread

if TYPE_CHECKING:
    import pandas as pd

MEASURES = (
    "mean_thickness_mm",
    "volume_mm3",
    "denuded_percent",
    "covered_area_mm2",
    "covered_thickness_mm",
)
_THICKEST, _PATCH = 8, 20  # No knee has cartilage of over so many mm on so many mm².


@dataclass(frozen=True, eq=False)
class Measurement:
    """One knee, measured.

    Attributes:
        regions: A row per cartilage region. What was not measured is NaN, and `status` says why.
        bones: A row per bone.
        surfaces: The atlas's vertices on each bone, with the values `seen` and, where
            cartilage was measured, `thickness` and `covered`.
        volume: On the labels' grid, the thickness at each voxel of measured cartilage; else 0.
        region_labels: Likewise the value of each such voxel's smallest region.
        readings: Each measure of the joint, by name.
        labels: What was measured.
    """

    regions: pd.DataFrame
    bones: pd.DataFrame
    surfaces: Mapping[str, Surface]
    volume: Volume
    region_labels: Volume
    readings: Mapping[str, Reading]
    labels: Volume

    @property
    def joint(self) -> pd.DataFrame:
        """A row per measure of the joint. What was not measured is NaN, and `notes` says why."""
        import pandas as pd

        rows = [
            (name, x.value, GAUGES[name].unit, x.uncertainty, x.status, x.notes)
            for name, x in self.readings.items()
        ]
        columns = ["measure", "value", "unit", "uncertainty", "status", "notes"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def drawings(self) -> dict[str, np.ndarray]:
        """The (N, 2, 3) lines in LPS mm from which each measure of the joint was read."""
        return {name: each.lines for name, each in self.readings.items() if len(each.lines)}

    @property
    def thickness(self) -> dict[str, np.ndarray]:
        """At each vertex of each bone whose cartilage was measured, in mm; NaN where unknown."""
        surfaces = self.surfaces.items()
        return {name: x.values["thickness"] for name, x in surfaces if "thickness" in x.values}


@Job
@on_one_thread
def measure(
    labels: Segmentation | Volume | PathLike,
    settings: MeasurementSettings | None = None,
    *,
    numbering: Numbering | None = None,
    estimated: Iterable[str] = (),
    lost: Collection[str] = (),
    **changes: Any,
) -> Steps[Measurement]:
    """Measure cartilage by region, bone size and the joint, in labels of any pose and side.

    Args:
        estimated: Cartilages and menisci to leave out, besides those that segmenting marked so.
        lost: Cartilages that are worn away, not unlabelled, if the labels have none of them.
    """
    import pandas as pd

    estimated = set(estimated)
    settings = (settings or MeasurementSettings()).changed(**changes)
    yield Step("Reading the labels")
    volume, _ = labels_and_surfaces(labels, numbering)
    yield Step("Finding the regions")
    matches = atlas_matches(volume)
    if "tibia" in matches:
        volume = split_menisci(volume, matches["tibia"].surface)
    yield Step("Measuring")
    painted, numbered = (np.zeros(volume.shape, kind) for kind in (np.float32, np.uint8))
    boxes = cartilage_boxes(volume)

    def plate(name: str) -> tuple[Surface | None, Iterable[dict[str, Any]]]:
        """The bone, and its regions' rows. Each paints only its own cartilage's voxels."""
        if name not in matches:
            return None, _unmeasured(name, "unlabelled")
        bone, bars, cartilage = matches[name].surface, _error_bars(volume, name), cartilages[name]
        if bars is None or cartilage in estimated:
            return bone, _unmeasured(name, "estimated")
        if name not in boxes and cartilage not in lost:
            return bone, _unmeasured(name, "unlabelled")
        box = boxes.get(name, np.s_[0:0, 0:0, 0:0])
        bone = with_thickness(volume, name, bone, box)
        voxels, owners = voxel_owners(volume, name, bone, box)
        volumes = np.bincount(owners, minlength=len(bone.vertices)) * volume.voxel_volume
        rows = list(_measured(name, bone, volumes, _status(matches[name]), bars, settings))
        unsure = _unsure(name, bars)
        bone.values["thickness"][unsure] = bone.values["covered"][unsure] = np.nan
        thickness, cells = bone.values["thickness"][owners], tuple(voxels.T)
        painted[cells] = np.nan_to_num(thickness)
        numbered[cells] = region_values(name)[owners] * np.isfinite(thickness)
        return bone, rows

    cartilages = KNEE.cartilage_of
    plates = dict(zip(cartilages, on_threads(plate, cartilages), strict=True))
    regions = [row for _, rows in plates.values() for row in rows]
    surfaces = {name: bone for name, (bone, _) in plates.items() if bone}
    bones = [_bone_row(name, matches[name]) for name in surfaces]
    columns = ["region", *MEASURES, "uncertainty_mm", "in_view_percent", "part_of", "status"]
    return Measurement(
        pd.DataFrame(regions, columns=columns),
        pd.DataFrame(bones),
        surfaces,
        volume.with_array(painted),
        map_on(volume, numbered),
        read_joint(volume, matches, {*estimated, *estimated_in(volume)}),
        volume,
    )


def _status(match: Match) -> str:
    return "review" if match.flagged else "ok"


def _bone_row(name: str, match: Match) -> dict[str, Any]:
    size = bone_size(name, match.surface, atlas()[name].mean, match.mirrored)
    fit = {"mirrored": match.mirrored, "residual_mm": match.residual, "status": _status(match)}
    return {"bone": name, **size, **fit}


def _error_bars(labels: Volume, bone: str) -> Mapping[str, float] | None:
    """By region, those from segmenting that still hold. None if all the cartilage is estimated."""
    bars = uncertainty_in(labels)
    marked = KNEE.cartilage_of[bone] in estimated_in(labels)
    if marked == bool(atlas()[bone].unsure_regions(bars)):
        return bars
    # A mark without bars does not say where. Wide bars without a mark have been redrawn since.
    return None if marked else {}


def _unsure(bone: str, bars: Mapping[str, float]) -> np.ndarray:
    """Which vertices lie in a main region that is estimated."""
    own = atlas()[bone]
    regions = (own.regions[name] for name in own.unsure_regions(bars))
    return np.any([np.zeros_like(own.plate), *regions], axis=0)


def _unmeasured(name: str, status: str) -> Iterator[dict[str, Any]]:
    for region in atlas()[name].regions:
        yield {"region": region, "part_of": atlas()[name].parent(region), "status": status}


def _measured(
    name: str,
    bone: Surface,
    volumes: np.ndarray,
    status: str,
    bars: Mapping[str, float],
    settings: MeasurementSettings,
) -> Iterator[dict[str, Any]]:
    thickness, covered = (np.nan_to_num(bone.values[each]) for each in ("thickness", "covered"))
    unsure = _unsure(name, bars)
    for row in _unmeasured(name, "out of view"):
        own = atlas()[name].regions[row["region"]]
        areas = bone.vertex_areas * own
        plate = areas * atlas()[name].plate
        seen = plate * bone.values["seen"]
        shown = seen.sum() / plate.sum()
        row["in_view_percent"] = round(100 * shown, 6)
        if row["in_view_percent"] >= settings.least_in_view:
            row["uncertainty_mm"] = bars.get(row["region"], np.nan)
            if row["uncertainty_mm"] > MOST_UNCERTAINTY or unsure[own].all():
                yield row | {"status": "estimated"}
                continue
            area = areas @ covered
            row["status"] = "partly in view" if shown < WHOLLY and status == "ok" else status
            if areas @ (thickness > _THICKEST) > _PATCH:
                row["status"] = "review"
            row["mean_thickness_mm"] = np.average(thickness, weights=seen)
            row["denuded_percent"] = round(100 * abs(1 - np.average(covered, weights=seen)), 6)
            row["covered_thickness_mm"] = areas @ thickness / area if area else np.nan
            if shown >= WHOLLY:
                row |= {"volume_mm3": volumes @ own, "covered_area_mm2": area}
        yield row
