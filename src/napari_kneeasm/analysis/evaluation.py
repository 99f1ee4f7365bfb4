"""Score a segmentation against reference labels."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from napari_kneeasm.analysis.compared import read_compared
from napari_kneeasm.analysis.distances import Border, BorderErrors
from napari_kneeasm.analysis.ski10 import CONSTANTS, Ski10Scorer
from napari_kneeasm.geometry.masks import bounding_box, continued_to_walls
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.settings.evaluation import EvaluationSettings
from napari_kneeasm.structures import BONES, LABELS

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["structure", "dice", *BorderErrors._fields, "volume_difference_percent"]


def evaluate(
    result: Volume | PathLike,
    reference: Volume | PathLike,
    settings: EvaluationSettings | None = None,
    *,
    numbering: Numbering | None = None,
    roi: Volume | PathLike | None = None,
    **changes: Any,
) -> "pd.DataFrame":
    """A row of `COLUMNS` for each structure that the reference labels.

    Distances are SKI10's: between the centres of border voxels, pooled over both directions, and
    never to a cut by the field of view. A structure that the result lacks has Dice 0 and NaN
    distances. `numbering` is the reference's. With `roi` or the setting `ski10`, the challenge's
    errors, constants and scores follow in columns named `ski10_…`.
    """
    settings = (settings or EvaluationSettings()).changed(**changes)
    found, truth = read_compared(result, reference, numbering)
    return Scorer(truth, roi).table(found, settings)


class Scorer:
    """A reference in our numbering, ready to score any number of results on its grid."""

    def __init__(self, truth: Volume, roi: Volume | PathLike | None = None) -> None:
        self._truth, self._roi = truth, roi
        self._structures: dict[bool, list[_Structure]] = {}

    def table(self, found: Volume, settings: EvaluationSettings) -> "pd.DataFrame":
        """See `evaluate`."""
        table = self.overlaps(found, settings.labelled_rows)
        if settings.ski10 or self._roi is not None:
            score = self._ski10.score(found, CONSTANTS[settings.ski10_constants])
            return table.join(score.by_structure(), on="structure")
        return table

    def overlaps(self, found: Volume, labelled_rows: bool) -> "pd.DataFrame":
        """Only `COLUMNS`."""
        import pandas as pd

        if labelled_rows not in self._structures:
            axis = _leg_axis(self._truth) if labelled_rows else None
            names = [name for name, label in LABELS.items() if label in self._truth.array]
            self._structures[labelled_rows] = [_Structure(self._truth, n, axis) for n in names]
        rows = [each.scores(found) for each in self._structures[labelled_rows]]
        return pd.DataFrame(rows, columns=COLUMNS)

    @cached_property
    def _ski10(self) -> Ski10Scorer:
        return Ski10Scorer(self._truth, self._roi)


class _Structure:
    """One structure of a reference; with a `leg_axis`, a bone is cut to its labelled rows."""

    def __init__(self, truth: Volume, name: str, leg_axis: int | None) -> None:
        self._truth, self._name = truth, name
        mask = truth.array == LABELS[name]
        self._span = (
            _labelled_rows(mask, leg_axis) if leg_axis is not None and name in BONES else ()
        )
        mask = mask[self._span]
        self._box, self._border = bounding_box(mask), self._border_of(mask)
        self._inside = mask[self._box].copy()

    def scores(self, found: Volume) -> tuple[Any, ...]:
        mask = found.array[self._span] == LABELS[self._name]
        size, true_size = np.count_nonzero(mask), np.count_nonzero(self._inside)
        dice = 2 * np.count_nonzero(mask[self._box] & self._inside) / (size + true_size)
        errors = self._border_of(mask).errors(self._border)
        return self._name, dice, *errors, 100 * (size - true_size) / true_size

    def _border_of(self, mask: np.ndarray) -> Border:
        return Border(continued_to_walls(mask, self._truth.spacing), self._truth.affine)


def _leg_axis(labels: Volume) -> int:
    """The array axis along the leg: from femur to tibia, for headers can be wrong about anatomy."""
    bones = [labels.array == LABELS[name] for name in ("femur", "tibia")]
    if not all(bone.any() for bone in bones):
        return int(np.abs(labels.affine[2, :3] / labels.spacing).argmax())
    femur, tibia = (np.mean(np.nonzero(bone), axis=1) for bone in bones)
    return int(np.abs((femur - tibia) * labels.spacing).argmax())


def _labelled_rows(mask: np.ndarray, axis: int) -> tuple[slice, ...]:
    """The slab across `axis` that the mask's largest piece spans."""
    box = bounding_box(mask)
    piece, _ = ndimage.label(mask[box])
    rows = bounding_box(piece == 1 + np.bincount(piece.ravel())[1:].argmax())[axis]
    span = slice(box[axis].start + rows.start, box[axis].start + rows.stop)
    return tuple(span if k == axis else slice(None) for k in range(3))
