"""Timing a call or a process (on Linux, with psutil), and volumes of a chosen size."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import affine

USUAL = (104, 400, 400)


class Usage(NamedTuple):
    seconds: float
    processor: float
    gigabytes: float


def seconds(function, repeats=3):
    """The median wall-clock time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def python(*words, **environment):
    """What a Python process takes with its workers.

    The memory is the sum of their peaks, with the libraries that they share counted once.
    """
    line, start, used = [sys.executable, *map(str, words)], time.perf_counter(), {}
    with tempfile.TemporaryFile("w+") as output:
        main = psutil.Popen(line, stdout=output, stderr=output, env=os.environ | environment)
        for tick in count():
            if main.poll() is not None:
                break
            with suppress(psutil.Error, OSError, ValueError):  # One has just ended.
                if tick % 20 == 0:  # Listing them takes milliseconds.
                    family = main, *main.children(recursive=True)
                for each in family:
                    words = Path(f"/proc/{each.pid}/status").read_text().split()
                    peak, shared = (int(words[words.index(x) + 1]) for x in ("VmHWM:", "RssFile:"))
                    used[each.pid] = sum(each.cpu_times()[:2]), peak - shared, shared
            time.sleep(0.025)
        if main.returncode:
            output.seek(0)
            sys.exit(output.read())
    processor, own, shared = zip(*used.values(), strict=True)
    return Usage(time.perf_counter() - start, sum(processor), (sum(own) + max(shared)) / 1e6)


def command(*words, **environment):
    return python("-m", "napari_kneeasm", *words, **environment)


@contextmanager
def one_core():
    """For this thread, and the threads and processes that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def resized(volume, shape, nearest=False):
    """The same field of view and voxel type on another grid."""
    array, steps = volume.array, np.divide(volume.shape, shape)
    for old, new, step in list(zip(volume.shape, shape, steps, strict=True))[::-1]:
        places = np.clip((np.arange(new) + 0.5) * step - 0.5, 0, old - 1)
        gaps = (places.round() if nearest else places)[:, None] - np.arange(old)
        array = np.tensordot(np.float32(1 - abs(gaps)).clip(0), array, (1, 2))  # This axis first.
    grid = volume.affine @ affine(np.diag(steps), (steps - 1) / 2)
    return ka.Volume(array.astype(volume.array.dtype), grid)
