"""Stage 2: one template on every case of a cohort."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kneeasm.anatomy.structures import structures_of
from napari_kneeasm.correspondence.caps import without_caps
from napari_kneeasm.correspondence.groupwise import slid
from napari_kneeasm.correspondence.master import fewest_vertices
from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.correspondence.matcher import Matcher
from napari_kneeasm.correspondence.menisci import KneeMatcher, with_menisci, without_menisci
from napari_kneeasm.correspondence.on_atlas import check_lone_bone
from napari_kneeasm.correspondence.shafts import without_false_ends
from napari_kneeasm.correspondence.template import first_template, mean_template
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.extraction import label_surfaces
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.labels import values_in
from napari_kneeasm.io.meshes import read_mesh
from napari_kneeasm.runner.cases import run_all, run_cases
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.settings.surface import SurfaceSettings
from napari_kneeasm.steps import Job, Step, Steps

if TYPE_CHECKING:
    import pandas as pd

type TemplateSource = Surface | Mapping[str, Surface] | str | Path | None
MESH = "bone"  # The structure of a case that is a mesh.
_COMPACT_CASES = 5
_TEMPLATE_CASES = 16  # Enough for a mean; more would only cost time and memory.


@dataclass(frozen=True, eq=False)
class Correspondence:
    """A template, its match on each bone of each case, and why the other cases failed."""

    template: Mapping[str, Surface]
    cases: Mapping[str, Mapping[str, Match]]
    failures: Mapping[str, str]

    def table(self) -> pd.DataFrame:
        """A row per case and bone."""
        import pandas as pd

        columns = "case structure residual_mm folded_percent missing_percent mirrored flagged"
        rows = [
            (case, name, m.residual, m.folded, 100 * np.mean(~m.seen), m.mirrored, m.flagged)
            for case, matches in self.cases.items()
            for name, m in matches.items()
        ]
        return pd.DataFrame(rows, columns=columns.split())


@Job
def correspond(
    cohort: CohortSource,
    settings: CorrespondenceSettings | None = None,
    *,
    template: TemplateSource = None,
    compact: bool = False,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[Correspondence]:
    """Warp one template onto every case, from labels or meshes in any pose and of either side.

    Args:
        cohort: Labels or meshes.
        template: A mesh, or a mesh per bone, whose vertex order and faces the results keep.
            One mesh with labels stands for the bone that it fits best. By default, the template
            is the cohort's own mean.
        compact: Then slide the vertices until few modes describe the cohort, as particle methods
            do. The model gains, but vertices follow anatomical landmarks less well.
    """
    settings = (settings or CorrespondenceSettings()).changed(**changes)
    cases = read_cohort(cohort, role="labels")
    template = yield from chosen_template(template, cases, settings, executor)
    work = partial(_match_case, KneeMatcher(template, settings))
    outcomes = yield from run_cases(work, cases, activity="Warping the template", executor=executor)
    matches = {each.case.id: each.value for each in outcomes if each.value is not None}
    failures = {each.case.id: str(each.error) for each in outcomes if each.value is None}
    result = Correspondence(template, matches, failures)
    return (yield from compacted(result, cases, settings, executor)) if compact else result


def chosen_template(
    template: TemplateSource,
    cases: Sequence[Case],
    settings: CorrespondenceSettings,
    executor: Executor | None,
) -> Steps[Mapping[str, Surface]]:
    """A mesh per bone, from what the user gave or else from the cohort."""
    _check_first(cases)
    if template is None:
        return (yield from cohort_template(cases, settings, executor, case_surfaces))
    if isinstance(template, str | Path):
        template = read_mesh(template)
    if isinstance(template, Surface):
        return {_name_of(template, cases, settings): template}
    return template


def _check_first(cases: Sequence[Case]) -> None:
    """Refuse a cohort of one bone under another's value. A single such case is flagged later."""
    if cases and cases[0].labels is not None and not cases[0].numbering:
        try:
            labels = cases[0].read_labels()
            table, values = structures_of(labels), values_in(labels.array)
            lone = sum(table[name].value in values for name in table.solids) == 1
            bones = label_bones(labels) if lone else {}
        except InputError:
            return  # Its own run reports it.
        check_lone_bone(bones)


