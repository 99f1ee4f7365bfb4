import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.appearance.evidence import Belief
from napari_kneeasm.appearance.likeness import like_its_cartilage, like_its_marrow
from napari_kneeasm.geometry.transforms import affine

VALUES = np.linspace(0, 7.5, 26)
POINTS = np.column_stack([np.arange(40) * 0.4, np.full(40, 0.4), np.full(40, 1.8)])
UP = np.tile([0.0, 0, 1], (40, 1))


def thicknesses(brightness):
    """Of a 2.4 mm layer on flat bone, which a patch alone takes for cartilage nine times in ten."""
    array = np.full((40, 3, 30), 0.05, np.float32)
    array[:, :, 5:11] = np.broadcast_to(brightness, (6, 40)).T[:, None]
    probabilities = np.zeros((40, 26))
    probabilities[:, [0, 8]] = 0.1, 0.9
    image, belief = ka.Volume(array, affine(0.4)), Belief(VALUES, probabilities)
    return like_its_cartilage(belief, image, POINTS, UP, np.ones(40, bool)).median()


@pytest.mark.parametrize("filling", [0.2, 1.0])
def test_a_darker_or_brighter_filling_is_bare_bone(filling):
    found = thicknesses(np.r_[np.full(8, filling), np.full(32, 0.5)])
    assert np.allclose(found, np.r_[np.zeros(8), np.full(32, 2.4)], atol=0.15)


def test_a_coil_that_fades_or_a_dark_deep_zone_removes_nothing():
    assert np.allclose(thicknesses(np.geomspace(0.15, 1, 40)), 2.4, atol=0.15)
    layered = np.full((6, 40), 0.5)
    layered[:2, :8] = 0.1
    assert np.allclose(thicknesses(layered), 2.4, atol=0.15)


def test_a_boundary_with_dark_tissue_inside_yields_to_a_rival_and_only_to_one():
    array = np.full((80, 3, 30), 0.3, np.float32)
    array[:, :, :10] = 0.9
    points = np.column_stack([np.arange(80), np.ones(80), np.full(80, 9.5)])
    values, probabilities = np.linspace(-12, 12, 25), np.zeros((80, 25))
    probabilities[:, 12] = 0.9
    probabilities[0, [12, 17]] = 0.2, 0.7
    probabilities[1, [12, 17]] = 0, 0.7
    found = like_its_marrow(
        Belief(values, probabilities),
        ka.Volume(array, np.eye(4)),
        points,
        np.tile([0.0, 0, 1], (80, 1)),
        np.ones(80, bool),
    ).probabilities
    assert found[0].argmax() == 12 and np.isclose(found[0].sum(), 0.9)
    assert np.allclose(found[1:], probabilities[1:])
