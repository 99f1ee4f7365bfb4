"""Kill `kneeasm surface` on 20 cases at random moments; check what is left, then resume."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import napari_kneeasm as ka


def start(cohort, output):
    """The running command, once it has begun to write."""
    command = [sys.executable, "-m", "napari_kneeasm", "surface", cohort, "-o", output]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None and not written(output):
        time.sleep(0.002)
    return process


def written(folder):
    return {each.name: each.read_bytes() for each in folder.glob("*") if each.is_file()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        cohort, unbroken = Path(name, "cohort"), Path(name, "unbroken")
        squares = ((np.indices((40, 40, 40)) - 19.5) ** 2).sum(axis=0)
        for case in range(20):
            ball = (squares < 150 + 5 * case) * np.where(np.arange(40) < 20, 1, 3)
            ka.write_volume(ka.Volume(ball.astype("u1"), np.eye(4)), cohort / f"labels-{case}.nii")
        process = start(cohort, unbroken)
        began = time.perf_counter()
        while process.poll() is None and not (unbroken / "surfaces.csv").exists():
            time.sleep(0.002)
        duration = time.perf_counter() - began
        process.wait()
        expected = written(unbroken)

        midway = damaged = different = 0
        for kill in range(kills):
            process = start(cohort, output := Path(name, f"killed{kill}"))
            time.sleep(rng.uniform(0, duration))
            process.kill()
            process.wait()
            left = written(output)
            midway += len(left) < len(expected)
            damaged += sum(content != expected.get(file) for file, content in left.items())
            ka.surface_cohort(cohort, output)
            different += written(output) != expected
    print("| kills | before the end | damaged files | resumed runs unlike the unbroken one |")
    print(f"|---|---|---|---|\n| {kills} | {midway} | {damaged} | {different} |")
    return bool(damaged or different)


if __name__ == "__main__":
    sys.exit(main())
