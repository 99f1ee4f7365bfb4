"""Settings of correspondence."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import option
from napari_kneeasm.settings.shape_context import ShapeContextSettings


@dataclass(frozen=True, kw_only=True)
class CorrespondenceSettings(ShapeContextSettings):
    """How one template is warped onto every case."""

    method: Literal["kernel", "shape-context", "nonrigid-icp"] = option(
        "kernel", "How the template is warped."
    )
    template_edge: float = option(
        2.0,
        "Edge length at the joint of a template made from the cohort; twice that on the shaft.",
        limits=(1, 8),
        unit="mm",
    )
    mirror: bool = option(True, "Mirror bones of the other side onto the template's.")
    flag_residual: float = option(
        0.5, "Flag a case whose residual is above this.", limits=(0.05, 10), unit="mm"
    )
    icp_rounds: int = option(
        15, "Rounds of each of non-rigid ICP's three stages.", limits=(1, 100), advanced=True
    )
    master: Literal["mean", "fewest-vertices"] = option(
        "mean",
        "What a template made from the cohort is: its mean, or its case with the fewest vertices.",
        advanced=True,
    )
