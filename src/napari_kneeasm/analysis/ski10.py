"""The score of the SKI10 challenge, as its organisers' evaluator computes it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage

from napari_kneeasm.analysis.compared import read_compared
from napari_kneeasm.analysis.distances import border_errors
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.masks import bounding_box
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.files import VOLUME_EXTENSIONS, PathLike
from napari_kneeasm.io.folders import identify
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.io.volumes import as_volume
from napari_kneeasm.structures import CARTILAGE_OF, LABELS

if TYPE_CHECKING:
    import pandas as pd

_ROI_BITS = {"femur": 1, "tibia": 2}


class Constants(NamedTuple):
    """The errors that score 75 points; by default the evaluator's.

    Bones have AvgD and RMSD in mm, cartilage VOE and VD in percent.
    """

    femur: tuple[float, float] = (0.58, 0.88)
    tibia: tuple[float, float] = (0.39, 0.60)
    femoral_cartilage: tuple[float, float] = (26.6, 5.4)
    tibial_cartilage: tuple[float, float] = (28.4, 6.3)


CONSTANTS = {"evaluator": Constants(), "second-rater": Constants(femur=(0.45, 0.77))}


@dataclass(frozen=True, eq=False)
class Ski10Score:
    """A case's errors, a row each: structure, measure, error, constant and score."""

    table: "pd.DataFrame"

    @property
    def total(self) -> float:
        """The mean of the eight scores; NaN if any could not be given."""
        return float(self.table["score"].mean(skipna=False))

    def by_structure(self) -> "pd.DataFrame":
        """A row per structure: its two errors, their constants, its score, and the case's."""
        groups = self.table.groupby("structure")
        errors = self.table.pivot(index="structure", columns="measure", values="error")
        constants = groups["constant"].agg(lambda pair: "{:g} and {:g}".format(*pair))
        table = errors.assign(constants=constants, score=groups["score"].mean(), total=self.total)
        return table.add_prefix("ski10_")


def roi_of(case: Case) -> Path | None:
    """The file `roi-<case>` or `roi-image-<case>` beside a case's labels."""
    if not isinstance(case.labels, Path):
        return None
    name = identify(case.labels, "labels").name
    stems = f"roi-{name}", f"roi-image-{name}"
    paths = (case.labels.with_name(stem + kind) for stem in stems for kind in VOLUME_EXTENSIONS)
    return next(filter(Path.is_file, paths), None)


def ski10_score(
    result: Volume | PathLike,
    reference: Volume | PathLike,
    roi: Volume | PathLike | None = None,
    *,
    constants: Constants | None = None,
    numbering: Numbering | None = None,
) -> Ski10Score:
    """Score one case. `numbering` is the reference's.

    Cartilage is compared inside `roi`, where bit 1 marks femoral and bit 2 tibial cartilage.
    Without a ROI it has no score, nor has a structure that the reference does not label.
    """
    import pandas as pd

    constants = constants or Constants()
    if not all(value > 0 for pair in constants for value in pair):
        raise InputError(f"the constants of the score must be positive, not {constants}")
    found, truth = read_compared(result, reference, numbering)
    regions = _regions(roi, truth)
    rows = []
    for bone, bit in _ROI_BITS.items():
        cartilage = CARTILAGE_OF[bone]
        for name, errors in (
            (bone, _bone_errors(found, truth, bone)),
            (cartilage, _cartilage_errors(found, truth, cartilage, regions & bit > 0)),
        ):
            for measure, constant in zip(errors, getattr(constants, name), strict=True):
                error = errors[measure]
                rows.append((name, measure, error, constant, points(error, constant)))
    columns = ["structure", "measure", "error", "constant", "score"]
    return Ski10Score(pd.DataFrame(rows, columns=columns))


def points(error: float, constant: float) -> float:
    """100 for no error, 75 for an error the size of `constant`, and never below 0."""
    return float(np.maximum(100 - 25 * abs(error) / constant, 0))


def _regions(roi: Volume | PathLike | None, grid: Volume) -> np.ndarray:
    if roi is None:
        return np.zeros(grid.shape, np.uint8)
    regions, name = as_volume(roi), "the ROI" if isinstance(roi, Volume) else roi
    if not regions.same_grid(grid):
        raise InputError(f"{name} is not on the reference's grid")
    bits = regions.array.astype(np.uint8)
    if bits.max() > 3 or (bits != regions.array).any():
        raise InputError(f"{name} must hold only the values 0, 1, 2 and 3")
    return bits


def _bone_errors(found: Volume, truth: Volume, bone: str) -> dict[str, float]:
    if not (truth.array == LABELS[bone]).any():
        return {"avgd_mm": np.nan, "rmsd_mm": np.nan}
    masks, affine = [_with_cartilage(each.array, bone) for each in (found, truth)], truth.affine
    if truth.spacing[0] / 2 > truth.spacing[2]:
        masks, affine = [_doubled(mask) for mask in masks], affine * [0.5, 1, 1, 1]
    errors = border_errors(masks[0], masks[1], affine)
    if np.isnan(errors.avgd_mm):  # the result lacks the bone
        return {"avgd_mm": np.inf, "rmsd_mm": np.inf}
    return {"avgd_mm": errors.avgd_mm, "rmsd_mm": errors.rmsd_mm}


def _with_cartilage(labels: np.ndarray, bone: str) -> np.ndarray:
    """The bone and its cartilage as one mask, with holes filled."""
    mask = (labels == LABELS[bone]) | (labels == LABELS[CARTILAGE_OF[bone]])
    if mask.any():
        box = bounding_box(mask)
        background, _ = ndimage.label(np.pad(~mask[box], 1, constant_values=True))
        mask[box] = background[1:-1, 1:-1, 1:-1] != background[0, 0, 0]
    return mask


def _doubled(mask: np.ndarray) -> np.ndarray:
    """Slices 0, 1, 1, 2, 2, … and an empty last one, as the evaluator's resampling leaves them."""
    return np.concatenate([np.repeat(mask, 2, axis=0)[1:], np.zeros_like(mask[:1])])


def _cartilage_errors(
    found: Volume, truth: Volume, cartilage: str, region: np.ndarray
) -> dict[str, float]:
    actual, expected = (each.array[region] == LABELS[cartilage] for each in (found, truth))
    if not expected.any():
        return {"voe_percent": np.nan, "vd_percent": np.nan}
    return {
        "voe_percent": 100 * (1 - (actual & expected).sum() / (actual | expected).sum()),
        "vd_percent": 100 * (actual.sum() - expected.sum()) / expected.sum(),
    }
