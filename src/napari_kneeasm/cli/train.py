"""kneeasm train"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Labels, PresetName, Running, settings_options
from napari_kneeasm.cli.terminal import show_progress, show_summary
from napari_kneeasm.settings.completion import PartialSettings
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings

Options = settings_options(TrainingSettings, SearchSettings, PartialSettings)


def train(
    *cohort: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    preset: PresetName = "default",
    partial: list[Path] | None = None,
    zones: Path | None = None,
    require_zone: str | None = None,
    labels: Labels = None,
    running: Running = Running(),
    options: Options = Options(),
) -> None:
    """Learn a model from images with labels, from labels alone, or from meshes.

    Search settings are saved in the model, as the defaults for segmenting.

    Args:
        cohort: Folders, case tables or files.
        output: NAME.kneeasm, or a folder to write model.kneeasm into.
        partial: A cohort of partial bones that enlarges a model of one bone.
        zones: A PLY of one such bone, whose zone_NAME values become the model's zones.
        require_zone: Reject a partial bone that does not show this zone.
    """
    from napari_kneeasm.batch.models import model_path

    with running.keywords() as keywords:
        keywords |= {"partial": partial, "zones": zones, "require_zone": require_zone}
        steps = ka.train_cohort.steps(
            cohort, output, numbering=labels, preset=preset, **keywords, **options.changes()
        )
        show_summary(show_progress(steps).summary() | {"saved as": str(model_path(output))})
