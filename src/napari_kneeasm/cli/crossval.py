"""kneeasm crossval"""

from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Output, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_scores
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings

Options = settings_options(TrainingSettings, SearchSettings)


def crossval(
    *cohort: Path,
    output: Output,
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Score each case with a model trained on the other subjects.

    Args:
        cohort: Folders or case tables of images with labels.
    """
    with running.keywords() as keywords:
        keywords |= {"numbering": labels, **options.changes()}
        return show_scores(
            show_progress(ka.cross_validate_cohort.steps(cohort, output, **keywords))
        )
