"""Small and ten-times inputs through the API, the command line and the widgets (Linux).

The API is timed warm in this process, and the command cold in its own. The widgets are window.py's,
and need a display: run this under xvfb-run on a server.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import sized_inputs
from real_scans import heading, row
from sized_inputs import ECHOES, KNEES, RESULTS, SERIES, SHAPES, SIZES
from timing import command, seconds

import napari_kneeasm as ka
from napari_kneeasm.measurement.joint import read_joint
from napari_kneeasm.measurement.matching import atlas_matches


def timed(options, job, call, *words):
    """A row for `call` and for the command of `words`, either of which may be missing."""
    usage = command(*words, "-o", tempfile.mkdtemp(dir=options.work)) if words else [""] * 3
    row(job, seconds(call, 1) if call else "", *usage)


def volumes(options, size):
    scan, labels = sized_inputs.knee(options.data, options.work, size)
    volume = ka.read_labels(labels)
    moved, of = options.work / f"moved-{size}.nii.gz", " × ".join(map(str, volume.shape))
    ka.write_volume(volume.with_array(np.roll(volume.array, 2, axis=1)), moved)
    yield f"segment {of}", lambda: ka.segment(scan), "segment", scan
    yield f"surfaces of {of}", lambda: ka.extract_surfaces(labels), "surface", labels
    yield f"measure {of}", lambda: ka.measure(labels), "measure", labels
    matches = atlas_matches(volume)
    yield "of that, the joint's measures", lambda: read_joint(volume, matches)
    yield f"evaluate {of}", lambda: ka.evaluate(moved, labels), "evaluate", moved, labels
    yield f"train on one {of}", None, "train", scan, labels


def studies(options, size):
    where = options.data, options.work, size
    exam, table = sized_inputs.exam(*where), sized_inputs.visits(*where)
    echoes, times = sized_inputs.echoes(*where)
    fuse = partial(ka.segment, sorted(exam.iterdir()))
    yield f"segment an exam of {SERIES[size]} series", fuse, "segment", exam, "--exam", "a"
    job, relax = " × ".join(map(str, ECHOES[size])), partial(ka.relax, echoes, times=times)
    yield f"relax {job} echoes", relax, "relax", echoes, "--times", *times

    def change():
        assert not ka.change_cohort(table, tempfile.mkdtemp(dir=options.work)).failures

    # With many visits, the API would only repeat the command's half minute.
    yield f"change over {2 * KNEES[size]} visits", size != "large" and change, "change", table


def meshes(options, size):
    path = sized_inputs.femur(options.data, options.work, size)
    template = sized_inputs.femur(options.data, options.work, "small")
    bone, model = ka.read_mesh(path), options.work / "femur.kneeasm"
    if not model.exists():
        ka.train(ka.read_cohort(options.data / "femurs-whole", cases="vsd-*-R")[:5]).save(model)
    of = f"{len(bone.faces):,} faces"
    grid = ka.Volume(np.zeros((800, 300, 300), np.uint8), np.eye(4))
    centred = bone.with_vertices(bone.vertices[:, ::-1] - bone.centre[::-1] + (400, 150, 150))
    yield f"rasterise {of}", lambda: ka.surfaces_to_labels({"femur": centred}, grid)
    matching = "correspond", path, "--template", template
    yield f"correspond {of}", lambda: ka.correspond([path], template=template), *matching
    yield f"complete {of}", lambda: ka.complete(path, model), "complete", path, "--model", model


def shapes(options, size):
    folder = sized_inputs.shapes(options.data, options.work, size)
    yield f"train on {SHAPES[size]} meshes", None, "train", folder


def results(options, size):
    scans, folder = sized_inputs.results(options.data, options.work, size)
    count = RESULTS[size]
    yield f"list {count:,} results for review", lambda: ka.Review(folder, scans).table()
    # With labels this tiny, what is timed is the runner: records, digests and tables.
    tiny, output = (Path(tempfile.mkdtemp(dir=options.work)) for _ in range(2))
    ball = ka.Volume(np.linalg.norm(np.indices((12,) * 3) - 5.5, axis=0) < 4, np.eye(4))
    for number in range(count):
        ka.write_volume(ball, tiny / f"labels-{number}.nii")
    for how in ("run", "resume"):
        yield f"{how} {count:,} tiny cases", lambda: ka.surface_cohort(tiny, output)


PARTS = {each.__name__: each for each in (volumes, studies, meshes, shapes, results)}


def main(options):
    heading("job", "API, s", "command, s", "its processor s", "its peak GB")
    for part in (PARTS[name] for name in options.only if name in PARTS):
        for _, call, *_ in part(options, "small"):
            if call:
                call()  # Warm.
        for size in options.sizes:
            for job in part(options, size):
                timed(options, *job)
    if "window" in options.only:
        line = [sys.executable, Path(__file__).with_name("window.py"), "--size", options.sizes[-1]]
        subprocess.run([*line, "--data", options.data, "--work", options.work], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "window"], default=[*PARTS, "window"])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "large"])
    parser.add_argument("--work", type=Path, help="keep the inputs here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.work = options.work or Path(scratch)
        main(options)
