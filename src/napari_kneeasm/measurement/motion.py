"""How each bone moved between two volumes of one exam, which may differ in brightness."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from napari_kneeasm.geometry.sampling import binned, sample_at
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import apply, unit
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.measurement.shared_bone import rigid_step
from napari_kneeasm.model.atlas import atlas

_LEVELS = 5.0, 2.5  # mm; all bones move together in these voxels, then each in the scan's own.
_LINES, _MOST_STEPS, _SETTLED = 1000, 25, 0.01
_STEPS = np.arange(-6, 7)


class Motion(NamedTuple):
    """A 4 × 4 `move`, and the usual correlation of the two volumes across the bone after it."""

    move: np.ndarray
    likeness: float


def bone_motions(fixed: Volume, moved: Volume, bones: Mapping[str, Surface]) -> dict[str, Motion]:
    """What takes each of the `bones` of `fixed` to its place in `moved`. A knee may bend."""
    lines = {}
    for name, bone in bones.items():
        seen = np.flatnonzero(bone.values["seen"])
        rows = seen[:: len(seen) // _LINES + 1]
        lines[name] = np.column_stack([bone.vertices, bone.normals, atlas()[name].plate])[rows]
    move, every = np.eye(4), np.vstack(list(lines.values()))[::3]
    for size in _LEVELS:
        move = _aligned(binned(fixed, size), binned(moved, size), every, size / 2, move).move
    fixed, moved = binned(fixed, 0.6), binned(moved, 0.6)
    return {name: _aligned(fixed, moved, own, 0.7, move) for name, own in lines.items()}


def _aligned(
    fixed: Volume, moved: Volume, lines: np.ndarray, step: float, move: np.ndarray
) -> Motion:
    """Gauss–Newton on the correlation along each line across the bone's surface, which neither
    shading nor the decay of its tissues changes much."""
    points = lines[:, None, :3] + step * _STEPS[:, None] * lines[:, None, 3:6]
    shown = (fixed.contains(points) & moved.contains(apply(move, points))).all(axis=1)
    points, covered = points[shown], lines[shown, 6] > 0
    if not len(points):
        return Motion(move, 0.0)

    def read(volume: Volume, places: np.ndarray) -> np.ndarray:
        values = sample_at(volume, places.reshape(-1, 3)).reshape(len(places), -1)
        return values - values.mean(axis=1, keepdims=True)

    own = read(fixed, points)
    strengths = np.linalg.norm(own, axis=1) + 1e-12
    axes = fixed.affine[:3, :3].T / 2
    slopes = np.stack([read(fixed, points + x) - read(fixed, points - x) for x in axes], axis=2)
    slopes = slopes @ fixed.inverse[:3, :3] / strengths[:, None, None]
    own = unit(own)
    slopes -= own[..., None] * np.einsum("mp,mpi->mi", own, slopes)[:, None]
    for _ in range(_MOST_STEPS):
        other = unit(read(moved, apply(move, points)))
        likeness = np.einsum("mp,mp->m", own, other)
        misfit = 1 - likeness
        trust = np.minimum(strengths, np.median(strengths)) / (misfit + np.median(misfit) + 1e-6)
        gaps = own - other
        # Cartilage fades from the bone outward, which would pass for a shift along the normals.
        for kind in (x for x in (covered, ~covered) if x.any()):
            gaps[kind] -= np.average(gaps[kind], axis=0, weights=trust[kind] ** 2)
        change = rigid_step(
            points.reshape(-1, 3),
            (slopes * trust[:, None, None]).reshape(-1, 3),
            (gaps * trust[:, None]).ravel(),
        )
        move = move @ change
        if np.abs(apply(change, points[:, 0]) - points[:, 0]).max() < _SETTLED * step:
            break
    return Motion(move, float(np.median(likeness)))
