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
        0.0,
        "Share of the shape variance that the modes keep; 0 takes 98, and for meshes all.",
        limits=(0, 100),
        unit="%",
    )
    learning_steps: int = option(
        0,
        "Steps of network training; 0 takes 400 to adapt the starter and 6,000 from scratch.",
        limits=(0, 1_000_000),
        advanced=True,
    )
    normalisation: Literal["profile", "percentile", "bone"] = option(
        "profile",
        "How the profile cost scales intensity: each profile by itself, the scan's 10th and 90th "
        "percentiles to 0 and 1, or the bone's own intensity to 0.",
        advanced=True,
    )
    matching: Literal["mahalanobis", "pca"] = option(
        "mahalanobis",
        "Compare profiles by their whole covariance, or by its leading components.",
        advanced=True,
    )
    profile: Literal["derivative", "grey"] = option(
        "derivative", "Which profiles the profile cost compares.", advanced=True
    )
    profile_length: int = option(
        8, "Samples on each side of the surface in a profile.", limits=(1, 30), advanced=True
    )
    profile_step: float = option(
        0.5,
        "Spacing of a profile's samples at the finest scale.",
        limits=(0.1, 3),
        unit="mm",
        advanced=True,
    )
    scales: int = option(
        3,
        "Scales of the profiles: each twice the next, but none above six times the finest.",
        limits=(1, 5),
        advanced=True,
    )
    seed: int = option(0, "Seed of the random numbers.", limits=(0, 2**31 - 1), advanced=True)

    def of_correspondence(self) -> CorrespondenceSettings:
        names = CorrespondenceSettings().as_dict()
        return CorrespondenceSettings(**{name: getattr(self, name) for name in names})
