"""Do partial bones improve a model? Fit it to points on those that it was not given."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial as bound
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from napari_kneeasm.analysis.partial.scoring import case_rng, folds_of, score
from napari_kneeasm.completion.complete import complete
from napari_kneeasm.completion.pieces import Piece, only_bone
from napari_kneeasm.completion.training import accepted, with_pieces
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import affine, apply
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.settings_files import split_changes
from napari_kneeasm.runner.cases import run_all
from napari_kneeasm.segmentation.model import KneeModel, load_model
from napari_kneeasm.settings.completion import CompletionSettings, Filling, FoldSettings
from napari_kneeasm.steps import Job, Step, Steps

FOLDS = (2, 3, 6, 10)
FILLINGS = get_args(Filling)
WITHOUT = "none"  # The filling of the rows that the whole-bone model gave.
_OUTLIER = 2.0  # mm
_WRONG_START = 10.0  # mm, on average, from where the whole fragment put the same vertices.


@Job
def partial_folds(
    model: KneeModel | str | Path,
    cohort: CohortSource,
    settings: FoldSettings | None = None,
    completion: CompletionSettings | None = None,
    *,
    folds: Sequence[int] = FOLDS,
    fillings: Sequence[str] = FILLINGS,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[pd.DataFrame]:
    """A row per partial bone, number of folds and filling; and one with the whole bones alone.

    Each bone is moved to a random pose, and the same random vertices are fitted every time.
    """
    settings, completion = split_changes(
        changes, settings or FoldSettings(), completion or CompletionSettings()
    )
    model, cases = load_model(model), read_cohort(cohort, role="labels")
    if unknown := set(fillings) - set(FILLINGS):
        raise InputError(f"filling must be one of {', '.join(FILLINGS)}, not {min(unknown)!r}")
    for count in folds:
        if not 2 <= count <= len({case.subject for case in cases}):
            raise InputError(f"folds must be from 2 to the number of subjects, not {count}")
    model = replace(model, shape=model.whole or model.shape, whole=None)
    pieces = yield from accepted(model, cases, settings.min_length, None, executor)
    return (yield from tested(model, pieces, settings, completion, folds, fillings, executor))


def tested(
    model: KneeModel,
    pieces: Mapping[Case, Piece],
    settings: FoldSettings,
    completion: CompletionSettings,
    folds: Sequence[int],
    fillings: Sequence[str],
    executor: Executor | None = None,
) -> Steps[pd.DataFrame]:
    by_id, rows = {case.id: piece for case, piece in pieces.items()}, []
    runs = [(0, WITHOUT, list(pieces))] + [
        (count, filling, own)
        for count in folds
        for filling in fillings
        for own in folds_of(list(pieces), count)
    ]
    for number, (count, filling, own) in enumerate(runs, 1):
        activity = f"Model {number} of {len(runs)}"
        yield Step(activity)
        others = [piece for case, piece in pieces.items() if case not in own]
        used = with_pieces(model, others, filling) if others else model
        work = bound(_trial, used, {case.id: by_id[case.id] for case in own}, settings, completion)
        results = yield from run_all(work, own, activity=activity, executor=executor)
        rows += [
            {"case": case.id, "folds": count, "filling": filling} | result
            for case, result in zip(own, results, strict=True)
        ]
    return pd.DataFrame(rows)


def _trial(
    model: KneeModel,
    pieces: Mapping[str, Piece],
    settings: FoldSettings,
    completion: CompletionSettings,
    case: Case,
) -> dict[str, Any]:
    rng, piece = case_rng(case, settings.seed), pieces[case.id]
    pose = affine(Rotation.random(None, rng).as_matrix(), rng.normal(0, 100, 3))
    bone = only_bone(case, *model.shape.bones).transformed(pose)
    result = complete(rng.permutation(bone.vertices)[: settings.points], model, completion)
    scored = score(result, bone)
    expected = apply(pose, piece.shape * [-1 if piece.mirrored else 1, 1, 1])
    drift = np.linalg.norm(result.surface.vertices - expected, axis=1)[piece.seen].mean()
    return {
        "rmse_mm": scored.rmse(),
        "outliers": int(np.sum(scored.distances > _OUTLIER)),
        "covered_percent": 100 * float(scored.covered.mean()),
        "wrong_start": bool(drift > _WRONG_START),
        "status": result.status,
    }


def fold_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The means for each filling and number of folds, and the share of bones that improved."""
    before = table[table.filling == WITHOUT].set_index("case").rmse_mm
    table = table.assign(improved=100 * (table.rmse_mm < table.case.map(before)))
    return table.groupby(["filling", "folds"], sort=False, as_index=False).agg(
        rmse_mm=("rmse_mm", "mean"),
        outliers=("outliers", "mean"),
        improved_percent=("improved", "mean"),
        covered_percent=("covered_percent", "mean"),
        wrong_starts=("wrong_start", "sum"),
    )
