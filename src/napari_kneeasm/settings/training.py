"""Settings of training."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import option
from napari_kneeasm.settings.correspondence import CorrespondenceSettings


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(CorrespondenceSettings):
    """How a model is learned from a cohort."""

    base: Literal["auto", "starter", "scratch"] = option(
        "auto",
        "Adapt the starter model, or learn from this cohort alone. "
        "auto adapts it when the cohort has images.",
    )
    keep_size: bool = option(False, "Keep size as a mode of shape instead of removing it.")
    variance_kept: float = option(
        98.0, "Share of the shape variance that the modes keep.", limits=(50, 100), unit="%"
    )
    seed: int = option(0, "Seed of the random numbers.", limits=(0, 2**31 - 1), advanced=True)
