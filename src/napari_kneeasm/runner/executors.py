"""Where cases run: threads, processes that may crash alone, or a dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from napari_kneeasm.errors import InputError


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads(workers: int = 0) -> Executor:
    """By default a thread per core, but no more than 8, since each holds a scan in memory."""
    return ThreadPoolExecutor(workers or min(cores(), 8))


class IsolatedProcesses(Executor):
    """Worker processes that each stand alone: one that dies fails its own call and is replaced."""

    def __init__(self, workers: int = 0) -> None:
        self._threads = threads(workers)
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return self._threads.submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)
        for pool in list(self._pools.values()):
            pool.shutdown(wait)

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            context = multiprocessing.get_context("spawn")
            self._pools[thread] = ProcessPoolExecutor(1, context, _start_worker)
        try:
            return self._pools[thread].submit(function, *args, **kwargs).result()
        except BrokenExecutor:
            self._pools.pop(thread).shutdown()
            raise InputError("its worker process crashed or ran out of memory") from None


def _start_worker() -> None:
    import scipy.linalg  # noqa: F401  (Only libraries that are loaded can be limited.)

    threadpool_limits(1, "blas")
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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
        yield client.get_executor(pure=False)
