import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume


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
