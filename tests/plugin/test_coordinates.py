"""The coordinates module needs no viewer, so these run without napari too."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine, apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.plugin.coordinates import NO_SCAN, PLANES, Frame, acquired_plane

ARRAY = np.arange(4 * 5 * 6).reshape(4, 5, 6)
ARRANGEMENTS = list(product(permutations(range(3)), product((1, -1), repeat=3)))


def scan(plane="sagittal", tilt=0.0, spacing=(1.0, 0.4, 0.4)):
    """Upright as stored, and far from the origin."""
    turn = Rotation.from_rotvec(np.radians(tilt) * np.array([2, -1, 2]) / 3).as_matrix()
    return Volume(ARRAY, affine(turn @ PLANES[plane].T * spacing, (900, -700, 1500)))


def stored_as(volume, order, signs):
    """The same voxels in the same places, in another axis order."""
    array = volume.array.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
    first = np.zeros(3)
    first[list(order)] = np.where(np.array(signs) < 0, np.array(array.shape) - 1, 0)
    return Volume(array, affine(volume.affine[:3, list(order)] * signs, volume.to_world(first)))


@pytest.mark.parametrize("tilt", [0, 5, 20])
@pytest.mark.parametrize("plane", PLANES)
def test_all_48_arrangements_open_alike_and_go_back(plane, tilt):
    original = scan(plane, tilt)
    indices = np.argwhere(ARRAY >= 0)
    for order, signs in ARRANGEMENTS:
        volume = stored_as(original, order, signs)
        frame = Frame.upright(volume)
        assert np.array_equal(frame.layer_array(volume), ARRAY)
        assert np.allclose(frame.scale, (1, 0.4, 0.4))
        assert np.linalg.det(frame.to_viewer) == pytest.approx(1)
        points = frame.layer_points(original.to_world(indices)) * frame.mesh_unit
        assert np.allclose(points, indices * frame.scale + frame.translate)
        back = frame.volume(ARRAY)
        assert np.array_equal(back.array, volume.array)
        assert np.array_equal(back.affine, volume.affine)


def test_an_identity_header_keeps_rows_and_columns_as_stored():
    for spacing in ((1, 0.39, 0.39), (1, 1, 1)):
        volume = Volume(ARRAY, affine(np.eye(3)[::-1] * spacing))
        frame = Frame.upright(volume)
        assert np.array_equal(frame.layer_array(volume), ARRAY[::-1])
        assert np.linalg.det(frame.to_viewer) > 0


def test_an_isotropic_scan_opens_sagittal():
    assert acquired_plane(scan("axial", 3, (0.7, 0.7, 0.7)).affine) == "sagittal"


@pytest.mark.parametrize("plane", PLANES)
def test_a_view_shows_its_plane_upright_however_the_layer_lies(plane):
    for order, signs in ARRANGEMENTS:
        frame = Frame.stored(stored_as(scan(), order, signs))
        for turns in range(2):
            axes, words = frame.view(plane, turns)
            flips = [-1 if word in ("away", "up", "left") else 1 for word in words]
            toward, down, right = frame.to_viewer[list(axes), :3] * np.array(flips)[:, None]
            head_or_front = -PLANES[plane][1]
            assert np.allclose(toward, PLANES[plane][0])
            assert np.allclose(right if turns else -down, head_or_front)
            assert np.allclose(np.cross(toward, down), right)


def test_trimming_ends_a_surface_on_the_outer_voxels():
    volume = scan(tilt=20)
    frame = Frame.upright(volume)
    indices = [[1, 1, 1], [1, 2, 1], [9, 1, 2], [9, 2, 2], [12, 1, 1]]
    surface = Surface(volume.to_world(indices), [[0, 1, 2], [2, 3, 4]], {"n": np.arange(5)})
    shown = frame.layer_surface(surface, trim=True)
    back = apply(np.linalg.inv(frame.to_viewer), shown.vertices * frame.mesh_unit)
    assert np.allclose(volume.to_index(back), [[1, 1, 1], [1, 2, 1], [3, 1.375, 1.25]])
    assert shown.values["n"].tolist() == [0, 1, 2]


def test_without_a_scan_the_head_is_up_and_the_front_is_left():
    assert np.allclose(NO_SCAN.layer_points([[0, 0, 1], [0, -1, 0]]), [[0, -1, 0], [0, 0, -1]])
