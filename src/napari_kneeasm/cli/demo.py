"""kneeasm demo"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Output, Overwrite, check_view, settings_options
from napari_kneeasm.cli.terminal import SCORES, say, show_progress, show_table
from napari_kneeasm.settings.simulation import SimulationSettings

Options = settings_options(SimulationSettings)


def demo(
    *,
    output: Annotated[Output, Parameter(show_default=True)] = Path("kneeasm-demo"),
    view: Annotated[bool, Parameter(negative=())] = False,
    overwrite: Overwrite = False,
    options: Options = Options(),
) -> None:
    """Simulate a knee scan, segment it, and score the result.

    Args:
        view: Then open it in napari.
    """
    from napari_kneeasm.batch.demo import CAVEAT

    check_view(view)
    made = show_progress(ka.demo.steps(output, overwrite=overwrite, **options.changes()))
    show_table(made.scores.to_dict("records"), "structure", *SCORES)
    say(CAVEAT)
    say(f"The scan and its result are in {output}, and a picture of them is {made.picture}")
    if view:
        from napari_kneeasm.plugin import launch

        launch.view(made.scan, made.segmentation)
