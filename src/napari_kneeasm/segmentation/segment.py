"""Stage 4: apply a model to a scan or an exam."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.errors import InputError
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import ExamSource, read_exam
from napari_kneeasm.io.exams import Series
from napari_kneeasm.io.volumes import as_volume
from napari_kneeasm.model.knee_model import KneeModel, load_model
from napari_kneeasm.runner.causes import without_paths
from napari_kneeasm.runner.threads import beside, on_threads
from napari_kneeasm.segmentation.classic.search import clamped_search
from napari_kneeasm.segmentation.classic.start import start_at_mean_pose
from napari_kneeasm.segmentation.finishing import finished
from napari_kneeasm.segmentation.fitters import search_fitters
from napari_kneeasm.segmentation.fusion import Fused, Fusion
from napari_kneeasm.segmentation.joint import atlas_sheet
from napari_kneeasm.segmentation.result import Segmentation, SeriesResult
from napari_kneeasm.segmentation.search import Search
from napari_kneeasm.segmentation.start import Start, find_start, on_stated_side
from napari_kneeasm.segmentation.views import View, alone
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.steps import Job, Step, Steps, on_one_thread

STARTS = {"locate": find_start, "mean-pose": start_at_mean_pose}
FITTERS = {"posterior": Search.coarse_to_fine, "classic": clamped_search}
_AFTER_START = ("iterations", "refinements", "fitter")


class Segmenter:
    """One model on one scan or exam. A second run redoes only what its changed settings affect.

    Attributes:
        last: The latest run's search, and its fits from the start on.
    """

    def __init__(self, scan: Scan | ExamSource, model: KneeModel | str | Path | None) -> None:
        self.model, self._scan = load_model(model), scan
        self.last: tuple[Search, list[Fit]] | None = None
        self._starts: dict[Hashable, Start] = {}

    @cached_property
    def _read(self) -> tuple[list[View], dict[str, SeriesResult]]:
        """The series that can be searched, and what is known of all. Their voxels are let go."""
        if isinstance(self._scan, Scan):
            return [View("scan", self._scan)], {"scan": SeriesResult()}
        exam = read_exam(self._scan)
        scans = dict(zip(exam.series, on_threads(_prepared, exam.series), strict=True))
        views = [View(x.name, scan) for x, scan in scans.items() if isinstance(scan, Scan)]
        causes = {x.name: scan for x, scan in scans.items() if isinstance(scan, str)}
        if not views:
            raise InputError(causes[exam.series[0].name])
        known = {x.name: SeriesResult(x.kind, left_out=causes.get(x.name, "")) for x in scans}
        for name, cause in exam.unread.items():
            known[name] = SeriesResult(left_out=without_paths(cause, Case("series")))
        self._scan = views[0].scan
        return views, known

    def search(self, settings: SearchSettings) -> Search:
        """Of the first series."""
        model, appearance = self.model, self.model.appearance
        if appearance is None:
            raise InputError(
                "this model was trained on meshes, so it has shapes only and cannot segment"
            )
        appearance, keep_size = (
            appearance.searching(settings.search_length),
            model.training.keep_size,
        )
        shape = partial(search_fitters, model.shape, settings.flexibility, keep_size, model.anatomy)
        scan = beside(lambda: self._read[0][0].scan, shape, atlas_sheet)
        return Search(scan, appearance, shape(), settings, model.anatomy, model.mean_pose)

    @on_one_thread
    def steps(self, settings: SearchSettings) -> Steps[Segmentation]:
        yield Step("Reading the scan")
        search, (views, known) = self.search(settings), self._read
        if len(views) == 1:
            start = yield from self._start(search, views[0])
            search = start.continued(search)
            fused = Fused(search, start, [(yield from self._fit(search, start))])
        else:
            fusion = Fusion(search, partial(self._start, search), FITTERS[settings.fitter])
            fused = yield from fusion.of(views)
            self.last = fused.search, fused.fits
        result = yield from finished(fused.search, self.model, fused.start, fused.fits[-1])
        return _with_series(result, known, fused)

    def _start(self, search: Search, view: View) -> Steps[Start]:
        settings = search.settings
        key = view.name, *(x for x in settings.as_dict().items() if x[0] not in _AFTER_START)
        if key not in self._starts:
            own = alone(search, view)
            self._starts[key] = yield from on_stated_side(own, STARTS[settings.start])
        return self._starts[key]

    def _fit(self, search: Search, start: Start) -> Steps[Fit]:
        settings = search.settings
        if (
            self.last
            and self.last[0].settings.changed(refinements=settings.refinements) == settings
        ):
            fits = self.last[1]
        else:
            fits = [search.shape.in_full(start.fit)]
            total = search.appearance.levels * settings.iterations
            for fit in FITTERS[settings.fitter](search, start.fit):
                yield Step("Fitting the shape", len(fits), total, fit.surfaces)
                fits.append(fit)
        self.last = search, fits
        return fits[-1]


def _prepared(series: Series) -> Scan | str:
    """Or why it cannot be."""
    try:
        return Scan(as_volume(series.image))
    except InputError as error:
        return str(error)


def _with_series(
    result: Segmentation, known: Mapping[str, SeriesResult], fused: Fused
) -> Segmentation:
    """With what became of each series. Unless most were used, someone should look at why."""
    series = {}
    for name, own in known.items():
        if not (left_out := own.left_out or fused.left_out.get(name, "")):
            own = replace(result.series.get(name) or result.series[""], kind=own.kind)
        series[name] = replace(own, left_out=left_out, agreement=fused.agreement.get(name, np.nan))
    used = [each for each in series.values() if not each.left_out]
    notes = [f"Series {k} is left out: {x.left_out}." for k, x in series.items() if x.left_out]
    if result.status == "ok" and fused.left_out and len(fused.left_out) >= len(used):
        result = replace(result, status="review", confidence=min(result.confidence, 0.49))
    sequence = " + ".join(sorted({each.kind for each in used if each.kind}))
    notes = [] if result.status == "failed" else notes
    return replace(result, series=series, sequence=sequence, notes=(*result.notes, *notes))


@Job
def segment(
    scan: ExamSource,
    model: KneeModel | str | Path | None = None,
    settings: SearchSettings | None = None,
    **changes: Any,
) -> Steps[Segmentation]:
    """Find the knee in `scan` and label it, with the starter model unless another is given.

    `scan` may be an exam, as `read_exam` takes it; one knee is then fitted to all its series.
    `settings` default to those saved in the model. While fitting, each step's `state` holds the
    bones' surfaces as they then lie.
    """
    segmenter = Segmenter(scan, model)
    return (yield from segmenter.steps((settings or segmenter.model.search).changed(**changes)))
