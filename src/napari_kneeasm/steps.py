"""Long work as an iterator of steps, which progress bars, Cancel and playback all consume."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """Where a job stands. `total` is 0 when unknown; `state` is an intermediate result, if any."""

    activity: str
    done: int = 0
    total: int = 0
    state: Any = None


Steps: TypeAlias = Generator[Step, None, T]


def finish(steps: Steps[T], on_step: Callable[[Step], object] | None = None) -> T:
    """Run `steps` to the end and return its result."""
    try:
        while True:
            step = next(steps)
            if on_step:
                on_step(step)
    except StopIteration as end:
        return end.value
    finally:
        steps.close()


class Job(Generic[P, T]):
    """Decorates a generator of steps: `job(...)` gives the result, `job.steps(...)` the steps."""

    def __init__(self, steps: Callable[P, Steps[T]]) -> None:
        self.steps = steps
        update_wrapper(self, steps)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(self.steps(*args, **kwargs))
