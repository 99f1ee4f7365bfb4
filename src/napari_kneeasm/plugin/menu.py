"""The widgets as napari.yaml names them. Their seconds of imports run off the GUI thread."""

from importlib import import_module
from typing import Any

import napari_kneeasm as ka
from napari_kneeasm.plugin.waiting import off_thread


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(off_thread(_loaded_dock), name)


def _loaded_dock() -> Any:
    ka.load_model()  # Widgets ask for the starter while they are built.
    return import_module("napari_kneeasm.plugin.widgets.dock")
