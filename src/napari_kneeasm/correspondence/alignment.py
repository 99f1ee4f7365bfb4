"""Find how a template lies on a bone, from any pose and of either side."""

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.correspondence.icp import Cloud, Icp
from napari_kneeasm.geometry.surface import Surface

AXIS_TURNS = Rotation.create_group("O").as_matrix()
_PRINCIPAL_TURNS = np.vstack(
    [AXIS_TURNS, Rotation.from_euler("z", 45, degrees=True).as_matrix() @ AXIS_TURNS]
)
_TILTS = Rotation.from_rotvec(0.5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])).as_matrix()


def by_area(areas: np.ndarray, count: int) -> np.ndarray:
    """`count` indices, drawn evenly by `areas`, in an order with no pattern."""
    areas = areas.cumsum()
    steps = (np.arange(count) * (np.sqrt(5) - 1) / 2 + 0.5) % 1
    return np.searchsorted(areas, steps * areas[-1])


def sample(surface: Surface, count: int) -> np.ndarray:
    """Indices of `count` vertices, drawn evenly by area."""
    return by_area(surface.vertex_areas, count)


def cloud_of(surface: Surface, count: int = 2000) -> Cloud:
    return Cloud(surface.vertices, surface.normals).part(sample(surface, count))


def principal_frame(points: np.ndarray) -> np.ndarray:
    """Right-handed principal axes as columns, the longest last."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return axes * np.linalg.det(axes)


def placed(turns: np.ndarray, origin: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """(S, 4, 4) transforms with (S, 3, 3) `turns` that take `origin` to `goal`."""
    moves = np.tile(np.eye(4), (len(turns), 1, 1))
    moves[:, :3, :3], moves[:, :3, 3] = turns, goal - turns @ origin
    return moves


def _parts(points: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
    """`points`, and if `other` is much the shorter, each end cut to the other's length."""
    heights, others = (each @ principal_frame(each)[:, 2] for each in (points, other))
    length = np.ptp(others)
    if np.ptp(heights) < 1.25 * length:
        return [points]
    ends = heights < heights.min() + length, heights > heights.max() - length
    return [points, *(points[end] for end in ends if end.sum() > 3)]


class Aligner:
    """Chooses starts for ICP, and keeps the best of what they lead to."""

    def __init__(self, template: Surface) -> None:
        self._points, self._icp = cloud_of(template).points, Icp(template)

    def poses(
        self, bone: Surface, *, mirror: bool, near: np.ndarray | None = None, count: int = 2
    ) -> list[np.ndarray]:
        """The best `count` distinct template-to-bone transforms of each side that is allowed.

        With `near`, a neighbouring bone's transform, only its side and similar turns are tried.
        """
        cloud = cloud_of(bone)
        pairs = [
            (part, own)
            for part in _parts(cloud.points, self._points)
            for own in _parts(self._points, cloud.points)
        ]
        poses = []
        for side in (1, -1) if mirror and near is None else (1,):
            starts = []
            for part, own in pairs:
                if near is None:
                    between = principal_frame(own) @ _PRINCIPAL_TURNS @ principal_frame(part).T
                    turns = side * np.vstack([AXIS_TURNS, between])
                else:
                    turns = _TILTS @ np.linalg.inv(near[:3, :3])
                starts.append(placed(turns, part.mean(axis=0), own.mean(axis=0)))
            poses += self.best(cloud, np.vstack(starts), count)
        return poses

    def best(self, cloud: Cloud, moves: np.ndarray, count: int) -> list[np.ndarray]:
        """The `count` best distinct template-to-cloud transforms, from cloud-to-template starts."""
        for points, rounds in ((53, 5), (160, 10)):
            costs = self._icp(cloud.part(slice(points)), moves, rounds)
            moves = moves[np.argsort(costs)[: max(24, len(moves) // 12)]]
        turns = moves[:, :3, :3] / np.cbrt(np.linalg.det(moves))[:, None, None]
        places = moves[:, :3] @ np.r_[cloud.points.mean(axis=0), 1]
        left = np.ones(len(moves), bool)
        poses: list[np.ndarray] = []
        while left.any() and len(poses) < count:
            first = left.argmax()
            poses.append(np.linalg.inv(moves[first]))
            cosines = (np.sum(turns * turns[first], axis=(1, 2)) - 1) / 2
            left &= (cosines < np.cos(0.3)) | (np.linalg.norm(places - places[first], axis=1) > 25)
        return poses