def compacted(
    result: Correspondence,
    cases: Sequence[Case],
    settings: CorrespondenceSettings,
    executor: Executor | None = None,
) -> Steps[Correspondence]:
    """With the cases that are not flagged slid together, and then laid on their bones again."""
    moved = {case: dict(own) for case, own in result.cases.items() if _sound(own)}
    if len(moved) < _COMPACT_CASES:
        raise InputError(f"compacting needs {_COMPACT_CASES} well-fitted cases, not {len(moved)}")
    solids = without_menisci(result.template)
    for name in solids:
        owners = [own for own in moved.values() if name in own]
        surfaces = (yield from slid([own[name] for own in owners])) if owners[1:] else []
        for own, surface in zip(owners, surfaces, strict=False):
            own[name] = replace(own[name], surface=surface)
    cases = [case for case in cases if case.id in moved]
    work = partial(_settle_case, Matcher(solids, settings), moved)
    settled = yield from run_all(work, cases, activity="Settling", executor=executor)
    matches = {case.id: each for case, each in zip(cases, settled, strict=True)}
    return replace(result, cases={**result.cases, **matches})


def _sound(matches: Mapping[str, Match]) -> bool:
    return not any(each.flagged for each in without_menisci(matches).values())


def _settle_case(
    matcher: Matcher, moved: Mapping[str, Mapping[str, Match]], case: Case
) -> dict[str, Match]:
    bones, own = case_bones(case), without_menisci(moved[case.id])
    return {**moved[case.id], **{name: matcher.again(name, own[name], bones[name]) for name in own}}


def cohort_template(
    cases: Sequence[Case],
    settings: CorrespondenceSettings,
    executor: Executor | None,
    read: Callable[[Case], dict[str, Surface]] | None = None,
) -> Steps[dict[str, Surface]]:
    """The mean of some of the cases, spread through the cohort; by default, of their bones."""
    read = read or case_bones
    if settings.master == "fewest-vertices" and cases[1:]:
        cases = [(yield from fewest_vertices(case_bones, cases, executor))]
    few = cases[:: -(-len(cases) // _TEMPLATE_CASES)]
    outcomes = yield from run_cases(read, few, activity="Reading bones", executor=executor)
    bones = {each.case.id: each.value for each in outcomes if each.value is not None}
    if not bones:
        raise InputError(f"case {outcomes[0].case.id}: {outcomes[0].error}")
    yield Step("Making a template")
    template = first_template(list(map(without_menisci, bones.values())), settings.template_edge)
    work = partial(_match_known, Matcher(template, settings), bones)
    few = [case for case in few if case.id in bones]
    warped = yield from run_cases(work, few, activity="Averaging the template", executor=executor)
    matches = [each.value for each in warped if each.value is not None]
    good = list(filter(_sound, matches))
    matches = good if len(good) > 1 else matches
    template = mean_template(template, matches, settings.template_edge) if matches[1:] else template
    return with_menisci(template, list(bones.values()), settings)


def case_bones(case: Case) -> dict[str, Surface]:
    """The bone surface that a case shows, from its labels or else its mesh."""
    if case.labels is not None:
        return label_bones(case.read_labels())
    return {MESH: without_caps(case.read_mesh())}


def case_surfaces(case: Case) -> dict[str, Surface]:
    """Its bones, and any menisci that its labels have."""
    if case.labels is None:
        return case_bones(case)
    labels = case.read_labels()
    menisci = [name for name, row in structures_of(labels).items() if row.kind == "meniscus"]
    return label_bones(labels) | label_surfaces(labels, SurfaceSettings(), menisci)


def label_bones(labels: Volume, each: Callable = map) -> dict[str, Surface]:
    bones = label_surfaces(labels, SurfaceSettings(), structures_of(labels).solids, each)
    if not bones:
        found = ", ".join(map(str, np.unique(labels.array)))
        raise InputError(f"no bone is labelled: expected 1, 3 or 5, found {found}")
    return without_false_ends(bones)


def _match_case(matcher: Matcher, case: Case) -> dict[str, Match]:
    return matcher(case_surfaces(case))


def _match_known(
    matcher: Matcher, bones: Mapping[str, Mapping[str, Surface]], case: Case
) -> dict[str, Match]:
    return matcher(bones[case.id])


def _name_of(template: Surface, cases: Sequence[Case], settings: CorrespondenceSettings) -> str:
    """Which structure a lone template stands for, judged on the first case that can be read."""
    matcher = Matcher({MESH: template}, settings)
    for case in cases:
        if case.labels is None:
            break
        try:
            bones = case_bones(case)
            return min(bones, key=lambda name: matcher({MESH: bones[name]})[MESH].distortion)
        except InputError:
            continue  # Its own run reports it.
    return MESH
