"""Stage 4: apply a model to a scan."""

from pathlib import Path
from typing import Any

from napari_kneeasm.appearance.evidence import Scan
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.volumes import as_volume
from napari_kneeasm.segmentation.finishing import finished
from napari_kneeasm.segmentation.loosened import loosened
from napari_kneeasm.segmentation.model import KneeModel, load_model
from napari_kneeasm.segmentation.result import Segmentation
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import find_start
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.steps import Job, Step, Steps


@Job
def segment(
    scan: Volume | str | Path,
    model: KneeModel | str | Path | None = None,
    settings: SearchSettings | None = None,
    **changes: Any,
) -> Steps[Segmentation]:
    """Find the knee in `scan` and label it, with the starter model unless another is given.

    `settings` default to those saved in the model. While fitting, each step's `state` holds the
    bones' surfaces as they then lie.
    """
    model = load_model(model)
    settings = (settings or model.search).changed(**changes)
    if model.appearance is None:
        raise InputError(
            "this model was trained on meshes, so it has shapes only and cannot segment"
        )
    yield Step("Reading the scan")
    volume = as_volume(scan)
    shape = loosened(model.shape, settings.flexibility, model.training.keep_size)
    search = Search(Scan(volume), model.appearance, shape, settings)

    start = yield from find_start(search)
    total = model.appearance.levels * settings.iterations
    for done, fit in enumerate(search.coarse_to_fine(start.fit), 1):
        yield Step("Fitting the shape", done, total, fit.surfaces)
    return (yield from finished(search, model, start, fit))
