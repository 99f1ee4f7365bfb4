"""A measurement for a person: tables in plain words, and where on the knee each row lies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_kneeasm.anatomy.structures import MENISCI, structures_of
from napari_kneeasm.geometry.contours import above_zero, blurred, contour
from napari_kneeasm.geometry.extraction import label_surfaces
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.measurement.joint import SYMBOLS
from napari_kneeasm.measurement.measurement import Measurement
from napari_kneeasm.model.atlas import MAIN_REGIONS, atlas
from napari_kneeasm.model.cartilage import covered, with_cartilage
from napari_kneeasm.report.words import plain, supported, with_unit
from napari_kneeasm.settings.surface import SurfaceSettings

# For each status, a word for the table and the reason in full.
_STATUSES = {
    "estimated": ("uncertain", "The scan does not show it well enough to measure."),
    "out of view": ("not in view", "Too little of it lies in the scan."),
    "unlabelled": ("no label", "The labels do not have it."),
    "partly in view": ("part", "Only a part lies in the scan, so there are no totals."),
    "review": ("check", "Check it: its bone's shape or its thickness is unusual."),
    "uncertain outline": ("uncertain", "The scan shows this cartilage's outline poorly."),
    "few voxels": ("few voxels", "Most of its voxels hold fluid or fat, or fit poorly."),
}


@dataclass(frozen=True, eq=False)
class Place:
    """Where something was measured, in LPS mm.

    Attributes:
        lines: (N, 2, 3) segments: a region's border, or a joint measure's construction.
        view: The directions that are right and up when it is seen face on.
        patch: A region's cartilage surface, and `bone` the bone that it lies on.
    """

    lines: np.ndarray
    view: np.ndarray
    patch: Surface | None = None
    bone: str = ""

    @property
    def centre(self) -> np.ndarray:
        """Of a region, or of a construction's longest line."""
        lengths = np.linalg.norm(self.lines[:, 1] - self.lines[:, 0], axis=1)
        return self.patch.centre if self.patch else self.lines[lengths.argmax()].mean(axis=0)


def tables(result: Measurement) -> dict[str, pd.DataFrame]:
    """By title. `_name` is a row's name in the files, and `_about` a sentence on it."""
    regions = pd.DataFrame(map(_region, result.regions.to_dict("records")))
    parts = result.regions["part_of"]
    short = [name.removeprefix(f"{of}_") for name, of in zip(regions["_name"], parts, strict=True)]
    main = regions["_name"].isin(MAIN_REGIONS)
    indented = ["    " + plain(each) for each in short]
    found = {
        "Cartilage": regions[main],
        "All regions": regions.assign(
            region=regions["region"].where(main | (parts == ""), indented)
        ),
        "Joint": pd.DataFrame(map(_joint, result.joint.to_dict("records"))),
        "Bones": pd.DataFrame(map(_bone, result.bones.to_dict("records"))),
    }
    return {title: table for title, table in found.items() if len(table)}


