"""The independent parts of one case, side by side."""

import operator
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from napari_kneeasm.runner.executors import cores


def on_threads[T, U](function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    if (count := min(len(items := list(items)), cores())) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, items))


def beside[T](job: Callable[[], T], *others: Callable[[], object]) -> T:
    """What `job` gives, while `others` fill caches that will be needed."""
    return cast(T, on_threads(operator.call, [job, *others])[0])
