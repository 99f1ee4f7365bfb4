"""kneeasm model"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli.options import Model, Overwrite
from napari_kneeasm.cli.terminal import say, show_summary

app = App(name="model", help="Describe and convert model files.")


@app.command
def info(model: Model = None, /) -> None:
    """Say what a model holds, and the settings that it was trained and is applied with."""
    loaded = ka.load_model(model)
    show_summary(loaded.summary())
    for name, settings in {"trained with": loaded.training, "applied with": loaded.search}.items():
        say(f"{name}: " + ", ".join(f"{key}={value}" for key, value in settings.as_dict().items()))


@app.command
def convert(
    source: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    *,
    structure: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert between .kneeasm and the .h5 of Statismo and Scalismo, which holds shape only.

    Args:
        source: A .kneeasm or .h5 file, or the word starter.
        output: The file to write; its extension gives the format.
        structure: The one bone to export, instead of all as one mesh; or an imported bone's name.
    """
    model = None if str(source) == "starter" else source
    ka.convert_model(model, output, structure=structure, overwrite=overwrite)
    say(f"saved as: {output}")
