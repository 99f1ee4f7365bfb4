"""The entry point: the list of commands, and errors as one line."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

import napari_kneeasm as ka
from napari_kneeasm.cli import (
    complete,
    correspond,
    crossval,
    demo,
    evaluate,
    measure,
    model,
    relax,
    review,
    segment,
    statistics,
    surface,
    train,
)
from napari_kneeasm.cli.terminal import messages, say
from napari_kneeasm.errors import InputError

COMMANDS: list[Callable[..., Any]] = [
    demo.demo,
    surface.surface,
    correspond.correspond,
    train.train,
    segment.segment,
    review.review,
    measure.measure,
    measure.change,
    relax.relax,
    statistics.statistics,
    review.report,
    evaluate.evaluate,
    crossval.crossval,
    crossval.sweep,
    crossval.thesis,
    complete.complete,
    complete.app,
    model.app,
]

app = App(
    name="kneeasm",
    help="Segment knee MRI with active shape models.",
    version=lambda: ka.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), negative_none=(), show_default=False),
)
for position, command in enumerate(COMMANDS):
    if isinstance(command, App):
        command.sort_key = position
        app.command(command)
    else:
        app.command(command, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 if a case or an input failed, and 2 for a wrong command."""
    # Cases run side by side, so BLAS's own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and at the end none is worth collecting.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with messages():
            status = app(
                arguments, exit_on_error=False, print_error=False, result_action="return_value"
            )
        return status or 0
    except CycloptsError as error:
        say(f"kneeasm: {' '.join(str(error).split())}", sys.stderr)
        return 2
    except InputError as error:
        say(f"kneeasm: {error}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        say(
            "kneeasm: stopped; the same command goes on from the cases that are finished",
            sys.stderr,
        )
        return 130
