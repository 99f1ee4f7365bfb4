"""Settings of training."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import option
from napari_kneeasm.settings.correspondence import CorrespondenceSettings


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(CorrespondenceSettings):
    """How a model is learned from a cohort."""

    base: Literal["starter", "scratch"] = option(
        "starter",
        "starter: with images, adapt the starter model to them; with labels alone, learn the "
        "shapes and borrow its boundary cost. scratch: learn everything from this cohort.",
    )
    cost: Literal["network", "profiles"] = option(
        "network",
        "What tells where a boundary is: a small network, or the statistics of grey profiles.",
    )
    keep_size: bool = option(False, "Keep size as a mode of shape instead of removing it.")
    variance_kept: float = option(
        98.0, "Share of the shape variance that the modes keep.", limits=(50, 100), unit="%"
    )
    learning_steps: int = option(
        0,
        "Steps of network training; 0 takes 400 to adapt the starter and 6,000 from scratch.",
        limits=(0, 1_000_000),
        advanced=True,
    )
    profile: Literal["derivative", "grey"] = option(
        "derivative", "Which profiles the profile cost compares.", advanced=True
    )
    profile_length: int = option(
        8, "Samples on each side of the surface in a profile.", limits=(1, 30), advanced=True
    )
    scales: int = option(
        3, "Scales of the profiles, each twice the next.", limits=(1, 5), advanced=True
    )
    seed: int = option(0, "Seed of the random numbers.", limits=(0, 2**31 - 1), advanced=True)
