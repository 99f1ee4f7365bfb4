"""Truncate and corrupt each kind of file that is read, under caps on memory and time (Unix only).

Damage that a format cannot reveal, such as a changed voxel in a raw file, counts as read.
"""

import argparse
import logging
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import trimesh

import napari_kneeasm as ka
from napari_kneeasm.io.files import MESH_EXTENSIONS, VOLUME_EXTENSIONS
from napari_kneeasm.io.statismo import read_statismo
from napari_kneeasm.shape.model import ShapeModel

OUTCOMES = ["read", "one line", "traceback", "noise on stderr", "crash or hang"]


def write_dicom(array, folder, compress):
    folder.mkdir()
    for index, pixels in enumerate(array):
        data = pydicom.Dataset()
        data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.MRImageStorage, f"1.2.{index}"
        data.ImagePositionPatient, data.PixelSpacing = [0, 0, index], [1, 1]
        data.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        data.set_pixel_data(pixels, "MONOCHROME2", 8)
        if compress:
            data.compress(pydicom.uid.RLELossless)
        data.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return folder / "3.dcm"


def samples(folder):
    """Each kind of file, and the function that reads it."""
    array = np.random.default_rng(0).integers(0, 2, (8, 9, 10), np.uint8)
    sphere = trimesh.creation.icosphere(1, 30)
    surface = ka.Surface(sphere.vertices, sphere.faces)
    for number, kind in enumerate(VOLUME_EXTENSIONS):
        ka.write_volume(ka.Volume(array, np.eye(4)), path := folder / f"{number}{kind}")
        yield kind, path, ka.read_labels
    yield "DICOM", write_dicom(array, folder / "plain", False), ka.read_volume
    yield "DICOM, RLE", write_dicom(array, folder / "packed", True), ka.read_volume
    for kind in MESH_EXTENSIONS:
        ka.write_mesh(surface, path := folder / f"mesh{kind}")
        yield kind, path, ka.read_mesh
    for kind in ".csv", ".mrk.json":
        ka.write_points(sphere.vertices, path := folder / f"points{kind}")
        yield f"points {kind}", path, ka.read_points
    (path := folder / "table.csv").write_text("case,mesh,side\n1,mesh.ply,left\n2,mesh.stl,R\n")
    yield "case table", path, ka.read_cohort
    ka.write_settings(ka.SearchSettings(), path := folder / "settings.toml")
    yield "settings", path, lambda path: ka.read_settings(path, ka.SearchSettings())
    shape = replace(
        ShapeModel.rigid({"bone": surface}), modes=surface.normals[None], variances=np.ones(1)
    )
    ka.KneeModel(shape).save(path := folder / "model.kneeasm")
    yield ".kneeasm", path, ka.load_model
    ka.convert_model(path, folder / "model.h5")
    yield ".h5", folder / "model.h5", read_statismo


def damaged(content, rng):
    if rng.random() < 0.3:
        return content[: rng.randrange(len(content))]
    content = bytearray(content)
    for _ in range(rng.choice([1, 3, 10])):
        end = rng.choice([min(len(content), 600), len(content)])
        content[rng.randrange(end)] = rng.choice([rng.randrange(256), *b"9-\xff\0"])
    return content


def outcome(read, path):
    """What reading does, in a process of its own."""
    with tempfile.TemporaryFile() as stderr:
        if not (child := os.fork()):
            os.dup2(stderr.fileno(), 2)
            resource.setrlimit(resource.RLIMIT_AS, (4 * 1024**3,) * 2)
            signal.alarm(20)
            result = 2
            try:
                read(path)
                result = 0
            except ka.InputError as error:
                result = 1 if str(path) in str(error) and "\n" not in str(error) else 2
            finally:
                os._exit(result + 10)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) - 10
        noisy = os.fstat(stderr.fileno()).st_size > 0
    return OUTCOMES[4 if status not in (0, 1, 2) else 3 if noisy else status]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="copy the files that go wrong into this folder")
    arguments, rng, faults = parser.parse_args(), random.Random(0), 0
    logging.disable()
    print(f"| file | {' | '.join(OUTCOMES)} |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as name:
        for kind, path, read in samples(Path(name)):
            read(path)
            content, counts = path.read_bytes(), Counter()
            for trial in range(arguments.trials):
                path.write_bytes(damaged(content, rng))
                counts[result := outcome(read, path)] += 1
                faults += result in OUTCOMES[2:]
                if arguments.keep and result in OUTCOMES[2:]:
                    shutil.copy(path, arguments.keep / f"{result.split()[0]}-{trial}-{path.name}")
            path.write_bytes(content)
            print(f"| {kind} | {' | '.join(str(counts[each]) for each in OUTCOMES)} |", flush=True)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
