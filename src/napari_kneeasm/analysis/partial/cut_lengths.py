"""How much of a bone does completion need? Cut whole bones, complete them, and compare."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_kneeasm.analysis.partial.scoring import case_rng, folds_of, score
from napari_kneeasm.completion.complete import complete
from napari_kneeasm.completion.measurements import farthest_pair
from napari_kneeasm.completion.pieces import only_bone
from napari_kneeasm.correspondence.alignment import principal_frame
from napari_kneeasm.correspondence.cohort import Correspondence, correspond
from napari_kneeasm.correspondence.template import stacked
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.runner.cases import run_all
from napari_kneeasm.segmentation.model import KneeModel
from napari_kneeasm.settings.completion import CompletionSettings, CutSettings
from napari_kneeasm.shape.learning import learn_shape
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.steps import Job, Steps

_EDGE = 1.5  # mm, of the mesh that is cut.
_FOLDS = 30


@Job
def cut_lengths(
    cohort: CohortSource,
    settings: CutSettings | None = None,
    completion: CompletionSettings | None = None,
    *,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[pd.DataFrame]:
    """A row per whole bone, length and what else was `given`: nothing, the far end, or the length.

    Each bone is completed by a model that never saw its subject.
    """
    settings, completion = split_changes(
        changes, settings or CutSettings(), completion or CompletionSettings()
    )
    cases = read_cohort(cohort, role="labels")
    matched = yield from correspond.steps(cases, executor=executor)
    for case, cause in matched.failures.items():
        raise InputError(f"case {case}: {cause}")
    if len(matched.template) > 1:
        raise InputError(f"the cases must show one bone, not {', '.join(matched.template)}")
    chosen = np.linspace(0, len(cases) - 1, min(settings.bones, len(cases))).round().astype(int)
    rows: list[dict[str, Any]] = []
    for model, own in left_out_models(matched, cases, [cases[i] for i in chosen]):
        work = partial(_trials, model, settings, completion)
        results = yield from run_all(work, own, activity="Cutting bones", executor=executor)
        rows += [row for each in results for row in each]
    return pd.DataFrame(rows)


def left_out_models(
    matched: Correspondence, cases: Sequence[Case], tested: Sequence[Case]
) -> Iterator[tuple[KneeModel, list[Case]]]:
    """Groups of the `tested` cases, each with a model of all the other subjects."""
    if len({case.subject for case in cases}) < 4:
        raise InputError("the experiment needs whole bones of at least 4 subjects")
    template = ShapeModel.rigid(matched.template)
    for own in folds_of(tested, min(_FOLDS, len({case.subject for case in tested}))):
        subjects = {case.subject for case in own}
        others = [matched.cases[case.id] for case in cases if case.subject not in subjects]
        yield KneeModel(learn_shape(*stacked(template, others), template, keep_size=False)), own


def _trials(
    model: KneeModel, settings: CutSettings, completion: CompletionSettings, case: Case
) -> list[dict[str, Any]]:
    trial, length = cutter(model, settings, completion, case)
    givens = ["nothing", "far end"] + ["length"] * (completion.fitter != "classic")
    return [
        {"case": case.id, "step": step, "length_mm": kept, "given": given} | trial(kept, given)
        for step, kept in enumerate(np.linspace(settings.shortest, length, settings.lengths), 1)
        for given in givens
    ]


def cutter(
    model: KneeModel, settings: CutSettings, completion: CompletionSettings, case: Case
) -> tuple[Callable[[float, str], dict[str, Any]], float]:
    """A function that cuts this bone, completes it and scores that; and the bone's extent."""
    bone = remesh(only_bone(case), _EDGE)
    noise = case_rng(case, settings.seed).normal(0, settings.jitter, bone.vertices.shape)
    rough, depths = bone.with_vertices(bone.vertices + noise), _depths(bone)
    length = float(np.linalg.norm(np.subtract(*bone.vertices[farthest_pair(bone.vertices)])))

    def trial(kept: float, given: str) -> dict[str, Any]:
        seen = (depths <= kept) | (given == "far end") & (depths > depths.max() - settings.far_end)
        part = rough.with_faces(seen[bone.faces].all(axis=1))
        known = {"length": length} if given == "length" else None
        result = complete(part, model, completion, measurements=known)
        whole = score(result, bone)
        return {
            "top_rmse_mm": whole.rmse(depths <= settings.shortest),
            "seen_rmse_mm": whole.rmse(seen),
            "whole_rmse_mm": whole.rmse(),
            "covered_percent": 100 * float(whole.covered.mean()),
            "status": result.status,
        }

    return trial, float(depths.max())


def _depths(bone: Surface) -> np.ndarray:
    """Each vertex's distance along the bone from its top: the end with less surface."""
    heights = bone.vertices @ principal_frame(bone.vertices)[:, 2]
    ends = heights - heights.min(), heights.max() - heights
    return min(ends, key=lambda depths: bone.vertex_areas[depths < 0.1 * depths.max()].sum())


def cut_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The means over the bones."""
    means = table.groupby(["given", "step"], sort=False).mean(numeric_only=True).reset_index()
    return means.sort_values(["given", "step"]).drop(columns="step")
