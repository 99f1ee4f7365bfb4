"""kneeasm train"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_summary
from napari_kneeasm.settings.training import TrainingSettings

Options = settings_options(TrainingSettings)


def train(
    *cohort: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> None:
    """Learn a model from images with labels, from labels alone, or from meshes.

    Args:
        cohort: Folders, case tables or files.
        output: NAME.kneeasm, or a folder to write model.kneeasm into.
    """
    from napari_kneeasm.batch.models import model_path

    with running.keywords() as keywords:
        steps = ka.train_cohort.steps(
            cohort, output, numbering=labels, **keywords, **options.changes()
        )
        show_summary(show_progress(steps).summary() | {"saved as": str(model_path(output))})
