"""Stage 2 over a cohort."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_kneeasm.correspondence.cohort import MESH, Correspondence, correspond
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, read_cohort
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.io.meshes import write_mesh, write_surfaces
from napari_kneeasm.io.tables import table_rows
from napari_kneeasm.runner.batches import Report, Tables, Task, run_batch, run_record, unfinished
from napari_kneeasm.runner.fingerprints import cohort_fingerprint, fingerprint
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.steps import Job, Steps, finish

_TABLE = "correspondence.csv"


@Job
def correspond_cohort(
    cohort: CohortSource,
    output: PathLike,
    settings: CorrespondenceSettings | None = None,
    *,
    template: Surface | Mapping[str, Surface] | str | Path | None = None,
    cases: str | Iterable[str] | None = None,
    numbering: Numbering | None = None,
    executor: Executor | None = None,
    overwrite: bool = False,
    **changes: Any,
) -> Steps[Report]:
    """Write `<case>.ply` for a mesh, `<structure>-<case>.ply` for labels, `correspondence.csv`,
    and the template in `template/`.

    The template depends on the cohort, so the cases are redone together if any has changed.
    """
    settings = (settings or CorrespondenceSettings()).changed(**changes)
    listed = read_cohort(cohort, cases=cases, numbering=numbering, role="labels")
    template = Path(template) if isinstance(template, str) else template
    shared = {"template": fingerprint(template), "cohort": cohort_fingerprint(listed, _source)}
    result = Correspondence({}, {}, {})
    task = Task(
        "correspond", partial(_write, result), _source, _TABLE, [settings], shared, [template]
    )
    run_record(task.command, output)
    if overwrite or unfinished(task, listed, output):
        result = yield from correspond.steps(listed, settings, template=template, executor=executor)
    return (yield from _save(result, task, listed, output, overwrite))


def save_correspondence(
    result: Correspondence, output: PathLike, *, overwrite: bool = False
) -> Report:
    """Write a result into a folder, as `correspond_cohort` would."""

    def surfaces(case: Case) -> list[Surface]:
        return [each.surface for each in result.cases.get(case.id, {}).values()]

    task = Task("correspond", partial(_write, result), surfaces, _TABLE)
    cases = [Case(each) for each in (*result.cases, *result.failures)]
    return finish(_save(result, task, cases, output, overwrite))


def _source(case: Case) -> Any:
    return case.mesh if case.labels is None else case.labels


def _save(
    result: Correspondence, task: Task, cases: Sequence[Case], output: PathLike, overwrite: bool
) -> Steps[Report]:
    # Meshes made with another template do not correspond to these, so their rows are not kept.
    task = replace(task, make=partial(_write, result), keeps_earlier_rows=False)
    report = yield from run_batch(task, cases, output, activity="Writing", overwrite=overwrite)
    if result.template and not any(isinstance(each, Path) for each in task.protected):
        with run_record(task.command, Path(output, "template")).writing() as (folder, _):
            for name, surface in result.template.items():
                write_mesh(surface, folder / f"{name}.ply")
    return report


def _write(result: Correspondence, case: Case, folder: Path) -> Tables:
    if case.id not in result.cases:
        raise InputError(result.failures[case.id])
    matches = result.cases[case.id]
    if MESH in matches:
        write_mesh(matches[MESH].surface, folder / f"{case.id}.ply")
    else:
        write_surfaces({name: each.surface for name, each in matches.items()}, case.id, folder)
    rows = table_rows(Correspondence({}, {case.id: matches}, {}).table())
    return {_TABLE: [row | {"status": "review" if row["flagged"] else "ok"} for row in rows]}
