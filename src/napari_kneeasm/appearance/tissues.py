"""How bright this scan's tissues are, read off all the probes together.

In one patch, fluid on bare bone can pass for cartilage; beside the rest of the knee it cannot.
"""

import numpy as np

from napari_kneeasm.appearance.evidence import Probes
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.volume import Volume

# Millimetres along the normal, and the quantile taken there. Saved networks depend on these.
_READINGS = np.array(
    [(-3.5, 0.5), (-0.6, 0.5), (0.4, 0.5), (0.9, 0.25), (0.9, 0.5), (0.9, 0.8), (3, 0.1), (3, 0.9)]
)
_FEWEST, _MOST = 30, 1500  # Probes.
TISSUE_LEVELS = 2 * len(_READINGS)


def is_articular(places: np.ndarray) -> np.ndarray:
    """Which place codes lie where every healthy knee has cartilage."""
    femur, tibia, patella = places[:, :3].T > 0
    (x, _, z), (_, back, up) = 40 * places[:, 3:6].T, places[:, 6:9].T
    condyles = (np.abs(x) > 11) & (np.abs(x) < 29)
    return (
        femur & condyles & (up < -0.5) & (z < 20)
        | tibia & condyles & (up > 0.88)
        | patella & (back > 0.75)
    )


def tissue_levels(image: Volume, probes: Probes, places: np.ndarray) -> np.ndarray:
    """Intensities about the articular probes, then about the others; NaN if there are few."""
    articular = is_articular(places[probes.vertices])
    levels = np.full((2, len(_READINGS)), np.nan, np.float32)
    for own, chosen in zip(levels, (articular, ~articular), strict=True):
        rows = np.flatnonzero(chosen)
        if len(rows) >= _FEWEST:
            rows = rows[:: -(-len(rows) // _MOST)]
            values = sample_along(image, probes.points[rows], probes.normals[rows], _READINGS[:, 0])
            ranks = (_READINGS[:, 1] * len(rows)).astype(int)
            own[:] = np.sort(values, axis=0)[ranks, np.arange(len(ranks))]
    return levels.ravel()
