"""Settings of correspondence by shape context."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class ShapeContextSettings(Settings):
    """How points are described and matched by the method shape-context."""

    radial_bins: int = option(
        15, "Shape context: bins of log radius.", limits=(2, 30), advanced=True
    )
    angle_bins: int = option(
        15, "Shape context: bins of each of the two angles.", limits=(2, 20), advanced=True
    )
    rotation: Literal["fitted", "none", "minimal", "flip"] = option(
        "fitted",
        "Shape context: how a bone is turned before it is described. fitted: by the best of many "
        "starts. none: as it lies. minimal: by the least turn that aligns the principal axes. "
        "flip: each principal axis toward its heavier side.",
        advanced=True,
    )
    pairing: Literal["cheapest", "munkres"] = option(
        "cheapest",
        "Shape context: each point takes its cheapest match, or matches are one to one.",
        advanced=True,
    )
    match_distance: float = option(
        5.0,
        "Shape context: points farther apart than this never match.",
        limits=(0.05, 10),
        unit="mean radii",
        advanced=True,
    )
