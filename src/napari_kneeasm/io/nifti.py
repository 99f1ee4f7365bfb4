"""NIfTI, through nibabel: ITK reads a truncated file as zeros and squares up a sheared matrix."""

import json
import logging
import math
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.grid import checked_shape

log = logging.getLogger(__name__)

_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = np.eye(4)[:, [2, 1, 0, 3]]
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_nifti(path: Path) -> Volume:
    with _open(path, "rb") as file:
        header = _header(file.read(540))
        shape, dtype = checked_shape(header.get_data_shape()), header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise InputError("its voxels are colours or complex numbers, not grey values")
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        array = np.empty(shape, dtype)
        if file.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:
            raise InputError("the file is cut short")
        file.read(1)  # Reaching the end verifies gzip's checksum.
    array = array.astype(dtype.newbyteorder("="), copy=False)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        array = array.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    affine = _affine(header)
    if header["qform_code"] > 0 and not np.allclose(affine, _affine(header, sform=False), atol=0.1):
        log.warning("%s: its sform and qform differ; the sform is used", path)
    geometry = {name: header[name].tolist() for name in _GEOMETRY}
    return Volume(array, affine, {"nifti": json.dumps(geometry)})


def write_nifti(volume: Volume, path: Path) -> None:
    header: Any = nibabel.Nifti1Header()
    header.set_data_shape(volume.shape[::-1])
    header.set_data_dtype(volume.array.dtype)
    header.set_data_offset(header.single_vox_offset)
    if not _restore_geometry(header, volume):
        matrix = _RAS @ volume.affine @ _REVERSED_AXES
        axes = volume.affine[:3, :3] / volume.spacing
        header.set_xyzt_units("mm")
        header.set_sform(matrix, "scanner")
        header.set_qform(matrix, int(np.allclose(axes.T @ axes, np.eye(3), atol=1e-3)))
    with _open(path, "wb") as file:
        header.write_to(file)
        file.write(np.ascontiguousarray(volume.array).reshape(-1).view(np.uint8))


def _open(path: Path, mode: str) -> Any:
    return (
        igzip.IGzipFile(path, mode, 1, mtime=0) if path.suffix.lower() == ".gz" else path.open(mode)
    )


def _header(start: bytes) -> Any:
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind.from_fileobj(BytesIO(start[: kind.sizeof_hdr]), check=False)
    raise InputError("not a NIfTI file")


def _affine(header: Any, sform: bool = True) -> np.ndarray:
    if sform and header["sform_code"] > 0:
        matrix = _RAS @ header.get_sform()
    elif header["qform_code"] > 0:
        header = header.copy()
        header["pixdim"] = [-1 if header["pixdim"][0] < 0 else 1, *abs(header["pixdim"][1:])]
        matrix = _RAS @ header.get_qform()
    else:
        matrix = np.diag([*map(math.fabs, header["pixdim"][1:4]), 1])
    matrix[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return matrix @ _REVERSED_AXES


def _restore_geometry(header: Any, volume: Volume) -> bool:
    """Use the input's own fields if they still hold, so that every program lays result on scan."""
    for name, value in json.loads(volume.header.get("nifti", "{}")).items():
        header[name] = value
    return "nifti" in volume.header and np.allclose(_affine(header), volume.affine, 0, 1e-4)
