"""Shape models in the HDF5 layout of Statismo and Scalismo."""

import math
from datetime import UTC, datetime
from typing import Any

import h5py
import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.files import PathLike, reading, writing
from napari_kneeasm.io.limits import check_limit
from napari_kneeasm.io.meshes import check_mesh


def read_statismo(path: PathLike) -> tuple[Surface, np.ndarray]:
    """The mean, and (K, N, 3) orthogonal modes of one standard deviation each, largest first.

    A file's own basis need be neither orthogonal nor sorted; these modes have its covariance.
    """
    with reading(path) as path, h5py.File(path) as file:
        if "representer/cells" not in file or "model/pcaBasis" not in file:
            raise InputError("not a Statismo model of a triangle mesh")
        version = (0, 8)
        if "version" in file:
            version = tuple(_array(file, f"version/{n}Version").item() for n in ("major", "minor"))
        if not (0, 8) <= version < (2, 0):
            raise InputError(f"Statismo version {version[0]}.{version[1]} is not supported")
        cells = _array(file, "representer/cells")
        if len(cells) != 3:
            raise InputError("not a Statismo model of a triangle mesh")
        mean = Surface(_array(file, "model/mean").reshape(-1, 3), cells.T)
        check_mesh(mean)
        basis = _array(file, "model/pcaBasis").astype(float).reshape(mean.vertices.size, -1)
        if version > (0, 8):
            basis *= np.sqrt(_array(file, "model/pcaVariance").ravel().clip(0))
        directions, deviations, _ = np.linalg.svd(basis, full_matrices=False)
    modes = (directions * deviations).T[deviations > 1e-6 * deviations.max(initial=0)]
    return mean, modes.reshape(-1, *mean.vertices.shape).astype(np.float32)


def write_statismo(mean: Surface, modes: np.ndarray, path: PathLike) -> None:
    """Write version 0.9, with an orthonormal basis."""
    basis, deviations, _ = np.linalg.svd(modes.reshape(-1, mean.vertices.size).T, False)
    now = _text(datetime.now(UTC).ctime())
    datasets = {
        "version/majorVersion": np.int32(0),
        "version/minorVersion": np.int32(9),
        "model/mean": mean.vertices.ravel().astype("f4"),
        "model/pcaBasis": basis.astype("f4"),
        "model/pcaVariance": (deviations**2).astype("f4"),
        "model/noiseVariance": np.zeros(1, "f4"),
        "representer/points": mean.vertices.T.astype("f4"),
        "representer/cells": mean.faces.T.astype("i4"),
        "modelinfo/build-time": now,
        "modelinfo/modelBuilder-0/buildTime": now,
        "modelinfo/modelBuilder-0/builderName": _text("napari-kneeasm"),
    }
    with writing(path) as scratch, h5py.File(scratch, "w") as file:
        for name, data in datasets.items():
            file[name] = data
        for name in ("dataInfo", "parameters"):
            file.create_group(f"modelinfo/modelBuilder-0/{name}")
        file["representer"].attrs["name"] = _text("itkStandardMeshRepresenter")
        file["representer"].attrs["datasetType"] = _text("POLYGON_MESH")


def _text(text: str) -> np.ndarray:
    """As Scalismo writes it: a list of one string, ended by a zero."""
    return np.array([text], f"S{len(text) + 1}")


def _array(file: h5py.File, name: str) -> np.ndarray:
    """A dataset of numbers, which must be in this file: HDF5 can point into any other."""
    item: Any = file
    for part in name.split("/"):
        if not isinstance(item.get(part, getlink=True), h5py.HardLink):
            raise InputError(f"its {name} is missing, or a link")
        item = item[part]
    if item.external or item.is_virtual or item.dtype.kind not in "iuf":
        raise InputError(f"its {name} is not numbers stored in the file")
    check_limit(math.prod(item.shape) * 8, "bytes of model")
    array = np.asarray(item[()])
    if not np.isfinite(array).all():
        raise InputError(f"its {name} holds numbers that are not finite")
    return array
