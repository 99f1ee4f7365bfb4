"""kneeasm correspond"""

from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, Output, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_report
from napari_kneeasm.settings.correspondence import CorrespondenceSettings

Options = settings_options(CorrespondenceSettings)


def correspond(
    *inputs: Path,
    output: Output,
    template: Path | None = None,
    compact: bool = False,
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Warp one template onto every case, so that their vertices correspond.

    Args:
        inputs: Meshes, label files, folders or case tables.
        template: A mesh whose vertex order and faces the results keep; by default the cases' mean.
        compact: Slide vertices until few modes describe the cohort; they follow anatomy less well.
    """
    with running.keywords() as keywords:
        keywords["compact"] = compact
        steps = ka.correspond_cohort.steps(
            inputs, output, template=template, numbering=labels, **keywords, **options.changes()
        )
        return show_report(show_progress(steps), "structure", "residual_mm", "mirrored", "status")
