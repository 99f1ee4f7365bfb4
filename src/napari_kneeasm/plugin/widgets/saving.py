"""Write a result into a folder that the user chooses, as the commands do."""

from collections.abc import Callable, Iterable
from pathlib import Path

from qtpy.QtWidgets import QMessageBox

from napari_kneeasm.errors import InputError
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import ask_folder
from napari_kneeasm.plugin.widgets.worker import one_step


def save_in_folder(
    panel: Panel, save: Callable[..., object], names: Iterable[str], inputs: Iterable[object] = ()
) -> None:
    """Call `save(folder, overwrite=...)`, after asking if the folder holds any of `names`.

    The paths among `inputs` are never replaced.
    """
    folder = ask_folder(panel, "Save into a folder")
    if folder is None:
        return
    taken = [folder / name for name in names if (folder / name).exists()]
    sources = {Path(each).resolve() for each in inputs if isinstance(each, str | Path)}
    for path in taken:
        if path.resolve() in sources:
            raise InputError(f"{path} is an input: choose another folder")
    if taken and not _may_replace(panel, taken):
        panel.say("Nothing was saved.")
        return
    steps = one_step("Saving", lambda: save(folder, overwrite=bool(taken)))
    panel.run(steps, lambda _: panel.say(f"Saved in {folder}."))


def _may_replace(panel: Panel, paths: list[Path]) -> bool:
    others = f" and {len(paths) - 1} more" * (len(paths) > 1)
    question = f"Replace {paths[0].name}{others}, and the table that lists them?"
    yes, no = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
    return QMessageBox.question(panel.native, "Replace?", question, yes | no, no) == yes
