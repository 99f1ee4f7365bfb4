"""Score a way of training on cases that it has not seen."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from napari_kneeasm.analysis.evaluation import evaluate
from napari_kneeasm.errors import InputError
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.runner.cases import run_all
from napari_kneeasm.segmentation.model import KneeModel
from napari_kneeasm.segmentation.segment import segment
from napari_kneeasm.segmentation.training import train
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.steps import Job, Steps

if TYPE_CHECKING:
    import pandas as pd


@Job
def cross_validate(
    cohort: CohortSource,
    training: TrainingSettings | None = None,
    search: SearchSettings | None = None,
    *,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps["pd.DataFrame"]:
    """Leave out each subject in turn; a row per case and structure."""
    import pandas as pd

    training, search = split_changes(
        changes, training or TrainingSettings(), search or SearchSettings()
    )
    cases = read_cohort(cohort, role="labels")
    subjects = list(dict.fromkeys(case.subject for case in cases if case.image is not None))
    if not subjects or len({case.subject for case in cases}) < 2:
        raise InputError("cross-validation needs images with labels, of at least 2 subjects")
    tables = []
    for subject in subjects:
        others = [case for case in cases if case.subject != subject]
        model = yield from train.steps(others, training, executor=executor)
        own = [case for case in cases if case.subject == subject and case.image is not None]
        work = partial(_scored, replace(model, search=search))
        tables += yield from run_all(work, own, activity=f"Scoring {subject}", executor=executor)
    return pd.concat(tables, ignore_index=True)


def _scored(model: KneeModel, case: Case) -> "pd.DataFrame":
    image, labels = case.read_pair()
    result = segment(image, model)
    table = evaluate(result.labels, labels).assign(side=result.side, status=result.status)
    table.insert(0, "case", case.id)
    return table
