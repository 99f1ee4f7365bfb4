"""What is painted on a scan, or on any series of an exam, as a correction of their result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.review.corrected import corrected, known_model
from napari_kneeasm.segmentation.result import Segmentation

EDITED = "The labels were edited by hand."


def on_scan(result: Segmentation, series: str) -> tuple[Volume, np.ndarray]:
    """A result's labels on one of its series, and that grid's affine in the result's own frame."""
    if len(result.series) < 2:
        return result.labels, result.labels.affine
    labels = result.on_series(series).labels
    return labels, np.linalg.inv(result.series[series].pose) @ labels.affine


def as_painted(
    result: Segmentation, painted: Mapping[str, Volume], *models: KneeModel
) -> Segmentation:
    """`result` with the changes that `painted` labels hold, by series; itself if there are none."""
    voxels = result.labels.array
    for series, labels in painted.items():
        made, affine = on_scan(result, series)
        if (changed := labels.array != made.array).any():
            strokes = Volume(np.where(changed, labels.array.astype(np.int16) + 1, 0), affine)
            carried = nearest_voxels(strokes, result.labels.affine, voxels.shape)
            voxels = np.where(carried, carried - 1, voxels).astype(voxels.dtype)
    if voxels is result.labels.array:
        return result
    model = known_model(result.model, *models)
    result = corrected(result, result.labels.with_array(voxels), model)
    return replace(result, notes=(*result.notes, EDITED))


def nearest_voxels(volume: Volume, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`volume` on another grid, and 0 beyond it."""
    to_index = volume.inverse @ affine
    return ndimage.affine_transform(
        volume.array, to_index, output_shape=shape, order=0, mode="grid-constant"
    )
