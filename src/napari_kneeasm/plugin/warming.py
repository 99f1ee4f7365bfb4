"""Load the networks and compile the kernels while the user is still choosing a file."""

import atexit
import logging
import threading
from contextlib import closing
from importlib.resources import files

import numpy as np

import napari_kneeasm as ka
from napari_kneeasm.geometry.slices import between_slices
from napari_kneeasm.steps import Steps

_stopped = threading.Event()


def start_warming() -> None:
    """Once in a session, and not after real work has begun."""
    if not (_thread.ident or _stopped.is_set()):
        _thread.start()
        atexit.register(stop_warming)


def stop_warming() -> None:
    """Wait for the end of its step, which real work would have had to take itself."""
    _stopped.set()
    if _thread.is_alive():
        _thread.join()


def _rehearse() -> None:
    def steps() -> Steps[None]:
        from napari_kneeasm.plugin.widgets.knee import findings  # The widgets import this module.

        scan = ka.read_volume(str(files(ka) / "sample_data" / "image-001.mhd"))
        result = yield from ka.segment.steps(scan)
        yield from findings(result)
        between_slices(result.labels.array[::8] > 0, np.ones(3), np.zeros(1))  # For thick slices.

    try:
        with closing(steps()) as rehearsal:
            any(_stopped.is_set() for _ in rehearsal)
    except Exception as error:  # The user's own run will meet it too, and say so.
        logging.getLogger(__name__).debug("The rehearsal failed: %s", error)


_thread = threading.Thread(target=_rehearse, name="kneeasm warming", daemon=True)
