"""Score a segmentation against reference labels."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from napari_kneeasm.analysis.compared import read_compared
from napari_kneeasm.analysis.distances import BorderErrors, border_errors
from napari_kneeasm.analysis.ski10 import CONSTANTS, ski10_score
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
    import pandas as pd

    settings = (settings or EvaluationSettings()).changed(**changes)
    found, truth = read_compared(result, reference, numbering)
    leg_axis = _leg_axis(truth) if settings.labelled_rows else None
    rows = []
    for name, label in LABELS.items():
        expected = truth.array == label
        if not expected.any():
            continue
        actual = found.array == label
        if leg_axis is not None and name in BONES:
            span = _labelled_rows(expected, leg_axis)
            actual, expected = actual[span], expected[span]
        rows.append((name, *_scores(actual, expected, truth)))
    table = pd.DataFrame(rows, columns=COLUMNS)
    if settings.ski10 or roi is not None:
        score = ski10_score(found, truth, roi, constants=CONSTANTS[settings.ski10_constants])
        return table.join(score.by_structure(), on="structure")
    return table


def _scores(actual: np.ndarray, expected: np.ndarray, grid: Volume) -> tuple[float, ...]:
    size, true_size = np.count_nonzero(actual), np.count_nonzero(expected)
    dice = 2 * np.count_nonzero(actual & expected) / (size + true_size)
    first, second = (continued_to_walls(mask, grid.spacing) for mask in (actual, expected))
    return dice, *border_errors(first, second, grid.affine), 100 * (size - true_size) / true_size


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
