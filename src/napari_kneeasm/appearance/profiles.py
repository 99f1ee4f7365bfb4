"""The classic boundary cost: statistics of grey and derivative profiles, at several scales."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import cKDTree

from napari_kneeasm.appearance.evidence import Belief, Evidence, Probes, Scan, softmax
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.shape.smooth_modes import spread

KINDS = ("grey", "derivative")
_FINEST_STEP = 0.5  # mm
_SEARCH_LENGTH = 8  # Steps to each side.
_VERTICES_PER_PATCH = 20


def step_of(level: int, levels: int) -> float:
    return _FINEST_STEP * 2.0 ** (levels - 1 - level)


def grey_profiles(scan: Scan, probes: Probes, step: float, length: int) -> np.ndarray:
    """(M, 2 · length + 1) intensities along the probes."""
    offsets = step * np.arange(-length, length + 1)
    return sample_along(scan.at(step), probes.points, probes.normals, offsets)


def normalised(profiles: np.ndarray, kind: str) -> np.ndarray:
    """Profiles along the last axis, freed of the scan's gain; a derivative starts with a zero."""
    level = profiles.mean(axis=-1, keepdims=True) + 0.005
    if kind == "grey":
        return profiles / level
    slopes = np.diff(profiles, axis=-1, prepend=profiles[..., :1])
    return slopes / (np.abs(slopes).mean(axis=-1, keepdims=True) + 0.02 * level)


@dataclass(frozen=True, eq=False)
class ProfileAppearance:
    """Profile statistics. Few cases cannot give a covariance per vertex, so patches share one.

    Attributes:
        patch_of: (N,) each vertex's patch.
        means: (kinds, levels, patches, L).
        whitening: (kinds, levels, patches, L, L); applied to a profile less its mean, the squared
            norm is the Mahalanobis distance.
        kind: Which of `KINDS` the search compares.
    """

    patch_of: np.ndarray
    means: np.ndarray
    whitening: np.ndarray
    kind: str

    @property
    def levels(self) -> int:
        return self.means.shape[1]

    def look(self, scan: Scan, probes: Probes, level: int, boundary: str) -> Evidence:
        step, size = step_of(level, self.levels), self.means.shape[-1]
        lines = grey_profiles(scan, probes, step, size // 2 + _SEARCH_LENGTH)
        candidates = normalised(sliding_window_view(lines, size, axis=1), self.kind)
        own = KINDS.index(self.kind), level, self.patch_of[probes.vertices]
        distances = (((candidates - self.means[own][:, None]) @ self.whitening[own]) ** 2).sum(2)
        # Student's t rather than a Gaussian: real profiles have heavy tails.
        likelihoods = -(size + 4) / 2 * np.log1p(distances / 4)
        offsets = step * np.arange(-_SEARCH_LENGTH, _SEARCH_LENGTH + 1)
        return Evidence(Belief(offsets, softmax(likelihoods)))


def learn_profiles(
    mean: Surface, cases: Sequence[tuple[np.ndarray, np.ndarray]], kind: str
) -> ProfileAppearance:
    """Statistics from each case's (M,) vertices and their (levels, M, L) grey profiles."""
    shown = np.unique(np.concatenate([vertices for vertices, _ in cases]))
    places = np.hstack([mean.vertices, 8 * mean.normals])
    seeds = shown[spread(mean.vertices[shown], max(len(shown) // _VERTICES_PER_PATCH, 1))]
    patch_of = cKDTree(places[seeds]).query(places)[1]
    levels, _, size = cases[0][1].shape
    counts = np.zeros(len(seeds))
    sums = np.zeros((len(KINDS), levels, len(seeds), size))
    products = np.zeros((*sums.shape, size))
    for vertices, grey in cases:
        profiles = np.stack([normalised(grey.astype(np.float32), each) for each in KINDS])
        for patch in np.unique(patch_of[vertices]):
            own = profiles[:, :, patch_of[vertices] == patch]
            counts[patch] += own.shape[2]
            sums[:, :, patch] += own.sum(axis=2)
            products[:, :, patch] += own.mT @ own
    means = sums / counts[:, None]
    scatter = products - sums[..., :, None] * means[..., None, :]
    pooled = scatter.sum(axis=2, keepdims=True) / counts.sum() + 1e-3 * np.eye(size)
    covariances = (scatter + size * pooled) / (counts + size)[:, None, None]
    whitening = np.linalg.cholesky(np.linalg.inv(covariances))
    return ProfileAppearance(patch_of, means.astype("f4"), whitening.astype("f4"), kind)
