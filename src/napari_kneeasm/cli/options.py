"""The options that commands share, and those derived from settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, make_dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar

from cyclopts import Parameter

from napari_kneeasm.errors import InputError
from napari_kneeasm.settings.base import Option, Settings
from napari_kneeasm.settings.presets import Preset

Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder to write into.")]
Overwrite = Annotated[
    bool,
    Parameter(negative=(), help="Replace files in the way, even edited ones. Never an input."),
]
Labels = Annotated[
    str | None,
    Parameter(help="The labels' values if they are not the usual: femur=5,tibia=6 or femur=1+7."),
]
Scans = Annotated[
    Path | None,
    Parameter(help="The folder or table that was segmented, for its images, subjects and visits."),
]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
PresetName = Annotated[
    Preset, Parameter(help="classic: the thesis's method. Other options override its values.")
]
Model = Annotated[Path | None, Parameter(help="A .kneeasm file; by default the starter model.")]


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class Running:
    """How cases are chosen and run.

    Attributes:
        cases: Only these IDs, as in 01,02 or 'vsd-*'.
        workers: How many cases run at once; by default one a core, up to 8.
        isolate: Use separate processes for training and experiments too, as batches do.
        scheduler: Run on the workers of the dask scheduler at this address.
    """

    cases: Names = None
    workers: int | None = None
    isolate: Annotated[bool, Parameter(negative=())] = False
    scheduler: str | None = None
    overwrite: Overwrite = False

    @contextmanager
    def keywords(self) -> Iterator[dict[str, Any]]:
        """These options as every function in `batch` takes them."""
        from napari_kneeasm.runner.executors import IsolatedProcesses, Local, cluster

        if self.workers is not None and not 1 <= self.workers <= 1024:
            raise InputError(f"workers must be from 1 to 1024, not {self.workers}")
        local = IsolatedProcesses if self.isolate else Local
        pool: AbstractContextManager[Any]
        pool = cluster(self.scheduler) if self.scheduler else local(self.workers or 0)
        with pool as executor:
            yield {"cases": self.cases, "executor": executor, "overwrite": self.overwrite}


@dataclass(frozen=True, kw_only=True)
class _Given:
    kinds: ClassVar[tuple[type[Settings], ...]]
    settings: Annotated[
        Path | None, Parameter(help="A TOML file of settings. Options override it.")
    ] = None

    def changes(self) -> dict[str, Any]:
        """Only what the user gave, so that the rest can come from a model's saved settings."""
        from napari_kneeasm.io.settings_files import read_changes

        given = {name: value for name, value in vars(self).items() if value is not None}
        file = given.pop("settings", None)
        return (read_changes(file, *self.kinds) if file else {}) | given


def check_view(view: bool) -> None:
    """Refuse `--view` before the work, if it would fail after it."""
    if view and not find_spec("napari"):
        raise InputError("--view needs napari: install the extra named gui")


def settings_options(*kinds: type[Settings]) -> Any:
    """A class with an option for each setting of `kinds`, and `--settings FILE`."""
    options = {each.name: each for kind in kinds for each in kind.options()}
    fields = [
        (name, Annotated[each.type | None, _parameter(each)], field(default=None))
        for name, each in options.items()
    ]
    namespace = {"kinds": kinds, "__module__": __name__}
    made = make_dataclass(
        "Options", fields, bases=(_Given,), namespace=namespace, frozen=True, kw_only=True
    )
    return Parameter(name="*", group="Settings")(made)


def _parameter(option: Option) -> Parameter:
    default = "" if option.default is None else f"default: {str(option.default).lower()}"
    span = "{:,} to {:,} ".format(*option.limits) if option.limits else ""
    details = "; ".join(filter(None, [(span + option.unit).strip(), default]))
    group = "Advanced settings" if option.advanced else "Settings"
    return Parameter(help=f"{option.help} [{details}]", group=group)
