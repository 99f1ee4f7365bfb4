"""Calls in worker processes, so that a crash fails one call and nothing else.

A worker is a fresh interpreter on a pair of pipes. Unlike multiprocessing's, it never imports the
caller's script, which so needs no `__main__` guard, and it is not forked from a process with a GUI.
"""

import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import cloudpickle

from napari_kneeasm.errors import InputError

T = TypeVar("T")

IDLE_SECONDS = 30  # Starting a worker takes as long as two scans, so it waits for another batch.
_ENVIRONMENT = {
    # The other cores have workers of their own.
    **{f"{each}_NUM_THREADS": "1" for each in ("OPENBLAS", "MKL", "OMP")},
    "PYTHON_CPU_COUNT": "1",
    # glibc is to give volumes back at once, and keep the room for smaller arrays.
    "MALLOC_MMAP_THRESHOLD_": str(2**23),
    "MALLOC_TRIM_THRESHOLD_": str(2**24),
}

_idle: list[_Worker] = []


class Isolated[T]:
    """`function`, run in a worker while the calling thread waits. Its log is the caller's."""

    def __init__(self, function: Callable[..., T]) -> None:
        self._function = cloudpickle.dumps(function)

    def __call__(self, *args: Any, **kwargs: Any) -> T:
        arguments = cloudpickle.dumps((args, kwargs))
        result, error = pickle.loads(_free_worker().call(self._function, arguments))
        if error:
            raise error
        return result


class _Worker:
    def __init__(self) -> None:
        environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        self._function = b""
        self._timer = threading.Timer(0, self._retire)

    def call(self, function: bytes, arguments: bytes) -> bytes:
        """A function that the worker already has, with the model in it, is not sent again."""
        self._timer.cancel()
        requests, replies = cast(tuple[IO, IO], (self.process.stdin, self.process.stdout))
        try:
            _send((function * (function != self._function), arguments, Path.cwd()), requests)
            self._function = function
            while isinstance(reply := pickle.load(replies), logging.LogRecord):
                if (log := logging.getLogger(reply.name)).isEnabledFor(reply.levelno):
                    log.handle(reply)
        except OSError, EOFError, pickle.UnpicklingError:
            self.stop()
            raise InputError("its worker process crashed or ran out of memory") from None
        timer = self._timer = threading.Timer(IDLE_SECONDS, self._retire)
        timer.daemon = True
        _idle.append(self)
        timer.start()
        return reply

    def stop(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()

    def _retire(self) -> None:
        with suppress(ValueError):  # Another call has just taken it.
            _idle.remove(self)
            self.stop()


def _free_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return _Worker()


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller decides what Ctrl+C stops.
    gc.set_threshold(100_000)  # Or imports spend a tenth of their time collecting nothing.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Libraries print.
    requests: queue.SimpleQueue = queue.SimpleQueue()
    replies: queue.SimpleQueue = queue.SimpleQueue()
    _relay(lambda: requests.put(pickle.load(sys.stdin.buffer)))
    _relay(lambda: _send(replies.get(), pipe))
    logging.getLogger("napari_kneeasm").setLevel(logging.DEBUG)
    logging.getLogger().addHandler(QueueHandler(replies))
    function: Any = b""
    while True:
        sent, arguments, folder = requests.get()
        function, sent = sent or function, None
        try:
            os.chdir(folder)
            args, kwargs = pickle.loads(arguments)
            function = pickle.loads(function) if isinstance(function, bytes) else function
            replies.put(cloudpickle.dumps((function(*args, **kwargs), None)))
        except Exception as error:
            error.add_note(traceback.format_exc())
            replies.put(cloudpickle.dumps((None, error)))


def _relay(step: Callable[[], None]) -> None:
    """Repeat `step` on a thread. A closed pipe means that the caller has gone, and ends us."""

    def repeat() -> None:
        try:
            while True:
                step()
        finally:
            os._exit(0)

    threading.Thread(target=repeat, daemon=True).start()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)  # A normal exit would wait for the thread that is reading the pipe.
