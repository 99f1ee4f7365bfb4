"""Kill `kneeasm surface` on 20 cases at random moments, or one of its workers; check what is left,
then resume.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import napari_kneeasm as ka


def kill_after(files, delay, cohort, output, victim):
    """Start the command, and kill `delay` seconds after it has written that many files."""
    command = [sys.executable, "-m", "napari_kneeasm", "surface", cohort, "-o", output]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(output.glob("*.ply"))) < files:
            time.sleep(0.005)
        time.sleep(delay)
        with suppress(psutil.NoSuchProcess, IndexError):  # It has finished.
            (process if victim == "command" else process.children()[0]).kill()


def written(folder):
    return {each.name: each.read_bytes() for each in folder.glob("*") if each.is_file()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, rng, faults = parser.parse_args().kills, random.Random(0), 0
    with tempfile.TemporaryDirectory() as name:
        cohort, unbroken = Path(name, "cohort"), Path(name, "unbroken")
        squares = ((np.indices((40, 40, 40)) - 19.5) ** 2).sum(axis=0)
        for case in range(20):
            ball = (squares < 150 + 5 * case) * np.where(np.arange(40) < 20, 1, 3)
            ka.write_volume(ka.Volume(ball.astype("u1"), np.eye(4)), cohort / f"labels-{case}.nii")
        ka.surface_cohort(cohort, unbroken)
        expected = written(unbroken)

        print("| killed | kills | before the end | most cases left undone | damaged files ", end="")
        print(f"| resumed runs unlike the unbroken one |\n{'|---' * 6}|")
        for victim in "command", "worker":
            undone, damaged, different = [], 0, 0
            for kill in range(kills):
                output = Path(name, f"{victim}{kill}")
                kill_after(rng.randint(1, 38), rng.uniform(0, 0.02), cohort, output, victim)
                left = written(output)
                undone.append(sum(f"tibia-{case}.ply" not in left for case in range(20)))
                if victim == "worker":
                    del left["surfaces.csv"]  # It lists the failure.
                damaged += sum(content != expected.get(file) for file, content in left.items())
                ka.surface_cohort(cohort, output)
                different += written(output) != expected
            counts = kills, np.count_nonzero(undone), max(undone), damaged, different
            print(f"| {victim} | {' | '.join(map(str, counts))} |", flush=True)
            faults += damaged + different + (victim == "worker" and max(undone) > 1)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
