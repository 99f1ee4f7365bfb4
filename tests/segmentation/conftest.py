import pytest

import napari_kneeasm as ka


@pytest.fixture(scope="session")
def knee():
    return ka.sample_knee(pixel_size=0.7, slice_thickness=1.5, seed=3)


@pytest.fixture(scope="session")
def result(knee):
    return ka.segment(knee[0])


@pytest.fixture(scope="session")
def dice():
    def overlap(a, b, label):
        a, b = a.array == label, b.array == label
        return 2 * (a & b).sum() / (a.sum() + b.sum())

    return overlap
