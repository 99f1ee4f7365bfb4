"""The joint surfaces as one sheet of vertices, on which the cartilage network convolves."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.appearance.patches import place_codes
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.shape.smooth_modes import spread

# Saved networks depend on all of these.
_MARGIN = 3.5  # mm beyond where cartilage can be.
_STRIDES = (2.2, 4.5, 9.0)  # mm to a convolution's taps.
_PATCHES, _PATCH_WIDTH = 48, 7.0  # mm


@dataclass(frozen=True, eq=False)
class Sheet:
    """V of the atlas's vertices: those that can have cartilage, and a margin.

    Attributes:
        rows: Their numbers in the atlas.
        points: (V, 3) on the mean knee.
        frames: (V, 3, 3) on the mean knee: the normal, then across the knee, then along it.
        taps: (strides, V, 4) the vertices to either side along both tangents.
        codes: (V, C) for each vertex's place and its usual thickness, which comes last.
        bones: (V, bones) which bone each lies on.
        patches: (V, P) Gaussian weights of overlapping patches, each on one bone.
    """

    rows: np.ndarray
    points: np.ndarray
    frames: np.ndarray
    taps: np.ndarray
    codes: np.ndarray
    bones: np.ndarray
    patches: np.ndarray

    @classmethod
    def of(cls, bones: Mapping[str, Surface], usual: np.ndarray) -> Sheet:
        """On mean `bones` whose vertices have this `usual` thickness of cartilage."""
        whole, codes = joined(list(bones.values())), place_codes(bones, KNEE)
        # Bones that touch are moved apart, so that no neighbour lies across the joint.
        apart = np.hstack([whole.vertices, 100 * codes[:, :3]])
        gaps = cKDTree(apart[usual > 0.03]).query(apart, distance_upper_bound=_MARGIN)[0]
        rows = np.flatnonzero(np.isfinite(gaps))
        apart, normals = apart[rows], whole.normals[rows]
        across = unit([1.001, 0, 0] - normals * normals[:, :1])
        frames = np.stack([normals, across, np.cross(normals, across)], axis=1)
        ways = np.pad(np.hstack([frames[:, 1:], -frames[:, 1:]]), ((0, 0), (0, 0), (0, 3)))
        steps = np.array(_STRIDES)[:, None, None, None] * ways
        taps = cKDTree(apart).query(apart[:, None] + steps)[1]
        squares = np.square(apart[:, None] - apart[spread(apart, _PATCHES)]).sum(axis=2)
        patches = np.exp(-np.minimum(squares / (2 * _PATCH_WIDTH**2), 30)).astype(np.float32)
        own = np.column_stack([codes[rows], usual[rows] - 1.5]).astype(np.float32)
        return cls(rows, apart[:, :3], frames, taps, own, own[:, :3], patches)

    @property
    def usual(self) -> np.ndarray:
        """The mm of cartilage on the mean knee."""
        return self.codes[:, -1] + 1.5

    @property
    def plate(self) -> np.ndarray:
        return self.usual > 1

    def averaged(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean of (..., V) `values` around each vertex."""
        total, weight = (
            each @ self.patches @ self.patches.T for each in (values * weights, weights)
        )
        return total / weight
