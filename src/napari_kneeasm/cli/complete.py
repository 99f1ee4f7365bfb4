"""kneeasm complete, and kneeasm partial"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Model, Output, Running, settings_options
from napari_kneeasm.cli.terminal import say, show_progress, show_report, show_table
from napari_kneeasm.settings.completion import (
    FILLINGS,
    FOLDS,
    CompletionSettings,
    CutSettings,
    Filling,
    FoldSettings,
)

Options = settings_options(CompletionSettings)
CutOptions = settings_options(CutSettings, CompletionSettings)
FoldOptions = settings_options(FoldSettings, CompletionSettings)
_SEVERAL = Parameter(consume_multiple=True)

app = App(name="partial", help="Experiments on partial bones.")


def complete(
    *inputs: Path,
    output: Output,
    model: Model = None,
    structure: str | None = None,
    known: Annotated[list[str] | None, _SEVERAL] = None,
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Make whole bones, with their uncertainty, from partial meshes, partial labels or points.

    Args:
        inputs: Files, folders or case tables. A table's columns such as length or sex are used.
        structure: Which bone, if the model or the labels have several.
        known: Measurements that hold for every input, as in length=452 sex=female.
    """
    from napari_kneeasm.completion.measurements import parse_measurements

    given = {"structure": structure, "measurements": parse_measurements(known or ())}
    with running.keywords() as keywords:
        keywords |= {"numbering": labels, **given, **options.changes()}
        report = show_progress(ka.complete_cohort.steps(inputs, output, model, **keywords))
    return show_report(report, "structure", "status", "misfit_mm", "uncertainty_mm", "notes")


@app.command
def cuts(
    *cohort: Path, output: Output, running: Running = Running(), options: CutOptions = CutOptions()
) -> None:
    """Cut whole bones to many lengths, complete them, and plot the error.

    Args:
        cohort: Whole bones. Each is completed by a model of the other subjects.
    """
    with running.keywords() as keywords:
        steps = ka.cut_lengths_cohort.steps(cohort, output, **keywords, **options.changes())
        summary = show_progress(steps)
    show_table(summary.to_dict("records"), *summary.columns)
    say(f"results are in {output}")


@app.command
def folds(
    *cohort: Path,
    model: Path,
    output: Output,
    folds: Annotated[tuple[int, ...], _SEVERAL] = FOLDS,
    fillings: Annotated[tuple[Filling, ...], _SEVERAL] = FILLINGS,
    running: Running = Running(),
    options: FoldOptions = FoldOptions(),
) -> None:
    """Add some partial bones to a model, and fit it to points on the others.

    Args:
        cohort: Partial bones.
        model: A model of whole bones.
        folds: The numbers of folds to try; by default 2 3 6 10.
        fillings: The fillings to try; by default all.
    """
    with running.keywords() as keywords:
        keywords |= {"folds": folds, "fillings": fillings, **options.changes()}
        summary = show_progress(ka.partial_folds_cohort.steps(model, cohort, output, **keywords))
    show_table(summary.to_dict("records"), *summary.columns)
    say(f"results are in {output}")
