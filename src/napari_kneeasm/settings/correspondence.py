"""Settings of correspondence."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class CorrespondenceSettings(Settings):
    """How one template is warped onto every case."""

    method: Literal["kernel"] = option("kernel", "How the template is warped.")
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
