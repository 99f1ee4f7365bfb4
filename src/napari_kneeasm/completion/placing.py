"""Find where on the model a fragment belongs, from any pose and of either side."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.completion.fragment import Fragment
from napari_kneeasm.completion.pairing import Pairing, Pairs
from napari_kneeasm.correspondence.alignment import Aligner, cloud_of, placed, principal_frame
from napari_kneeasm.correspondence.icp import Cloud
from napari_kneeasm.geometry.transforms import scale_of
from napari_kneeasm.shape.fitter import Fit, Fitter
from napari_kneeasm.shape.model import ShapeModel

_MODES, _POINTS, _CANDIDATES = 25, 200, 6
_NOISES = 4.0, 3.0, 2.0, 1.5, 1.2, 1.0, 1.0  # mm, round by round.
_SAME = 5.0  # mm; fits whose paired vertices lie closer together on the model are one answer.
_SPINS = Rotation.from_rotvec(np.radians(np.arange(0, 360, 30))[:, None] * [0, 0, 1])
# The long axis laid along each of the six directions, and spun about itself.
_LAID = Rotation.from_rotvec(
    np.pi / 2 * np.array([[0, 0, 0], [2, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
)
_TURNS = (_LAID.as_matrix()[:, None] @ _SPINS.as_matrix()).reshape(-1, 3, 3)


class Placer:
    """Rigid ICP from some thousand starts; the best few are given the leading modes."""

    def __init__(self, shape: ShapeModel, pairing: Pairing) -> None:
        self._mean, self._pair = shape.mean, pairing
        self._aligner, self._points = Aligner(shape.mean), cloud_of(shape.mean).points
        self._fitter = Fitter(shape.truncated(_MODES), scale_sd=shape.size_spread)

    def poses(self, fragment: Fragment, sides: Sequence[int]) -> list[np.ndarray]:
        """The model-to-fragment transforms that are worth a fit."""
        fragment = fragment.first(_POINTS)
        cloud = Cloud(fragment.points, fragment.normals)
        return [
            pose
            for side in sides
            for starts in self._starts(fragment, side)
            for pose in self._aligner.best(cloud, starts, _CANDIDATES)
        ]

    def best(self, fragment: Fragment, poses: Sequence[np.ndarray]) -> tuple[Fit, float]:
        """The best fit, and by how much its log probability exceeds that of any other answer."""
        fragment, fits = fragment.first(_POINTS), list(map(self._fitter.start, poses))
        for round_, noise in enumerate(_NOISES):
            ranked = self._ranked(fragment, fits)
            rival = [each for each in ranked if each[1].mirrored != ranked[0][1].mirrored][:1]
            ranked = ranked[: max(2, len(fits) * 2 // 3)] if round_ else ranked
            ranked += rival if len({fit.mirrored for _, fit, _ in ranked}) == 1 else []
            fits = [self._fitter.solve(p.observations(noise, 3 * noise), f) for _, f, p in ranked]
        (cost, best, _), *others = self._ranked(fragment, fits)
        return best, others[0][0] - cost if others else np.inf

    def _ranked(self, fragment: Fragment, fits: Sequence[Fit]) -> list[tuple[float, Fit, Pairs]]:
        """Distinct answers, the most probable first."""
        paired = [(fit, self._pair(fragment, fit)) for fit in fits]
        scored = sorted(((_cost(*each), *each) for each in paired), key=lambda each: each[0])
        kept: list[tuple[float, Fit, Pairs]] = []
        for cost, fit, pairs in scored:
            places = self._mean.vertices[pairs.vertices]
            if not any(
                fit.mirrored == other.mirrored
                and np.linalg.norm(places - self._mean.vertices[own.vertices], axis=1).mean()
                < _SAME
                for _, other, own in kept
            ):
                kept.append((cost, fit, pairs))
        return kept

    def _starts(self, fragment: Fragment, side: int) -> list[np.ndarray]:
        """Sets of fragment-to-model transforms: by outline, and by zones if there are any."""
        points, frame = fragment.points, principal_frame(fragment.points)
        axis = principal_frame(self._points)[:, 2]
        heights, own = self._points @ axis, points @ frame[:, 2]
        length = min(np.ptp(own), np.ptp(heights))
        steps = min(1 + round(1.5 * (np.ptp(heights) - length) / length), 8) + 1
        starts = []
        for low in np.linspace(heights.min(), heights.max() - length, steps):
            part = self._points[np.argsort(np.abs(heights - low - length / 2))]
            part = part[: max(20, np.sum(np.abs(heights - low - length / 2) <= length / 2))]
            turns = side * principal_frame(part) @ _TURNS @ frame.T
            starts.append(placed(turns, points.mean(axis=0), part.mean(axis=0)))
            starts.append(placed(turns, _middle(points), _middle(part)))
        named = fragment.zones != ""
        if not named.any():
            return [np.vstack(starts)]
        vertices = self._pair.annotations.vertices
        goals = np.array(
            [self._mean.vertices[vertices(z)].mean(axis=0) for z in fragment.zones[named]]
        )
        turns = np.vstack(starts)[:, :3, :3]
        zoned = placed(turns, points[named].mean(axis=0), goals.mean(axis=0))
        errors = (points[named] @ turns.mT + zoned[:, None, :3, 3] - goals) ** 2
        near = errors.sum(axis=(1, 2)) <= 1.001 * np.quantile(errors.sum(axis=(1, 2)), 0.1)
        return [np.vstack(starts), zoned[near]]


def _middle(points: np.ndarray) -> np.ndarray:
    """The centre of the bounding box, which gaps and crowds among the points do not move."""
    frame = principal_frame(points)
    return frame @ ((points @ frame).min(axis=0) + (points @ frame).max(axis=0)) / 2


def _cost(fit: Fit, pairs: Pairs) -> float:
    """Minus the log posterior, with Student's t for the misses."""
    squares = np.where(pairs.trust > 0, pairs.misses**2 + 4 * (1 - np.minimum(pairs.trust, 1)), 4)
    size = np.log(scale_of(fit.pose)) / max(fit.fitter.scale_sd, 0.05)
    return float(2.5 * np.log1p(squares / 4).sum() + (fit.scores @ fit.scores + size**2) / 2)