def times_table(regions: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """The main regions' median relaxation times, with a column for each layer."""
    lines: dict[str, dict[str, str]] = {}
    own = regions[(regions["quantity"] == quantity) & regions["region"].isin(MAIN_REGIONS)]
    for row in own.to_dict("records"):
        name, text = row["region"], supported(row["median_ms"], places=0)
        if row["layer"] == "all":
            whole = {"region": plain(name), "median_ms": _flagged(text, row["status"])}
            lines[name] = _about(name, row["status"]) | whole
        else:
            lines[name]["deep_ms" if row["layer"] == "deep" else "superf._ms"] = text
    return pd.DataFrame(lines.values())


def drawn_surfaces(result: Measurement) -> dict[str, Surface]:
    """All structures, to draw. Where a plate was not measured, it is thin and in doubt."""
    bones = dict(result.surfaces)
    for name in result.thickness:
        known = {x: np.nan_to_num(bones[name].values[x]) for x in ("thickness", "covered")}
        bones[name] = bones[name].with_values(**known)
    surfaces = with_cartilage(bones)
    for name, thickness in result.thickness.items():
        unknown = np.isnan(thickness) & atlas()[name].plate
        filled = np.where(unknown, 0.5, bones[name].values["thickness"])
        surfaces[name] = bones[name].with_values(thickness=filled, thickness_sd=1.0 * unknown)
    menisci = [name for name in MENISCI if name in structures_of(result.labels)]
    return surfaces | label_surfaces(result.labels, SurfaceSettings(), menisci)


def place_of(name: str, result: Measurement) -> Place | None:
    """That of a region or a joint measure; nothing if the knee does not show it."""
    if name in result.drawings:
        lines = result.drawings[name]
        if len(lines) <= 6:  # A cross marks each point of a construction.
            arms = np.stack([-np.eye(3), np.eye(3)], axis=1)
            lines = np.vstack([lines, *(point + arms for point in lines.reshape(-1, 3))])
        return Place(lines, result.readings[name].view[:2])
    for bone, surface in result.surfaces.items():
        if (own := atlas()[bone].regions.get(name)) is not None:
            thickness = np.nan_to_num(surface.values.get("thickness", 0 * own))
            outer = covered(surface, blurred(surface, thickness, 2))
            inside = blurred(surface, own & atlas()[bone].plate, 4) - 0.45
            patch = above_zero(outer, inside)
            facing, up = unit(patch.area_vectors.sum(axis=0)), _from_atlas(result, [0, 0, 1])
            # Seen from above or below, the front is up, as on the flat map.
            view = _view(facing, _from_atlas(result, [0, -1, 0]) if abs(facing @ up) > 0.6 else up)
            return Place(contour(outer, inside)[0], view, patch, bone)
    return None


def front_view(result: Measurement) -> np.ndarray:
    """Right and up for the whole knee, seen from the front and a little from the side and below."""
    return _view(_from_atlas(result, [-0.55, -0.8, -0.15]), _from_atlas(result, [0, 0, 1]))


def _from_atlas(result: Measurement, direction: list[float]) -> np.ndarray:
    """By the knee's own anatomy, since headers can be wrong."""
    name, bone = next(iter(result.surfaces.items()))
    mean = atlas()[name].mean
    turn = np.linalg.lstsq(mean.vertices - mean.centre, bone.vertices - bone.centre)[0]
    return unit(direction @ turn)


def _view(toward_eye: np.ndarray, up: np.ndarray) -> np.ndarray:
    right = np.cross(up, toward_eye)
    return unit(np.array([right, np.cross(toward_eye, right)]))


def _region(row: Mapping[Any, Any]) -> dict[str, str]:
    thickness, bar = row["mean_thickness_mm"], row["uncertainty_mm"]
    volume = row["volume_mm3"] / 1000
    volume_bar = volume * bar / thickness if thickness else np.nan
    return _about(row["region"], row["status"]) | {
        "region": plain(row["region"]),
        "thickness_mm": _flagged(supported(thickness, bar), row["status"]),
        "volume_ml": supported(volume, volume_bar).partition(" ±")[0],
        "bare_percent": supported(row["denuded_percent"], places=0),
    }


def _joint(row: Mapping[Any, Any]) -> dict[str, str]:
    places = {"ratio": 2, "mm": 1, "sd": 1}.get(row["unit"], 0)
    text = with_unit(supported(row["value"], row["uncertainty"], places), SYMBOLS[row["unit"]])
    about = _about(row["measure"], row["status"], row["notes"])
    return about | {"measure": plain(row["measure"]), "value": _flagged(text, row["status"])}


def _bone(row: Mapping[Any, Any]) -> dict[str, str]:
    blank = _STATUSES["out of view"][0]
    return _about(row["bone"], row["status"]) | {
        "bone": plain(row["bone"]),
        "width_mm": _flagged(supported(row["width_mm"], places=0) or blank, row["status"]),
        "volume_ml": supported(row["volume_mm3"] / 1000, places=0),
    }


def _about(name: str, status: str, notes: str = "") -> dict[str, str]:
    return {"_name": name, "_about": notes or _STATUSES.get(status, ("", ""))[1]}


def _flagged(text: str, status: str) -> str:
    word = _STATUSES.get(status, (status,))[0]
    return text if status == "ok" else f"{text} ({word})" if text else word
