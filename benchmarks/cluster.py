"""Commands on a dask scheduler on loopback, each losing a busy worker, beside the same run locally.

The scans are small and simulated. It fails if any file differs, times apart.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from distributed import LocalCluster
from real_scans import heading, row
from timing import command

import napari_kneeasm as ka

QUICK = "--folds=2 --base=scratch --cost=profiles --template-edge=4"
COMMANDS = {
    "segment": "",
    "correspond": "--template-edge=4",
    "measure": "",
    "crossval": QUICK,
    "sweep": f"{QUICK} --vary iterations=1,2",
}


def worker(cluster, name):
    line = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    line += ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard", f"--name={name}"]
    line += ["--dashboard-address=127.0.0.1:0"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(line, stderr=subprocess.DEVNULL, env=environment)
    while name not in cluster.scheduler.aliases and process.poll() is None:
        time.sleep(0.1)
    return process


def contents(folder):
    """Each result by name; a table without its times."""
    files = (x for x in folder.rglob("*") if x.is_file() and ".kneeasm" not in x.parts)
    return {
        str(path.relative_to(folder)): pd.read_csv(path).filter(regex="^(?!.*seconds)").to_csv()
        if path.suffix == ".csv"
        else path.read_bytes()
        for path in files
    }


def lose_a_worker(cluster, name, words):
    """Run a command on the cluster. Returns whether a worker was killed at work meanwhile."""
    victim = worker(cluster, name)
    state = cluster.scheduler.workers[cluster.scheduler.aliases[name]]
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(command, *words, "--scheduler", cluster.scheduler_address)
        busy = False
        while not (busy or running.done()):
            time.sleep(0.02)
            # The first task only loads the function.
            busy = any(not each.key.startswith("loads") for each in state.processing.copy())
        victim.kill()
        victim.wait()
        running.result()
    return busy


def main(folder):
    scans, sound = folder / "scans", True
    for seed in range(10):  # Enough that a worker which is slow to start still gets one.
        knee = ka.sample_knee(seed=seed, pixel_size=1.0, slice_thickness=2.0)
        for role, volume in zip(("image", "labels"), knee, strict=True):
            ka.write_volume(volume, scans / f"{role}-{seed}.nii.gz")
    heading("command", "a busy worker was killed", "files", "that differ from the local run's")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, **loopback) as cluster:
        survivor = worker(cluster, "survivor")
        try:
            for name in sys.argv[1:] or COMMANDS:
                words = [name, scans, *COMMANDS[name].split(), "-o"]
                command(*words, folder / name / "local")
                killed = lose_a_worker(cluster, name, [*words, folder / name / "cluster"])
                local, remote = (contents(folder / name / each) for each in ("local", "cluster"))
                differ = sorted(x for x in local | remote if local.get(x) != remote.get(x))
                row(name, "yes" if killed else "NO", len(local), ", ".join(differ) or "none")
                sound &= killed and not differ
        finally:
            survivor.kill()
            survivor.wait()
    return sound


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
