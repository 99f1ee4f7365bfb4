"""kneeasm surface"""

from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Output, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_report
from napari_kneeasm.settings.surface import SurfaceSettings

Options = settings_options(SurfaceSettings)


def surface(
    *inputs: Path,
    output: Output,
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Turn labels into surfaces.

    Args:
        inputs: Label files, folders or case tables.
    """
    with running.keywords() as keywords:
        steps = ka.surface_cohort.steps(
            inputs, output, numbering=labels, **keywords, **options.changes()
        )
        return show_report(show_progress(steps), "structure", "vertices")
