"""The frozen template knee, on which regions, plates and landmarks are defined.

Nothing in it is learned anew with a model, so its vertices and regions mean the same in every
release. It is a right knee, upright in LPS, with the joint at the origin.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.archive import read_archive

ATLAS = Path(__file__).with_name("atlas.zip")
ATLAS_VERSION = 1  # Measurements compare only within one version.
MAIN_REGIONS = (
    "trochlea",
    "medial_weight_bearing_femur",
    "lateral_weight_bearing_femur",
    "medial_posterior_femur",
    "lateral_posterior_femur",
    "medial_tibia",
    "lateral_tibia",
    "patella",
)
MOST_UNCERTAINTY = 0.5  # mm; a region with more is estimated, not measured.
# Calibrated on real repeats: sequences differ by this much even where the network is sure, and a
# region's mean errs about half as much as its patches do, so one sd is the rest of the bar.
LEAST_BAR = 0.35  # mm
MOST_SD = (MOST_UNCERTAINTY**2 - LEAST_BAR**2) ** 0.5  # With more, a region is estimated.


@dataclass(frozen=True, eq=False)
class AtlasBone:
    """One bone of the template, with V vertices.

    Attributes:
        thickness: (V,) of the usual cartilage, in mm.
        plate: The vertices that cartilage normally covers. It is the same in every knee, so that
            losing cartilage at the margin can never raise a mean thickness.
        flat: (V, 2) places on the flattened map.
        regions: Which vertices belong, a region before its parts. They share out the whole bone,
            so that cartilage beyond the plate has a region.
        landmarks: The vertex at each.
    """

    mean: Surface
    thickness: np.ndarray
    plate: np.ndarray
    flat: np.ndarray
    regions: Mapping[str, np.ndarray]
    landmarks: Mapping[str, int]

    def unsure_regions(self, uncertainty: Mapping[str, float]) -> list[str]:
        """Its main regions whose thickness is too uncertain to be called measured."""
        own = (name for name in MAIN_REGIONS if name in self.regions)
        return [name for name in own if uncertainty.get(name, 0) > MOST_UNCERTAINTY]

    def parent(self, region: str) -> str:
        """The region of which `region` is a part; empty for the whole bone."""
        earlier = list(self.regions)[: list(self.regions).index(region)]
        holders = (each for each in earlier[::-1] if self.regions[each][self.regions[region]].all())
        return next(holders, "")


@cache
def atlas() -> Mapping[str, AtlasBone]:
    manifest, arrays = read_archive(ATLAS)
    return {
        name: AtlasBone(
            Surface(arrays[f"{name}.vertices"], arrays[f"{name}.faces"]),
            arrays[f"{name}.thickness"],
            arrays[f"{name}.plate"],
            arrays[f"{name}.flat"],
            dict(zip(bone["regions"], arrays[f"{name}.regions"], strict=True)),
            bone["landmarks"],
        )
        for name, bone in manifest["bones"].items()
    }


def atlas_template() -> dict[str, Surface]:
    return {name: bone.mean for name, bone in atlas().items()}
