from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume

PATIENT = {"PatientName": "Doe^Jane", "PatientID": "MRN4711"}


@pytest.fixture(scope="session")
def scan():
    """Small, oblique, anisotropic and far from the origin."""
    axes = Rotation.from_euler("xyz", [20, 5, 95], degrees=True).as_matrix() * [-1.0, 0.4, 0.5]
    array = np.random.default_rng(0).integers(0, 1000, (8, 12, 10), np.int16)
    return Volume(array, affine(axes, [900, -1200, 350]))


@pytest.fixture(scope="session")
def labels():
    """Slabs in our numbering: femur, its cartilage, tibial cartilage and tibia."""
    array = np.zeros((20, 40, 24), np.uint8)
    for value, rows in {1: (0, 16), 2: (16, 18), 4: (19, 21), 3: (21, 40)}.items():
        array[2:18, slice(*rows), 2:22] = value
    return Volume(array, affine(np.diag([2.0, 1.0, 1.5]), [10, 20, 30]))


@pytest.fixture(scope="session")
def dicom():
    """Ways to write DICOM files."""
    return SimpleNamespace(dataset=dataset, save=save, geometry=geometry, write_series=write_series)


def dataset(**tags):
    data = pydicom.Dataset()
    data.update(tags)
    return data


def save(data, path, kind=uid.MRImageStorage):
    data.update({"SOPClassUID": kind, "SOPInstanceUID": uid.generate_uid(), **PATIENT})
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def geometry(volume, index, jitter=0.0):
    axes = volume.affine[:3, :3] / volume.spacing
    return {
        "ImagePositionPatient": (volume.to_world([index, 0, 0]) + jitter).round(5).tolist(),
        "ImageOrientationPatient": np.r_[axes[:, 2], axes[:, 1]].round(6).tolist(),
        "PixelSpacing": volume.spacing[1:].round(6).tolist(),
    }


def write_series(
    volume,
    folder,
    number=3,
    name="IM",
    without=(),
    compress=False,
    photometry="MONOCHROME2",
    **tags,
):
    """Files without extensions, named in no order, and with spacing tags that mislead."""
    rng = np.random.default_rng(number)
    names = rng.permutation(len(volume.array))
    for index, pixels in enumerate(volume.array):
        data = dataset(Modality="MR", SeriesNumber=number, SeriesInstanceUID=f"1.2.{number}")
        data.update({"SpacingBetweenSlices": -7, "InstanceNumber": int(names[index])})
        data.update(geometry(volume, index, rng.uniform(-1e-3, 1e-3, 3)) | tags)
        data.set_pixel_data(pixels, photometry, 16)
        if compress:
            data.compress(uid.RLELossless)
        for tag in without:
            del data[tag]
        save(data, folder / f"{name}{names[index]}")
    return [folder / f"{name}{each}" for each in names]
