"""Inputs of three sizes for sizes.py and window.py. Each is made once, and kept in `work`."""

import os

import nibabel
import numpy as np
import trimesh
from exam_stacks import cut_stack
from timing import USUAL, resized

import napari_kneeasm as ka
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.transforms import about
from napari_kneeasm.io.tables import write_table

SIZES = ("small", "usual", "large")
_SPACINGS = {"small": (3, 1, 1), "large": (0.2, 0.2, 0.2)}
_FACES = {"small": 2_000, "usual": 100_000, "large": 1_000_000}
SHAPES = {"small": 5, "usual": 50, "large": 500}
RESULTS = {"small": 2, "usual": 200, "large": 2000}
SERIES = {"small": 2, "usual": 7, "large": 20}
KNEES = {"small": 1, "usual": 3, "large": 10}
ECHOES = {"small": (20, 160, 160, 4), "usual": (27, 384, 384, 7), "large": (*USUAL, 8)}


def knee(data, work, size):
    """The files of the DESS scan, resampled, and of our own labels of it."""
    paths = work / f"image-{size}.nii.gz", work / f"labels-{size}.nii.gz"
    if not paths[1].exists():
        scan = ka.read_volume(data / "scans" / "image-dess.nii.gz")
        shape = USUAL if size == "usual" else scan.shape * scan.spacing / _SPACINGS[size]
        image = resized(scan, np.round(shape).astype(int))
        ka.write_volume(image, paths[0])
        ka.write_volume(ka.surfaces_to_labels(ka.segment(scan).surfaces, image), paths[1])
    return paths


def femur(data, work, size):
    """The file of a whole femur with about that size's number of faces."""
    path = work / f"femur-{size}.ply"
    if not path.exists():
        bone = ka.read_mesh(data / "femurs-whole" / "vsd-z009-R.ply")
        halvings = 2 * (size == "large")
        bone = remesh(bone, 2**halvings * np.sqrt(bone.area / _FACES[size] / 0.44))
        for _ in range(halvings):
            bone = ka.Surface(*trimesh.remesh.subdivide(bone.vertices, bone.faces))
        ka.write_mesh(bone, path)
    return path


def shapes(data, work, size):
    """A folder of proximal femurs: the real ones in turn, each stretched at random by some 3%."""
    folder, random = work / f"shapes-{size}", np.random.default_rng(0)
    if not folder.exists():
        sources = sorted((data / "femurs-proximal").glob("utah-*.ply"))
        for number in range(SHAPES[size]):
            bone = ka.read_mesh(sources[number % len(sources)])
            stretch = about(np.eye(3) + random.normal(0, 0.02, (3, 3)), bone.centre)
            ka.write_mesh(bone.transformed(stretch), folder / f"{number}.ply")
    return folder


def results(data, work, size):
    """Folders of scans and of their results: copies of the usual knee."""
    folders, count = (work / f"scans-{size}", work / f"results-{size}"), RESULTS[size]
    if not folders[1].exists():
        for path, folder in zip(knee(data, work, "usual"), folders, strict=True):
            folder.mkdir()
            for number in range(count):
                os.link(path, folder / path.name.replace("usual", str(number)))
        rows = [{"case": n, "confidence": n / count, "status": "ok"} for n in range(count)]
        write_table(rows, folders[1] / "results.csv")
    return folders


def exam(data, work, size):
    """A folder of thick stacks of the DESS scan, in three planes, each with noise of its own."""
    folder, random = work / f"exam-{size}", np.random.default_rng(0)
    if not folder.exists():
        scan = ka.read_volume(data / "scans" / "image-dess.nii.gz")
        stacks = [cut_stack(scan, x) for x in ("sagittal", "coronal", "axial")[: SERIES[size]]]
        for number in range(SERIES[size]):
            stack = stacks[number % 3]
            noisy = stack.array + random.integers(3, size=stack.shape)
            ka.write_volume(stack.with_array(noisy.astype(np.int16)), folder / f"{number}.nii.gz")
    return folder


def echoes(data, work, size):
    """A 4D file in which the DESS scan decays with a T2 of 40 ms; and its echo times."""
    path, (*shape, count) = work / f"echoes-{size}.nii", ECHOES[size]
    times = 10 * np.arange(1, count + 1)
    if not path.exists():
        ka.write_volume(resized(ka.read_volume(data / "scans" / "image-dess.nii.gz"), shape), path)
        first = nibabel.load(path, mmap=False)
        signal = 8 * first.get_fdata(dtype=np.float32)
        train = np.stack([(signal * np.exp(-x / 40)).astype(np.int16) for x in times], axis=-1)
        nibabel.save(nibabel.Nifti1Image(train, first.affine), path)
    return path, times.tolist()


def visits(data, work, size):
    """A table of knees with two visits each: copies of the small knee's labels."""
    path, labels = work / f"visits-{size}.csv", knee(data, work, "small")[1]
    rows = [
        {"case": f"{n}-{visit}", "labels": labels.name, "subject": n, "visit": visit}
        for n in range(KNEES[size])
        for visit in ("V00", "V01")
    ]
    write_table(rows, path)
    return path
