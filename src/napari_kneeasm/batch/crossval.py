"""Cross-validation into a folder."""

from collections.abc import Iterable
from concurrent.futures import Executor
from operator import attrgetter
from pathlib import Path
from typing import Any

from napari_kneeasm.analysis.cross_validation import cross_validate
from napari_kneeasm.batch.models import model_digest
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.io.tables import table_rows
from napari_kneeasm.runner.batches import Report, program, run_record, write_summary
from napari_kneeasm.runner.fingerprints import cohort_fingerprint, fingerprint
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.steps import Job, Steps


@Job
def cross_validate_cohort(
    cohort: CohortSource,
    output: PathLike,
    training: TrainingSettings | None = None,
    search: SearchSettings | None = None,
    *,
    cases: str | Iterable[str] | None = None,
    numbering: Numbering | None = None,
    executor: Executor | None = None,
    overwrite: bool = False,
    **changes: Any,
) -> Steps[Report]:
    """Write `scores.csv`, each case scored by a model that never saw its subject.

    Every fold depends on every case, so a run is resumed as a whole or not at all.
    """
    settings = split_changes(changes, training or TrainingSettings(), search or SearchSettings())
    listed = read_cohort(cohort, cases=cases, numbering=numbering, role="labels")
    sources = attrgetter("image", "labels")
    record = run_record("crossval", output, map(sources, listed), overwrite)
    values = [each.as_dict() for each in settings]
    recipe = fingerprint(program(), cohort_fingerprint(listed, sources), values, model_digest(None))
    ids = [each.id for each in listed]
    if done := record.finished(recipe):
        return Report(Path(output), ids, done["rows"], ids)
    scores = yield from cross_validate.steps(listed, *settings, executor=executor)
    rows = table_rows(scores)
    write_summary(record, {"scores.csv": rows}, settings, recipe=recipe, rows=rows)
    return Report(Path(output), ids, rows)
