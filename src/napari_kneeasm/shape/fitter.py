"""The one fitter: the most probable pose and shape, given observations of some vertices.

A vertex reaches the world as pose(joint(mean + modes · coefficients)). The pose is a similarity
that may mirror. Each bone after the first has a joint, a rigid motion about the knee's pivot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import about, affine, apply, mirrors, scale_of
from napari_kneeasm.shape.model import ShapeModel

# The unknowns, in order: the pose's turn, shift and log scale; each joint's turn and shift; modes.
_POSE, _JOINT = 7, 6
JOINT_SD = np.array([0.25] * 3 + [5.0] * 3)  # radians, mm
_CARRIED_PLAY = 0.4  # The share of that by which a bone moves against its carrier.
_POSE_STEP_SD = np.array([0.5] * 3 + [50.0] * 3)  # Damps steps that observations leave open.


@dataclass(frozen=True)
class Observations:
    """M statements that a vertex lies on a plane: through `points`, across unit `directions`.

    `weights` are inverse variances, in 1 / mm². Everything is in world coordinates.
    """

    vertices: np.ndarray
    points: np.ndarray
    directions: np.ndarray
    weights: np.ndarray

    @classmethod
    def at(cls, vertices: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Observations:
        """Vertices seen at points: three planes each."""
        axes = np.tile(np.eye(3), (len(vertices), 1))
        return cls(vertices.repeat(3), points.repeat(3, axis=0), axes, weights.repeat(3))

    @classmethod
    def together(cls, parts: Sequence[Observations]) -> Observations:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Freedom:
    """What a solve may change: each bone's first `modes` modes, and the pose and joints.

    With a `joint`, that bone alone changes: its joint, and those modes that no other bone shares.
    If it is `rigid`, nothing changes but the turn and shift of the whole.
    """

    modes: int | None = None
    joint: int | None = None
    rigid: bool = False


EVERYTHING, RIGID = Freedom(), Freedom(0, rigid=True)


@dataclass(frozen=True, eq=False)
class Fit:
    """One pose and shape of a fitter's model."""

    fitter: Fitter
    pose: np.ndarray
    joints: np.ndarray
    """(bones, 6): rotation vector and shift in the model's frame; the first bone's is zero."""
    coefficients: np.ndarray
    """In standard deviations: the learned modes, then each bone's extra modes."""

    @property
    def scores(self) -> np.ndarray:
        return self.coefficients[: len(self.fitter.model.modes)]

    @property
    def mirrored(self) -> bool:
        return mirrors(self.pose)

    @property
    def turn(self) -> np.ndarray:
        """The pose's 3 × 3 rotation, perhaps with a mirror."""
        return self.pose[:3, :3] / scale_of(self.pose)

    @cached_property
    def hinges(self) -> list[np.ndarray]:
        """Each bone's joint as a 4 × 4 transform."""
        turns = Rotation.from_rotvec(self.joints[:, :3]).as_matrix()
        return [
            affine(shift=joint[3:]) @ about(turn, self.fitter.pivot)
            for turn, joint in zip(turns, self.joints, strict=True)
        ]

    @cached_property
    def surfaces(self) -> dict[str, Surface]:
        """Each bone in the world."""
        surfaces = {}
        for bone, hinge in zip(self.fitter.bones, self.hinges, strict=True):
            flat = bone.modes.reshape(3 * len(bone.modes), bone.modes.shape[2])
            moves = flat @ self.coefficients[bone.columns].astype(np.float32)
            shaped = Surface(bone.mean.vertices + moves.reshape(-1, 3), bone.mean.faces)
            surfaces[bone.name] = shaped.transformed(self.pose @ hinge)
        return surfaces

    @cached_property
    def vertices(self) -> np.ndarray:
        return np.vstack([each.vertices for each in self.surfaces.values()])

    @cached_property
    def normals(self) -> np.ndarray:
        return np.vstack([each.normals for each in self.surfaces.values()])


@dataclass(frozen=True, eq=False)
class _Bone:
    name: str
    mean: Surface
    span: slice
    modes: np.ndarray  # (V, 3, K): learned, then extra.
    columns: np.ndarray  # (K,) places among the coefficients.


