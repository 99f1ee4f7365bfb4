"""Lessons from simulated scans, on which a boundary network learns what any knee looks like."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_kneeasm.appearance.evidence import Probes, Scan
from napari_kneeasm.appearance.lessons import Lesson, lessons, pooled
from napari_kneeasm.appearance.tissues import is_articular
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.segmentation.knee import Knee
from napari_kneeasm.simulation.scanner import PLANES, acquire, rendered, slice_grid
from napari_kneeasm.simulation.signal import Signal
from napari_kneeasm.simulation.tissues import CONTRASTS, draw_tissues

_SEQUENCES = [*CONTRASTS, "t1", "fatsat", "fatsat", "dess", None, None]
_REACH = 110.0  # mm up and down from the joint.
_PROBES_PER_SCAN = 600
_HEALTHY = 0.35  # The share of scans without marrow lesions.


def practice(
    knee: Knee, places: np.ndarray, crops: int, rng: np.random.Generator, spacing: float = 1.0
) -> list[Lesson]:
    """A lesson per level from `crops` small scans of `knee`, each of another kind."""
    whole = joined(list(knee.bones.values()))
    thickness = np.concatenate([bone.values["thickness"] for bone in knee.bones.values()])
    within = np.abs(whole.vertices[:, 2]) < _REACH
    points = whole.vertices[within]
    anatomy = knee.anatomy(np.array([points.min(axis=0) - 14, points.max(axis=0) + 14]), spacing)
    plates, results = whole.vertices[is_articular(places)], []
    for _ in range(crops):
        tissues = draw_tissues(_SEQUENCES[rng.integers(len(_SEQUENCES))], rng, spread=0.25)
        if rng.random() < _HEALTHY:
            tissues = tissues._replace(lesions=-5.0)
        # Blur and pores lift a real cortex, often to the brightness of a ligament.
        tissues = tissues._replace(cortex=tissues.cortex * rng.uniform(0.7, 2.2))
        signal = Signal(anatomy, tissues, rng)
        grid = _random_grid(rng.choice(plates if rng.random() < 0.3 else points), rng)
        fat, water = rendered(signal, grid, rng)
        # Mostly away from the crop's walls, but a real field of view has walls too.
        walls = np.minimum(indices := grid.to_index(whole.vertices) + 0.5, grid.shape - indices)
        clearance = (walls * grid.spacing).min(axis=1)
        odds = (within & (clearance > 0)) * np.where(clearance > 7, 1, 0.12)
        odds *= 1 + 0.7 * (thickness > 0)
        # Painting is the slow part, so each serves twice. 3D scans can oppose fat to water.
        opposed = grid.spacing[0] < 2 and rng.random() < 0.2
        for gain in (1, rng.lognormal(0, 0.3) * (-1 if opposed else 1)):
            scan, displacement = _scanned(gain * fat, water, grid, rng)
            rows = rng.choice(len(odds), _PROBES_PER_SCAN, p=odds / odds.sum())
            probes = Probes(rows, whole.vertices[rows], whole.normals[rows], _askew(0.12, rng))
            truths = {
                "cortex": np.zeros(len(rows)),
                # Marrow is fat, so its edge is seen where the scanner displaces fat to.
                "marrow": probes.normals @ displacement - signal.cortex(probes.points),
                "thickness": thickness[rows],
            }
            results.append(lessons(Scan(scan), probes, truths, places, rng))
    return pooled(results)


def _scanned(
    fat: np.ndarray, water: np.ndarray, grid: Volume, rng: np.random.Generator
) -> tuple[Volume, np.ndarray]:
    # Thin slices and small pixels are the noisy ones.
    noise = rng.uniform(0.005, 0.045) * np.clip(grid.voxel_volume**-0.4, 0.5, 2)
    noise *= rng.choice([1, 1, 1, 2.5])
    # Many scans resolve less than their pixels; their noise is as strong, but coarser.
    blur = rng.uniform(0, 0.5, 2) / grid.spacing[1:] * (rng.random() < 0.6)
    noise *= np.sqrt(np.maximum(2.5 * blur, 1).prod())
    scan, displacement = acquire(fat, water, grid, noise, rng)
    return scan.with_array(ndimage.gaussian_filter(scan.array, (0, *blur))), displacement


def _askew(sd: float, rng: np.random.Generator) -> np.ndarray:
    return Rotation.from_rotvec(rng.normal(0, sd, 3)).as_matrix()


def _random_grid(centre: np.ndarray, rng: np.random.Generator) -> Volume:
    plane = rng.choice(list(PLANES), p=[0.7, 0.18, 0.12])
    thickness = rng.uniform(2.5, 5.2) if rng.random() < 0.5 else rng.uniform(0.6, 1.8)
    pixel = 0.3 * 2.8 ** rng.random()
    # Small scans give many contrasts for the time of one; coarse ones are cheap enough to be wide.
    extent = np.full(3, 26 + 54 * pixel)
    return slice_grid(centre, extent, _askew(0.12, rng) @ PLANES[plane], thickness, pixel)
