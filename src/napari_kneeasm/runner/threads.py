"""The independent parts of one case, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

from napari_kneeasm.runner.executors import cores

_PART = "kneeasm-part"


def on_threads[T, U](function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The parts of a part run in turn, since the other cores are busy with its fellows."""
    count = min(len(items := list(items)), cores())
    if count < 2 or current_thread().name.startswith(_PART):
        return list(map(function, items))
    with ThreadPoolExecutor(count, _PART) as threads:
        return list(threads.map(function, items))


def beside[T](job: Callable[[], T], *others: Callable[[], object]) -> T:
    """What `job` gives, while any spare core runs `others` to fill caches that will be needed."""
    with ThreadPoolExecutor(1) as spare:
        for other in others if cores() > 1 else ():
            spare.submit(other)
        return job()
