"""kneeasm crossval, sweep and thesis"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Output, PresetName, Running, settings_options
from napari_kneeasm.cli.terminal import SCORES, say, show_progress, show_scores, show_table
from napari_kneeasm.errors import InputError
from napari_kneeasm.settings.evaluation import EvaluationSettings
from napari_kneeasm.settings.presets import Preset
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.settings.validation import SweepSettings, ValidationSettings

_KINDS = ValidationSettings, TrainingSettings, SearchSettings, EvaluationSettings
Options = settings_options(*_KINDS)
SweepOptions = settings_options(SweepSettings, *_KINDS)
Vary = Annotated[list[str], Parameter(consume_multiple=True)]


def crossval(
    *cohort: Path,
    output: Output,
    preset: PresetName = "default",
    sizes: str = "",
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Score each case with a model trained on the other subjects.

    Args:
        cohort: Folders or case tables of images with labels.
        sizes: Also draw a learning curve over these numbers of training cases, as in 5,10,20.
    """
    with running.keywords() as keywords:
        keywords |= {"numbering": labels, "preset": preset, **options.changes()}
        steps = ka.cross_validate_cohort.steps(cohort, output, sizes=_counts(sizes), **keywords)
        return show_scores(show_progress(steps))


def sweep(
    *cohort: Path,
    vary: Vary,
    output: Output,
    preset: PresetName = "default",
    labels: Labels = None,
    running: Running = Running(),
    options: SweepOptions = SweepOptions(),
) -> int:
    """Cross-validate many settings, and save the best.

    Args:
        cohort: Folders or case tables of images with labels.
        vary: Settings and their values, as in scales=1,3,5 iterations=5:50:5.
    """
    with running.keywords() as keywords:
        keywords |= {"numbering": labels, "preset": preset, **options.changes()}
        result = show_progress(ka.sweep_cohort.steps(cohort, output, vary, **keywords))
    scores = dict.fromkeys([*SCORES, result.plan.settings.objective])
    show_table(result.table.to_dict("records"), "trial", *result.plan.values, *scores, "unscored")
    say(f"trial {result.best_trial} is best; its settings are in {output / 'best-settings.toml'}")
    return int(result.scores["dice"].isna().any())


def thesis(
    *cohort: Path,
    output: Output,
    all_cases: Annotated[bool, Parameter(negative=())] = False,
    presets: Annotated[list[Preset] | None, Parameter(consume_multiple=True)] = None,
    vary: Vary | None = None,
    sizes: str = "",
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> None:
    """Make the knee thesis's tables, for the classic preset and the defaults side by side.

    Args:
        cohort: An SKI10 folder, or any images with labels.
        all_cases: Take every case, not the thesis's 22.
        presets: Only these.
        vary: Other sweeps than the thesis's six, as in scales=1,3,5.
        sizes: Other numbers of training cases than 5,10,20,30,50.
    """
    given = {"presets": presets, "vary": vary, "sizes": _counts(sizes), "all_cases": all_cases}
    with running.keywords() as keywords:
        keywords |= {name: value for name, value in given.items() if value} | options.changes()
        steps = ka.thesis_experiments.steps(cohort, output, numbering=labels, **keywords)
        summary = show_progress(steps)
    shown = [name for name in summary if name.startswith(("dice_", "avgd_", "ski10_score"))]
    show_table(summary[summary["statistic"] == "mean"].to_dict("records"), "structure", *shown)
    say(f"These are the means of leave-one-out; all tables are in {output}")


def _counts(text: str) -> list[int]:
    try:
        return [int(each) for each in text.split(",") if each]
    except ValueError:
        raise InputError(f"sizes must be whole numbers, as in 5,10,20, not {text!r}") from None
