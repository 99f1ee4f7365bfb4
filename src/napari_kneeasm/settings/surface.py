"""Settings of label to surface."""

from dataclasses import dataclass

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class SurfaceSettings(Settings):
    """How labels become surfaces."""

    smoothing: float = option(0.7, "Width (σ) of the Gaussian smoothing.", limits=(0, 5), unit="mm")
    edge_length: float = option(
        0.0,
        "Remesh to even triangles of this size (cartilage: at most 1 mm); 0 does not remesh.",
        limits=(0, 10),
        unit="mm",
    )
    clean: bool = option(True, "Drop stray islands, fill enclosed holes and open ragged cuts.")
