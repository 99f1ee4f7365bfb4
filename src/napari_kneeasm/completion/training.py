"""Training with partial bones, and with the columns of the case table."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial as bound
from pathlib import Path
from typing import Any

import numpy as np

from napari_kneeasm.completion.annotating import annotate
from napari_kneeasm.completion.measurements import plain_names
from napari_kneeasm.completion.pieces import Piece, piece_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import scale_of
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.runner.cases import run_cases
from napari_kneeasm.segmentation import training
from napari_kneeasm.segmentation.model import KneeModel, load_model
from napari_kneeasm.settings.completion import PartialSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.shape.filling import aligned, enlarged
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.shape.traits import Trait, learn_trait, learnable
from napari_kneeasm.steps import Job, Step, Steps

log = logging.getLogger(__name__)


@Job
def train(
    cohort: CohortSource,
    settings: TrainingSettings | None = None,
    *,
    partial: CohortSource | None = None,
    zones: Surface | str | Path | None = None,
    require_zone: str | None = None,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[KneeModel]:
    """Learn a model of whichever bones and cartilages `cohort` labels.

    Images with labels, or labels alone, give a model that segments; meshes give a shape model.
    A model of one bone also learns how the case table's columns go with shape.

    Args:
        partial: Partial bones that enlarge a model of one bone, as by `add_partial`.
        zones: A mesh of one such bone, whose `zone_<name>` values become the model's zones.
        require_zone: A zone that a partial bone must show.
        changes: Training, search or partial-bone settings, and `preset`.
    """
    own = {name: changes.pop(name) for name in PartialSettings().as_dict() if name in changes}
    rule, cases = PartialSettings(**own), read_cohort(cohort, role="labels")
    fragments = read_cohort(partial, role="labels") if partial else []
    if require_zone and not (zones and fragments):
        raise InputError("a required zone needs both partial bones and a mesh with zones")
    model = yield from training.train.steps(cases, settings, executor=executor, **changes)
    if zones:
        model = annotate(model, zones)
    if len(model.shape.bones) == 1 and _columns(cases):
        work = bound(piece_of, model)
        fitted = yield from run_cases(work, cases, activity="Reading traits", executor=executor)
        pieces = {each.case: each.value for each in fitted if each.value}
        model = replace(model, traits=_traits(model, pieces))
    if not fragments:
        return model
    adding = add_partial.steps(model, fragments, rule, require_zone=require_zone, executor=executor)
    return (yield from adding)


@Job
def add_partial(
    model: KneeModel | str | Path,
    cohort: CohortSource,
    settings: PartialSettings | None = None,
    *,
    require_zone: str | None = None,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[KneeModel]:
    """`model`, enlarged by the partial bones of `cohort`. Each rejection is logged with its cause.

    The model of the whole bones is kept as `whole`, and it alone is fitted to later fragments.
    """
    settings = (settings or PartialSettings()).changed(**changes)
    model, cases = load_model(model), read_cohort(cohort, role="labels")
    pieces = yield from accepted(model, cases, settings.min_length, require_zone, executor)
    yield Step("Learning from the partial bones")
    model = with_pieces(model, list(pieces.values()), settings.filling)
    line = f"{len(pieces)} of {len(cases)} accepted, filling {settings.filling}"
    lines = filter(None, [model.provenance.get("partial bones"), line])
    provenance = {**model.provenance, "partial bones": "; then ".join(lines)}
    return replace(model, provenance=provenance, traits={**_traits(model, pieces), **model.traits})


def accepted(
    model: KneeModel,
    cases: Sequence[Case],
    min_length: float,
    zone: str | None,
    executor: Executor | None,
) -> Steps[dict[Case, Piece]]:
    """The cases that pass the rule, on the vertices of the whole-bone model."""
    if len(model.shape.bones) > 1:
        names = ", ".join(model.shape.bones)
        raise InputError(
            f"partial bones enlarge a model of one bone, but this has {names}; "
            "knees with cut shafts belong in the cohort itself"
        )
    if zone:
        model.annotations.vertices(zone)  # Refuses an unknown one before any work.
    work = bound(piece_of, replace(model, shape=model.whole or model.shape))
    pieces = {}
    for each in (yield from run_cases(work, cases, activity="Fitting bones", executor=executor)):
        cause = each.value.rejection(model, min_length, zone) if each.value else each.error
        if cause:
            log.warning("case %s is rejected: %s", each.case.id, cause)
        elif each.value:
            pieces[each.case] = each.value
    if not pieces:
        raise InputError(f"every partial bone was rejected; the last, {each.case.id}: {cause}")
    return pieces


def with_pieces(model: KneeModel, pieces: Sequence[Piece], filling: str) -> KneeModel:
    whole, settings = model.whole or model.shape, model.training
    shapes, seen = np.array([p.shape for p in pieces]), np.array([p.seen for p in pieces])
    shape = enlarged(model.shape, whole, shapes, seen, filling, keep_size=settings.keep_size)
    return replace(model, shape=shape.keeping((settings.variance_kept or 100) / 100), whole=whole)


def _columns(cases: Sequence[Case]) -> dict[str, dict[Case, str | float]]:
    """The columns that can be learned, with each case's value."""
    columns: dict[str, dict[Case, str | float]] = {}
    for case in cases:
        for name, value in plain_names(case.covariates).items():
            columns.setdefault(name, {})[case] = value
    return {name: each for name, each in columns.items() if learnable(list(each.values()))}


def _traits(model: KneeModel, pieces: Mapping[Case, Piece]) -> dict[str, Trait]:
    traits, mean = {}, model.shape.mean
    for name, values in _columns(list(pieces)).items():
        shapes = np.array([pieces[case].shape for case in values])
        scales = [scale_of(best_similarity(mean.vertices, s, mean.vertex_areas)) for s in shapes]
        keep_size = model.training.keep_size
        shapes = aligned(shapes, np.ones(shapes.shape[:2]), model.shape, keep_size)
        sizes = np.log(scales) * (not keep_size)
        traits[name] = learn_trait(model.shape, shapes, sizes, list(values.values()))
    return traits
