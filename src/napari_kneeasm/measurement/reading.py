"""One measure of a joint, with the lines that it was read from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.measurement.posed import BACK, MEDIAL, UP, Posed, Unmeasurable

# What is right and what is up in a picture of each plane.
SAGITTAL, CORONAL, AXIAL = np.array([[BACK, UP], [MEDIAL, UP], [MEDIAL, -BACK]])
_INTERVAL = 1.96  # Standard deviations in half of a 95% interval.


@dataclass(frozen=True, eq=False)
class Reading:
    """A measure's value, or NaN with the reason in `notes`.

    Attributes:
        uncertainty: Half of its 95% interval.
        lines: (N, 2, 3) segments in LPS mm.
        view: The directions, as rows, that run right, up and through the lines' picture.
    """

    value: float = np.nan
    uncertainty: float = np.nan
    lines: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 3)))
    view: np.ndarray = field(default_factory=lambda: np.eye(3))
    status: str = "ok"
    notes: str = ""

    @classmethod
    def on(
        cls, bone: Posed, plane: np.ndarray, lines: np.ndarray, value: float, sd: float
    ) -> Reading:
        """`plane` and `lines` are in the axes of `bone`."""
        view = np.vstack([plane, abs(np.cross(*plane))]) @ bone.pose[:3, :3].T
        return cls(float(value), float(_INTERVAL * sd), apply(bone.pose, lines), view)


class Knee:
    """Labels and their bones, with what several measures share."""

    def __init__(
        self, labels: Volume, matches: Mapping[str, Match], estimated: Collection[str]
    ) -> None:
        self.labels, self.estimated = labels, estimated
        self._bones = {name: Posed(name, x.surface, x.mirrored) for name, x in matches.items()}
        self._found: dict[tuple[Any, ...], Any] = {}

    def bone(self, name: str) -> Posed:
        if name not in self._bones:
            raise Unmeasurable("unlabelled", f"the labels have no {name}")
        return self._bones[name]

    def once[T](self, find: Callable[..., T], *arguments: str) -> T:
        if (key := (find, *arguments)) not in self._found:
            self._found[key] = find(self, *arguments)
        return self._found[key]

    def errors(self, bone: Posed) -> np.ndarray:
        """(3, 6) independent displacements of a point on the labels, in the axes of `bone`.

        It is off by a unit in any direction, and along a voxel's side by a unit for each mm.
        """
        return np.hstack([np.eye(3), bone.pose[:3, :3].T @ self.labels.affine[:3, :3]])

    def read_off(
        self,
        bone: Posed,
        plane: np.ndarray,
        lines: ArrayLike,
        formula: Callable[..., Any],
        error: float,
    ) -> Reading:
        """`formula` of the `lines` as vectors, whose ends have `errors` in units of `error` mm."""
        lines = np.asarray(lines)
        vectors, step = lines[:, 1] - lines[:, 0], 1e-4
        value = formula(*vectors)
        nudges = step * np.eye(vectors.size).reshape(-1, *vectors.shape)
        slopes = np.reshape([formula(*(vectors + x)) - value for x in nudges], (-1, 3)) / step
        sd = error * np.sqrt(2) * np.linalg.norm(slopes @ self.errors(bone))
        return Reading.on(bone, plane, lines, value, float(sd))


def angle(plane: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Degrees from one vector to another, anticlockwise as seen in `plane`."""
    return float(np.angle(complex(*plane @ second) / complex(*plane @ first), deg=True))
