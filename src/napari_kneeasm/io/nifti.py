"""NIfTI 1 and 2.

Read here because ITK takes a truncated file's missing voxels as zeros and squares up a sheared
matrix, and importing nibabel takes several times as long as reading a scan.
"""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from zlib_ng import gzip_ng

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import affine, mirrors
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.grid import checked_shape
from napari_kneeasm.io.headers import estimated_field

log = logging.getLogger(__name__)

# Each field's type and offset in versions 1 and 2 of the header, whose sizes tell them apart.
_SIZES = (348, 540)
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S4", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "slope_intercept": (("2f4", 112), ("2f8", 176)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "descrip": (("S80", 148), ("S80", 240)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_GEOMETRY = ("pixdim", "xyzt_units", "qform_code", "sform_code", "quatern", "qoffset", "srow")
_CODES = {"u1": 2, "i2": 4, "i4": 8, "f4": 16, "f8": 64}
_CODES |= {"i1": 256, "u2": 512, "u4": 768, "i8": 1024, "u8": 1280}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MILLIMETRES, _SCANNER = 2, 1
_ESTIMATED = "estimated: "
_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = np.eye(4)[:, [2, 1, 0, 3]]


def read_nifti(path: Path) -> Volume:
    with _open(path, "rb") as file:
        header, order = _header(file.read(max(_SIZES)))
        shape = checked_shape(header["dim"][1 : 1 + header["dim"][0]])
        kind = next((kind for kind, code in _CODES.items() if code == header["datatype"]), None)
        if not kind:
            raise InputError("its voxels are not grey values")
        file.seek(max(int(header["vox_offset"]), header["sizeof_hdr"] + 4))
        array = np.empty(shape, order + kind)
        for plane in array:  # Asked for the whole, gzip would hold it twice.
            if file.readinto(plane.reshape(-1).view(np.uint8)) < plane.nbytes:
                raise InputError("the file is cut short")
        file.read(1)  # Reaching the end verifies gzip's checksum.
    array = array.astype(kind, copy=False)
    slope, intercept = np.nan_to_num(header["slope_intercept"]).astype(np.float32)
    if slope and (slope, intercept) != (1, 0):
        array = array.astype(np.float32) * slope + intercept
    matrix = _affine(header)
    if header["qform_code"] > 0 and not np.allclose(matrix, _affine(header, sform=False), atol=0.1):
        log.warning("%s: its sform and qform differ; the sform is used", path)
    geometry = {name: header[name].tolist() for name in _GEOMETRY}
    note = header["descrip"].decode("latin-1").partition(_ESTIMATED)[2]
    return Volume(array, matrix, {"nifti": json.dumps(geometry)} | estimated_field(note))


def write_nifti(volume: Volume, path: Path) -> None:
    kind = volume.array.dtype.str[1:]
    if kind not in _CODES or max(volume.shape) >= 2**15:
        raise InputError(f"NIfTI cannot hold {volume.shape} voxels of {volume.array.dtype}")
    header: Any = np.zeros((), _layout(0, "<"))
    header["sizeof_hdr"], header["magic"], header["vox_offset"] = 348, b"n+1", 352
    header["dim"] = [3, *volume.shape[::-1], 1, 1, 1, 1]
    header["datatype"], header["bitpix"] = _CODES[kind], 8 * volume.array.itemsize
    header["slope_intercept"] = 1, 0
    if guessed := volume.header.get("estimated"):
        header["descrip"] = _ESTIMATED + guessed
    # The input's own fields, if they still hold, so that every program lays result on scan.
    for name, value in json.loads(volume.header.get("nifti", "{}")).items():
        header[name] = value
    if not np.allclose(_affine(header), volume.affine, 0, 1e-4):
        _set_geometry(header, _RAS @ volume.affine @ _REVERSED_AXES)
    with _open(path, "wb") as file:
        file.write(header.tobytes() + bytes(4))
        file.write(np.ascontiguousarray(volume.array, "<" + kind).reshape(-1).view(np.uint8))


def _open(path: Path, mode: str) -> Any:
    zipped = path.suffix.lower() == ".gz"
    # Equal volumes must give equal files, which rules out ISA-L.
    return gzip_ng.GzipFile(path, mode, 2, mtime=0) if zipped else path.open(mode)


def _layout(version: int, order: str) -> np.dtype:
    formats, offsets = zip(*(each[version] for each in _FIELDS.values()), strict=True)
    fields = {"names": list(_FIELDS), "formats": formats, "offsets": offsets}
    spec: Any = {**fields, "itemsize": _SIZES[version]}
    return np.dtype(spec).newbyteorder(order)


def _header(start: bytes) -> tuple[Any, str]:
    """The fields, and the file's byte order."""
    for version, order in (0, "<"), (0, ">"), (1, "<"), (1, ">"):
        header = np.frombuffer(start.ljust(max(_SIZES)), _layout(version, order), 1)[0]
        if header["sizeof_hdr"] == _SIZES[version] and header["magic"].startswith(b"n+"):
            return header, order
    raise InputError("not a NIfTI file, or one that is cut short")


def _affine(header: Any, sform: bool = True) -> np.ndarray:
    spacing = abs(header["pixdim"][1:4]).astype(float)
    if sform and header["sform_code"] > 0:
        matrix = _RAS @ affine(header["srow"][:, :3], header["srow"][:, 3])
    elif header["qform_code"] > 0:
        vector = header["quatern"].astype(float)
        rest = 1 - vector @ vector
        turn = Rotation.from_quat([*vector, np.sqrt(rest) if rest > 1e-7 else 0]).as_matrix()
        flip = [1, 1, -1 if header["pixdim"][0] < 0 else 1]
        matrix = _RAS @ affine(turn * spacing * flip, header["qoffset"])
    else:
        matrix = affine(np.diag(spacing))
    matrix[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return matrix @ _REVERSED_AXES


def _set_geometry(header: Any, matrix: np.ndarray) -> None:
    """The sform, and the qform too if a rotation can say the same."""
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    flip = -1 if mirrors(matrix) else 1
    turn = matrix[:3, :3] / spacing * [1, 1, flip]
    header["pixdim"], header["xyzt_units"] = [flip, *spacing, 1, 1, 1, 1], _MILLIMETRES
    header["srow"], header["qoffset"] = matrix[:3], matrix[:3, 3]
    header["quatern"] = Rotation.from_matrix(turn).as_quat(canonical=True)[:3]
    header["sform_code"] = _SCANNER
    header["qform_code"] = _SCANNER * np.allclose(turn.T @ turn, np.eye(3), atol=1e-3)
