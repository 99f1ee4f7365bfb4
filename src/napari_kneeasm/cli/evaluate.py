"""kneeasm evaluate"""

from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Output, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_scores
from napari_kneeasm.settings.evaluation import EvaluationSettings

Options = settings_options(EvaluationSettings)


def evaluate(
    result: Path,
    reference: Path,
    /,
    *,
    output: Output,
    labels: str | None = None,
    result_labels: str | None = None,
    running: Running = Running(),
    options: Options = Options(),
) -> int:
    """Score labels against reference labels.

    Args:
        result: A label file, a folder or a case table.
        reference: Likewise. Cases pair by ID.
        labels: The reference's values if they are not the usual: femur=5,tibia=6.
        result_labels: The same for the result.
    """
    with running.keywords() as keywords:
        keywords |= {"numbering": labels, "result_numbering": result_labels, **options.changes()}
        return show_scores(
            show_progress(ka.evaluate_cohort.steps(result, reference, output, **keywords))
        )
