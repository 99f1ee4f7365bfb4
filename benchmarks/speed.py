"""Wall-clock time of segmenting and training, beside kneeseg on the same cores (Linux).

The large scan is a T1 knee resampled to 104 × 400 × 400, so that kneeseg sees the contrast that it
was trained on. kneeseg runs in the Python named by KNEESEG_PYTHON, if set, and labels bones only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from real_scans import arguments, heading, row, t1_cases
from scipy import ndimage

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import affine

BATCH = 12


def resized(volume, shape, order):
    zoom = np.array(shape) / volume.shape
    array = ndimage.zoom(volume.array, zoom, order=order, grid_mode=True, mode="nearest")
    return ka.Volume(array, volume.affine @ affine(np.diag(1 / zoom), (1 / zoom - 1) / 2))


def seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(*words, **environment):
    """The seconds and peak GB of a whole process."""
    start = time.perf_counter()
    line = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "napari_kneeasm", *map(str, words)]
    done = subprocess.run(
        line, capture_output=True, text=True, check=True, env=os.environ | environment
    )
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1e6


def peer(folder, cases):
    if "KNEESEG_PYTHON" not in os.environ:
        return {"train": np.nan, "segment": np.nan, "GB": np.nan}
    for case in cases:
        # Below 32 slices, kneeseg takes a cruder fallback. It expects knees of one side.
        for order, role, volume in zip((1, 0), ("image", "labels"), case.read_pair(), strict=True):
            volume = volume.with_array(volume.array[:: -1 if case.id in ("04", "08") else 1])
            doubled = resized(volume, np.multiply(volume.shape, (2, 1, 1)), order)
            ka.write_volume(doubled, folder / f"{role}-{case.id}.mhd")
    line = [os.environ["KNEESEG_PYTHON"], Path(__file__).with_name("kneeseg_peer.py"), folder]
    output = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main(folder, data):
    cases, scan = t1_cases(data), folder / "large.mhd"
    large = resized(cases[0].read_image(), (104, 400, 400), 1)
    large = large.with_array(large.array.astype(np.int16))
    ka.write_volume(large, scan)
    (folder / "batch").mkdir()
    for number in range(BATCH):
        ka.write_volume(large, folder / "batch" / f"image-{number}.mhd")
    theirs, outputs = peer(folder, cases), (folder / f"out-{n}" for n in range(1000))
    # No two in a row are wrong alike, so that remembering the last one does not help.
    turns = [
        np.eye(3)[order] * signs for order in ([1, 2, 0], [2, 0, 1]) for signs in (1, [-1, -1, 1])
    ]
    wrong = iter([ka.Volume(large.array, affine(turn) @ large.affine) for turn in turns])

    def report(job, ours, against="segment", memory=""):
        row(job, ours, f"{theirs[against] / ours:.0f}×" if against else "", memory)

    heading(f"on {len(os.sched_getaffinity(0))} cores", "seconds", "faster than kneeseg", "peak GB")
    row("kneeseg: one scan, read to written", theirs["segment"], "", theirs["GB"])
    row("kneeseg: training on 7 knees", theirs["train"], "", "")
    ka.segment(large)
    report("one scan, read to written", seconds(lambda: ka.segment_cohort(scan, next(outputs)), 5))
    report(
        "per scan in a batch",
        seconds(lambda: ka.segment_cohort(folder / "batch", next(outputs)), 1) / BATCH,
    )
    report(
        "reading and writing alone",
        seconds(lambda: ka.write_volume(ka.read_volume(scan), folder / "copy.mhd")),
        "",
    )
    report("in memory, true header", seconds(lambda: ka.segment(large)), "")
    report("in memory, wrong header", seconds(lambda: ka.segment(next(wrong))), "")
    cold, memory = command("segment", scan, "-o", next(outputs))
    report("one scan, new process", cold, memory=memory)
    first, memory = command(
        "segment", scan, "-o", next(outputs), NUMBA_CACHE_DIR=str(folder / "nb")
    )
    report("very first run, compiling", first, "", memory)
    report("--help", command("--help")[0], "")
    ka.train(cases[:1], learning_steps=1)
    report("training on 7 knees", seconds(lambda: ka.train(cases), 1), "train")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments(__doc__).data)
