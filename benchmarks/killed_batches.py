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


def kill_after(files, delay, cohort, output):
    """Start the command, and kill it `delay` seconds after it has written that many files."""
    command = [sys.executable, "-m", "napari_kneeasm", "surface", cohort, "-o", output]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(output.glob("*.ply"))) < files:
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()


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
        ka.surface_cohort(cohort, unbroken)
        expected = written(unbroken)

        midway = damaged = different = 0
        for kill in range(kills):
            output = Path(name, f"killed{kill}")
            kill_after(rng.randint(1, 38), rng.uniform(0, 0.02), cohort, output)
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
