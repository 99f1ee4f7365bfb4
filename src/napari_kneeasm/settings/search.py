"""Settings of applying a model to a scan."""

from dataclasses import dataclass
from typing import Literal, Self

from napari_kneeasm.settings.base import Point, Settings, option


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """How a model is fitted to a scan."""

    side: Literal["auto", "left", "right"] = option("auto", "Which knee the scan shows.")
    start_point: Point | None = option(
        None, "A point near the middle of the joint; found unaided if left out.", unit="LPS mm"
    )
    boundary: Literal["cortex", "marrow"] = option(
        "cortex",
        "Where bone ends, for a model trained on simulated scans such as the starter. "
        "A model trained with images follows its own labels.",
    )
    iterations: int = option(3, "Iterations at each scale.", limits=(1, 50))
    flexibility: float = option(
        1.0,
        "How far the surface may leave the learned shapes; 0 keeps it to them.",
        limits=(0, 3),
    )
    refinements: int = option(2, "Free-form passes at the end.", limits=(0, 10))
    start: Literal["locate", "mean-pose"] = option(
        "locate",
        "locate: look for the knee anywhere in the scan. mean-pose: take the best of the training "
        "scans' mean pose and seven random shifts of it.",
        advanced=True,
    )
    fitter: Literal["posterior", "classic"] = option(
        "posterior",
        "posterior: weigh each vertex by its evidence. classic: move each to its best profile, "
        "project onto the modes, and clamp them.",
        advanced=True,
    )
    search_length: int = option(
        8, "Samples searched on each side, by the profile cost.", limits=(1, 30), advanced=True
    )
    mode_limit: float = option(
        3.0,
        "Where the classic fitter and the profile cost's cartilage clamp each mode.",
        limits=(0, 10),
        unit="σ",
        advanced=True,
    )

    def for_case(self, side: str) -> Self:
        """With the side that a case table gives, unless these settings give one."""
        return self.changed(side=side) if self.side == "auto" and side != "unknown" else self
