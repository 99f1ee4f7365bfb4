"""How a scan shows cartilage. Scans that show it alike err alike, whatever their files say."""

from collections.abc import Mapping

import numpy as np

from napari_kneeasm.geometry.sampling import sample_at
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.volume import Volume

CONTRAST = "contrast"  # Its name among the error bars in a header, with which it travels.
MARROW_DEPTH = 4.0  # mm under the bone's surface
_FAINT = 0.01  # Of the scan's range, so that blank marrow still gives a ratio.


def cartilage_contrast(image: Volume, bones: Mapping[str, Surface]) -> dict[str, float]:
    """How many times as bright as the marrow under it cartilage is, in an `image` from 0 to 1."""
    ratios: list[float] = []
    for bone in (each for each in bones.values() if "thickness" in each.values):
        own = (bone.values["thickness"] > 1) & bone.values["seen"]
        cartilage, marrow = (
            sample_at(image, bone.vertices[own] + height * bone.normals[own]) + _FAINT
            for height in (bone.values["thickness"][own, None] / 2, -MARROW_DEPTH)
        )
        ratios += (cartilage / marrow).tolist()
    return {CONTRAST: float(np.median(ratios))} if ratios else {}
