"""Find how a template lies on a bone, from any pose and of either side."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine, scale_of, unit

_POINTS = 160
_CELL = 3.0  # mm
_FAR = 6.0  # mm; beyond this a point counts as unmatched, however far it is.
_AXIS_TURNS = Rotation.create_group("O").as_matrix()
_PRINCIPAL_TURNS = np.vstack(
    [_AXIS_TURNS, Rotation.from_euler("z", 45, degrees=True).as_matrix() @ _AXIS_TURNS]
)
_TILTS = Rotation.from_rotvec(0.5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])).as_matrix()


def sample(surface: Surface, count: int) -> np.ndarray:
    """Indices of `count` vertices, drawn evenly by area, in an order with no pattern."""
    areas = surface.vertex_areas.cumsum()
    steps = (np.arange(count) * (np.sqrt(5) - 1) / 2 + 0.5) % 1
    return np.searchsorted(areas, steps * areas[-1])


@dataclass(frozen=True)
class _Cloud:
    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, surface: Surface) -> "_Cloud":
        chosen = sample(surface, 2000)
        return cls(surface.vertices[chosen], surface.normals[chosen])

    @property
    def axes(self) -> np.ndarray:
        """Right-handed principal axes as columns, the longest last."""
        axes = np.linalg.eigh(np.cov(self.points.T))[1]
        return axes * np.linalg.det(axes)

    @property
    def heights(self) -> np.ndarray:
        return self.points @ self.axes[:, 2]

    def parts_like(self, other: "_Cloud") -> list["_Cloud"]:
        """Itself, and if `other` is much the shorter, each end cut to the other's length."""
        heights, length = self.heights, np.ptp(other.heights)
        if np.ptp(heights) < 1.25 * length:
            return [self]
        ends = heights < heights.min() + length, heights > heights.max() - length
        return [self, *(_Cloud(self.points[end], self.normals[end]) for end in ends)]


class Aligner:
    """Runs ICP from many starts at once, against a table of a template's nearest vertices."""

    def __init__(self, template: Surface) -> None:
        self.template, self.cloud = template, _Cloud.of(template)
        self.origin = template.vertices.min(axis=0) - 8 * _CELL
        cells = np.rint((template.vertices - self.origin) / _CELL).astype(int)
        occupant = np.full(cells.max(axis=0) + 9, -1)
        occupant[tuple(cells.T)] = np.arange(len(cells))
        nearest = ndimage.distance_transform_edt(occupant < 0, None, False, True)
        self.nearest = occupant[tuple(nearest)]

    def poses(
        self, bone: Surface, *, mirror: bool, near: np.ndarray | None = None, count: int = 2
    ) -> list[np.ndarray]:
        """The best `count` distinct template-to-bone transforms of each side that is allowed.

        With `near`, a neighbouring bone's transform, only its side and similar turns are tried.
        """
        cloud = _Cloud.of(bone)
        if near is not None:
            turns = _TILTS @ np.linalg.inv(near[:3, :3])
            return self._best(cloud, turns, count, principal=0)
        sides = (1, -1) if mirror else (1,)
        return [
            pose for s in sides for pose in self._best(cloud, s * _AXIS_TURNS, count, principal=s)
        ]

    def _best(
        self, cloud: _Cloud, turns: np.ndarray, count: int, principal: int
    ) -> list[np.ndarray]:
        """Try `turns` and, with the sign `principal`, those between the two's principal axes."""
        starts = []
        for part in cloud.parts_like(self.cloud):
            for own in self.cloud.parts_like(cloud):
                linear = turns
                if principal:
                    linear = np.vstack(
                        [turns, principal * own.axes @ _PRINCIPAL_TURNS @ part.axes.T]
                    )
                shift = own.points.mean(axis=0) - linear @ part.points.mean(axis=0)
                starts.append((linear, shift))
        linear, shift = map(np.concatenate, zip(*starts, strict=True))
        for points, keep, rounds in ((_POINTS // 3, 24, 5), (_POINTS, 24, 10)):
            few = _Cloud(cloud.points[:points], cloud.normals[:points])
            for _ in range(rounds):
                linear, shift, costs = self._step(few, linear, shift)
            best = np.argsort(costs)[:keep]
            linear, shift = linear[best], shift[best]
        poses: list[np.ndarray] = []
        for pose in np.linalg.inv([affine(*each) for each in zip(linear, shift, strict=True)]):
            if all(_angle(pose, other) > 0.3 for other in poses):
                poses.append(pose)
        return poses[:count]

    def _step(
        self, cloud: _Cloud, linear: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One point-to-plane step for S bone-to-template transforms, and their costs before it."""
        scales = np.abs(np.linalg.det(linear)) ** (1 / 3)
        points = cloud.points @ linear.mT + shift[:, None]
        cells = np.rint((points - self.origin) / _CELL).astype(int)
        nearest = self.nearest.take(
            np.ravel_multi_index(tuple(cells.T), self.nearest.shape, "clip")
        ).T
        normals = self.template.normals[nearest]
        gaps = self.template.vertices[nearest] - points
        misses = np.einsum("spi,spi->sp", gaps, normals)
        agreement = np.einsum("spi,spi->sp", unit(cloud.normals @ linear.mT), normals)
        distances = np.maximum(np.abs(misses), np.linalg.norm(gaps, axis=2) - _CELL)
        costs = np.minimum(distances / scales[:, None] + 4 * (1 - agreement), _FAR).mean(axis=1)

        centre = points.mean(axis=1)
        arms = points - centre[:, None]
        growth = np.einsum("spi,spi->sp", arms, normals)[..., None]
        rows = np.concatenate([np.cross(arms, normals), normals, growth], axis=2)
        weights = (0.05 + np.maximum(agreement, 0) ** 2) / (1 + (distances / _FAR) ** 2)
        weighted = (rows * weights[..., None]).mT
        damping = len(cloud.points) * np.r_[[3.0] * 3, [0.005] * 3, 30.0]
        gradient = weighted @ misses[..., None]
        gradient[:, 6, 0] -= damping[6] * np.log(scales)
        step = np.linalg.solve(weighted @ rows + np.diag(damping), gradient)[..., 0]
        turn = Rotation.from_rotvec(step[:, :3]).as_matrix() * np.exp(step[:, 6, None, None])
        shift = np.einsum("sij,sj->si", turn, shift - centre) + centre + step[:, 3:6]
        return turn @ linear, shift, costs


def _angle(a: np.ndarray, b: np.ndarray) -> float:
    cosine = (np.sum(a[:3, :3] * b[:3, :3]) / (scale_of(a) * scale_of(b)) - 1) / 2
    return float(np.arccos(np.clip(cosine, -1, 1)))
