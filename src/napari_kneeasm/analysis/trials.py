"""Score ways of training and searching on left-out cases, doing each piece of work once."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from napari_kneeasm.analysis.evaluation import COLUMNS, evaluate
from napari_kneeasm.analysis.folds import folds_of
from napari_kneeasm.analysis.ski10 import roi_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.io.tables import table_rows
from napari_kneeasm.runner.batches import program
from napari_kneeasm.runner.cases import run_cases
from napari_kneeasm.runner.executors import cores
from napari_kneeasm.runner.fingerprints import file_digest, fingerprint
from napari_kneeasm.runner.records import Record
from napari_kneeasm.segmentation.examples import Memory, sampling_of
from napari_kneeasm.segmentation.model import STARTER, KneeModel
from napari_kneeasm.segmentation.segment import Segmenter
from napari_kneeasm.segmentation.training import check_cohort, train
from napari_kneeasm.settings.evaluation import EvaluationSettings
from napari_kneeasm.settings.presets import with_preset
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.settings.validation import ValidationSettings
from napari_kneeasm.steps import Step, Steps, finish

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Rows: TypeAlias = list[dict[str, Any]]

_SEARCHES_AT_ONCE = 10  # They share one reading of the scan, but Cancel waits for them.


class Trial(NamedTuple):
    """All the settings of one cross-validation."""

    training: TrainingSettings = TrainingSettings()
    search: SearchSettings = SearchSettings()
    validation: ValidationSettings = ValidationSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    def changed(self, **changes: Any) -> "Trial":
        """A copy with `changes`, which may name a `preset`."""
        return Trial(*split_changes(with_preset(changes), *self))


class _Run(NamedTuple):
    """One search with one model on one case."""

    training: TrainingSettings
    trained_on: tuple[Case, ...]
    case: Case
    search: SearchSettings
    evaluation: EvaluationSettings


@dataclass(frozen=True, eq=False, kw_only=True)
class _Test(Case):
    """Runs that share their model and case, by the record that each goes into."""

    model: KneeModel
    runs: Sequence[tuple[_Run, Record | None]]


@dataclass(frozen=True, eq=False)
class Experiment:
    """Trials on one cohort. What one has warped, sampled or scored, the next takes over.

    Attributes:
        record: Keeps each score as it is made, so that an interrupted experiment resumes.
        resumed: The cases that had scores there.
    """

    cases: Sequence[Case]
    executor: Executor | None = None
    record: Record | None = None
    resumed: set[str] = field(default_factory=set)
    _memory: Memory = field(default_factory=Memory)
    _scores: dict[_Run, Rows] = field(default_factory=dict)
    _digests: dict[Case, str] = field(default_factory=dict)

    def check(self, trials: Sequence[Trial]) -> None:
        """Refuse what cannot work, without reading any file."""
        for training, validation in dict.fromkeys((t.training, t.validation) for t in trials):
            for fold in folds_of(self.cases, validation):
                check_cohort(fold.training, training)

    def run(self, trials: Sequence[Trial]) -> Steps[list["pd.DataFrame"]]:
        """For each trial, a row per case and structure."""
        import pandas as pd

        self.check(trials)
        plans = [
            [
                (number, _Run(each.training, fold.training, case, each.search, each.evaluation))
                for number, fold in enumerate(folds_of(self.cases, each.validation), 1)
                for case in fold.test
            ]
            for each in trials
        ]
        yield Step("Reading the cases")
        yield from self._score(list(dict.fromkeys(run for plan in plans for _, run in plan)))
        place = {case: index for index, case in enumerate(self.cases)}
        return [
            pd.DataFrame(
                {"case": run.case.id, "fold": number, **row}
                for number, run in sorted(plan, key=lambda each: place[each[1].case])
                for row in self._scores[run]
            )
            for plan in plans
        ]

    def _score(self, runs: Sequence[_Run]) -> Steps[None]:
        due: dict = defaultdict(lambda: defaultdict(list))
        for run in (each for each in runs if each not in self._scores):
            record = self._record_of(run)
            if record and (rows := record.read().get("rows")):
                self._scores[run] = rows
                self.resumed.add(run.case.id)
            else:
                due[run.training, run.trained_on][run.case].append((run, record))

        def reported(steps: Steps[T]) -> Steps[T]:
            done = sum(each in self._scores for each in runs)
            return _as(Step("Training and scoring", done, len(runs)), steps)

        # Tests wait for each other, since leaving one out gives a model only one to run.
        tests: list[_Test] = []
        trainings = list(dict.fromkeys(run.training for run in runs))
        # Those that share their examples follow each other, while memory still has them.
        for key in sorted(
            due, key=lambda k: (str(k[0].of_correspondence()), str(sampling_of(k[0])))
        ):
            steps = train.steps(key[1], key[0], executor=self.executor, memory=self._memory)
            try:
                model = yield from reported(steps)
            except InputError as error:
                if not trainings[1:]:
                    raise
                failed = (run for own in due[key].values() for run, _ in own)
                self._scores.update(dict.fromkeys(failed, _failure(f"training: {error}")))
                continue
            for case, own in due[key].items():
                for first in range(0, len(own), _SEARCHES_AT_ONCE):
                    some = own[first : first + _SEARCHES_AT_ONCE]
                    tests.append(_Test(case.id, model=model, runs=some))
            while len(tests) >= (count := 2 * cores()):
                yield from reported(self._test(tests[:count]))
                del tests[:count]
        yield from reported(self._test(tests))

    def _test(self, tests: Sequence[_Test]) -> Steps[None]:
        outcomes = yield from run_cases(_tested, tests, activity="", executor=self.executor)
        for test, outcome in zip(tests, outcomes, strict=True):
            for index, (run, _) in enumerate(test.runs):
                rows = outcome.value[index] if outcome.value else _failure(str(outcome.error))
                self._scores[run] = rows

    def _record_of(self, run: _Run) -> Record | None:
        if self.record is None:
            return None
        if not self._digests:
            shared = program(), file_digest(Path(STARTER))
            self._digests.update({each: _digest(each, *shared) for each in self.cases})
        cases = [self._digests[each] for each in (*run.trained_on, run.case)]
        settings = [each.as_dict() for each in (run.training, run.search, run.evaluation)]
        return replace(self.record, case=fingerprint(cases, settings))


def _digest(case: Case, *shared: str) -> str:
    files = case.image, case.labels, roi_of(case)
    return fingerprint(case.id, case.side, case.numbering, files, shared)


def _as(step: Step, steps: Steps[T]) -> Steps[T]:
    """`steps`, each reported as `step`."""
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            yield step


def _failure(cause: str) -> Rows:
    return [{"status": "failed", "notes": cause}]


def _tested(test: Any) -> list[Rows]:
    case: Case = test.runs[0][0].case
    image, labels = case.read_pair()
    score = partial(_scored, Segmenter(image, test.model), labels)
    results = []
    for run, record in test.runs:
        results.append(score(run))
        if record:
            with record.writing(rows=results[-1]):
                pass
    return results


def _scored(segmenter: Segmenter, labels: Volume, run: _Run) -> Rows:
    search, start = run.search, time.perf_counter()
    if search.side == "auto" and run.case.side != "unknown":
        search = search.changed(side=run.case.side)
    result = finish(segmenter.steps(search))
    outcome: Mapping[str, Any] = {
        "side": result.side,
        "confidence": result.confidence,
        "status": result.status,
        "seconds": round(time.perf_counter() - start, 2),
    }
    whole = run.evaluation.changed(labelled_rows=False)
    table = evaluate(result.labels, labels, whole, roi=roi_of(run.case))
    if run.evaluation.labelled_rows:
        rows = evaluate(result.labels, labels, labelled_rows=True)[COLUMNS[1:]]
        table = table.join(rows.add_suffix("_labelled_rows"))
    return table_rows(table.assign(**outcome))