class Fitter:
    """Fits `model`, extended by (V, 3, K) `extra_modes` per bone, to observations.

    `scale_sd` is the prior's standard deviation of the logarithm of the scale. `carriers` names,
    for some bones, another whose joint the prior expects them to share.
    """

    def __init__(
        self,
        model: ShapeModel,
        extra_modes: Mapping[str, np.ndarray] | None = None,
        scale_sd: float = 0.15,
        carriers: Mapping[str, str] | None = None,
    ) -> None:
        self.model, self.scale_sd = model, scale_sd
        self.pivot = _pivot(list(model.bones.values()))
        order = list(model.bones)
        # Takes the joints to how far each departs from what the prior expects, in its sd.
        ties = np.eye(len(order))
        for name, carrier in (carriers or {}).items():
            ties[order.index(name), order.index(carrier)] = -1
            ties[order.index(name)] /= _CARRIED_PLAY
        self._joint_precision = np.kron(ties.T @ ties, np.diag(JOINT_SD**-2.0))
        self.bones: list[_Bone] = []
        self.size = learned = len(model.modes)
        for name, span in model.spans.items():
            parts = [model.modes[:, span].transpose(1, 2, 0)]
            if extra_modes:
                parts.append(extra_modes[name])
            modes = np.ascontiguousarray(np.concatenate(parts, axis=2), np.float32)
            start, self.size = self.size, self.size + modes.shape[2] - learned
            columns = np.r_[:learned, start : self.size]
            self.bones.append(_Bone(name, model.bones[name], span, modes, columns))

    def start(self, pose: np.ndarray) -> Fit:
        """The mean shape at `pose`."""
        return Fit(self, pose, np.zeros((len(self.bones), _JOINT)), np.zeros(self.size))

    def continuing(self, fit: Fit) -> Fit:
        """The same shape as `fit`, whose own fitter has only the first of this one's modes."""
        coefficients = np.pad(fit.coefficients, (0, self.size - len(fit.coefficients)))
        return Fit(self, fit.pose, fit.joints, coefficients)

    def solve(self, observations: Observations, start: Fit, freedom: Freedom = EVERYTHING) -> Fit:
        """One Gauss–Newton step from `start`: exact for shape, and for pose to first order."""
        precision, gradient, free = self.equations(observations, start, freedom.modes)
        if freedom.joint is not None:
            own = self.bones[freedom.joint].columns[len(self.model.modes) : freedom.modes]
            joint = _JOINT * freedom.joint + np.arange(_JOINT)
            free = _POSE + np.r_[joint, start.joints.size + own]
        return self.advance(start, precision, gradient, free[:6] if freedom.rigid else free)

    def advance(
        self, start: Fit, precision: np.ndarray, gradient: np.ndarray, free: np.ndarray
    ) -> Fit:
        """`start` moved by the solution of its `equations`, which a caller may have added to."""
        # Transposed, the symmetric matrix is in LAPACK's order.
        factor = cho_factor(precision[_block(free)].T, check_finite=False)
        step = np.zeros(len(gradient))
        step[free] = cho_solve(factor, gradient[free], check_finite=False)
        turn = Rotation.from_rotvec(step[:3]).as_matrix() * np.exp(step[6])
        return replace(
            start,
            pose=start.pose @ affine(shift=step[3:6]) @ about(turn, self.pivot),
            joints=start.joints + step[_POSE : _POSE + start.joints.size].reshape(-1, _JOINT),
            coefficients=start.coefficients + step[_POSE + start.joints.size :],
        )

    def equations(
        self,
        observations: Observations,
        fit: Fit,
        modes: int | None = None,
        shared: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The posterior at `fit`: its precision, its log's gradient, and the free unknowns.

        `shared` is the (M, M) covariance of errors that observations have in common, in mm².
        """
        joints = slice(_POSE, _POSE + fit.joints.size)
        precision = np.diag(
            np.r_[_POSE_STEP_SD, self.scale_sd, np.ones(fit.joints.size + self.size)] ** -2.0
        )
        precision[joints, joints] = self._joint_precision
        now = np.r_[np.zeros(6), np.log(scale_of(fit.pose)), fit.joints.ravel(), fit.coefficients]
        gradient, free = -precision @ now, np.zeros(len(now), bool)
        seen = np.where(observations.weights > 0, observations.vertices, -1)
        for index, bone in enumerate(self.bones):
            own = np.flatnonzero((seen >= bone.span.start) & (seen < bone.span.stop))
            vertices, directions = observations.vertices[own], observations.directions[own]
            root = np.sqrt(observations.weights[own])
            rows, unknowns = self.slopes(fit, index, vertices, directions * root[:, None], modes)
            misses = np.vecdot(observations.points[own] - fit.vertices[vertices], directions)
            misses = (root * misses).astype(np.float32)
            if shared is not None:
                rows, misses = _independent(shared[_block(own)], root, rows, misses)
            _add_block(precision, unknowns, rows.T @ rows)
            gradient[unknowns] += misses @ rows
            free[unknowns] = True
        # Single-precision sums can leave the matrix a hair short of positive definite.
        precision[np.diag_indices_from(precision)] *= 1 + 1e-5
        return precision, gradient, np.flatnonzero(free)

    def slopes(
        self,
        fit: Fit,
        index: int,
        vertices: np.ndarray,
        directions: np.ndarray,
        modes: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far vertices of bone `index` move along world `directions` per unit of each unknown.

        Returns the (M, U) slopes and the (U,) places of those unknowns.
        """
        bone, joint = self.bones[index], _JOINT * bool(index)
        columns = _POSE + fit.joints.size + bone.columns[:modes]
        unknowns = np.concatenate([np.arange(_POSE + joint), columns])
        unknowns[_POSE : _POSE + joint] += _JOINT * index
        rows = np.empty((len(vertices), len(unknowns)), np.float32)
        pulls = directions @ fit.pose[:3, :3]
        arms = apply(np.linalg.inv(fit.pose), fit.vertices[vertices]) - self.pivot
        own = (vertices - bone.span.start).astype(np.int64)
        local = (pulls @ fit.hinges[index][:3, :3]).astype(np.float32)
        _slopes(arms, pulls, fit.joints[index, 3:].copy(), joint, bone.modes, own, local, rows)
        return rows, unknowns


def _independent(shared: np.ndarray, root: np.ndarray, *weighted: np.ndarray) -> list[np.ndarray]:
    """Mixtures of weighted observations whose errors are independent and of unit variance."""
    root = root.astype(np.float32)
    covariance = shared * root * root[:, None] + np.eye(len(root), dtype=np.float32)
    factor = cholesky(covariance, lower=True, check_finite=False)
    return [solve_triangular(factor, each, lower=True, check_finite=False) for each in weighted]


def _block(unknowns: np.ndarray) -> tuple:
    """The index of a matrix's rows and columns `unknowns`, which ascend; a run needs no copy."""
    if len(unknowns) and unknowns[-1] - unknowns[0] == len(unknowns) - 1:
        return (slice(unknowns[0], unknowns[-1] + 1),) * 2
    return np.ix_(unknowns, unknowns)


@kernel
def _add_block(matrix: np.ndarray, places: np.ndarray, block: np.ndarray) -> None:
    for i in range(len(places)):
        for j in range(len(places)):
            matrix[places[i], places[j]] += block[i, j]


@kernel
def _slopes(
    arms: np.ndarray,
    pulls: np.ndarray,
    shift: np.ndarray,
    joint: int,
    modes: np.ndarray,
    vertices: np.ndarray,
    local: np.ndarray,
    rows: np.ndarray,
) -> None:
    for m in range(len(vertices)):
        arm, pull, row = arms[m], pulls[m], rows[m]
        row[6] = arm[0] * pull[0] + arm[1] * pull[1] + arm[2] * pull[2]
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            row[i], row[3 + i] = arm[j] * pull[k] - arm[k] * pull[j], pull[i]
            if joint:
                row[_POSE + i] = row[i] - shift[j] * pull[k] + shift[k] * pull[j]
                row[_POSE + 3 + i] = pull[i]
        x, y, z = local[m, 0], local[m, 1], local[m, 2]
        own, row = modes[vertices[m]], rows[m, _POSE + joint :]
        for k in range(len(row)):
            row[k] = x * own[0, k] + y * own[1, k] + z * own[2, k]


def _pivot(bones: Sequence[Surface]) -> np.ndarray:
    """Where the normals of the first bone meet, next to the second: the condyles' centre."""
    first = bones[0]
    if len(bones) == 1:
        return first.centre
    gaps = cKDTree(bones[1].vertices[::8]).query(first.vertices[::4])[0]
    near = 4 * np.flatnonzero(gaps < gaps.min() + 20)
    normals, points = first.normals[near], first.vertices[near]
    across = np.eye(3) * 1.001 - normals[:, :, None] * normals[:, None, :]
    return np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, points))
