"""Settings of the simulator."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class SimulationSettings(Settings):
    """What scan is simulated."""

    contrast: Literal["spgr", "dess", "t1", "pd", "t2", "fatsat"] = option(
        "spgr", "The sequence whose contrast is imitated."
    )
    plane: Literal["sagittal", "coronal", "axial"] = option("sagittal", "Plane of the slices.")
    pixel_size: float = option(0.5, "In-plane spacing.", limits=(0.15, 2), unit="mm")
    slice_thickness: float = option(1.0, "Spacing of the slices.", limits=(0.2, 8), unit="mm")
    noise: float = option(3.0, "Noise, relative to bright tissue.", limits=(0, 50), unit="%")
    seed: int = option(0, "Seed of the random numbers.", limits=(0, 2**31 - 1))
