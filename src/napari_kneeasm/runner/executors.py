"""Where cases run: threads, processes that may crash alone, or a dask cluster."""

import operator
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cloudpickle

from napari_kneeasm.errors import InputError
from napari_kneeasm.runner.workers import Isolated


def cores() -> int:
    """How many cores this process may use."""
    return os.process_cpu_count() or 1


class Local(ThreadPoolExecutor):
    """The default: threads, on which a batch sends the work of each case to a process.

    Without `workers` there is one a core, but no more than 8, since each holds a scan in memory.
    """

    def __init__(self, workers: int = 0) -> None:
        super().__init__(workers or min(cores(), 8))


class IsolatedProcesses(Executor):
    """Worker processes that each stand alone: one that dies fails its own call and is replaced."""

    def __init__(self, workers: int = 0) -> None:
        self._threads = Local(workers)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return self._threads.submit(lambda: Isolated(fn)(*args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)


class _Cluster(Executor):
    """Sends a function, which may hold a model, to the scheduler once and not with every call."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._last: tuple[Any, Any] = None, None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        last, sent = self._last
        if fn is not last:
            # A task, since scattered data would be lost with the worker that holds it.
            sent = self._client.submit(pickle.loads, cloudpickle.dumps(fn), pure=False)
            self._last = fn, sent
        return self._executor.submit(operator.call, sent, *args, **kwargs)


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """The workers of a dask.distributed scheduler, which must see the same files as we do."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs dask: install the extra named cluster") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no dask scheduler answers there") from error
    with client:
        yield _Cluster(client)
