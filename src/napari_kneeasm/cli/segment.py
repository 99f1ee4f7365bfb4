"""kneeasm segment"""

from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Model, Output, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_report
from napari_kneeasm.settings.search import SearchSettings

Options = settings_options(SearchSettings)


def segment(
    *inputs: Path,
    output: Output,
    model: Model = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Label the bones and cartilage in knee scans.

    Settings that are not given are those saved in the model.

    Args:
        inputs: Scans, DICOM folders, folders of either, or case tables.
    """
    with running.keywords() as keywords:
        steps = ka.segment_cohort.steps(inputs, output, model, **keywords, **options.changes())
        return show_report(show_progress(steps), "side", "confidence", "status", "notes")
