import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.sampling import binned, sample_along
from napari_kneeasm.geometry.transforms import affine, unit
from napari_kneeasm.geometry.volume import Volume

seeds = st.integers(0, 2**16)


def random_volume(rng):
    axes = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.3, 2, 3)
    return Volume(rng.random(rng.integers(4, 14, 3)), affine(axes, rng.normal(0, 50, 3)))


@given(seeds)
def test_samples_are_trilinear_and_continue_past_the_walls(seed):
    rng = np.random.default_rng(seed)
    volume, offsets = random_volume(rng), np.linspace(-9, 9, 7)
    points, directions = volume.to_world(rng.uniform(0, 4, (5, 3))), unit(rng.normal(size=(5, 3)))
    places = volume.to_index(points[:, None] + offsets[:, None] * directions[:, None])
    expected = ndimage.map_coordinates(volume.array, places.T, order=1, mode="nearest").T
    assert np.allclose(sample_along(volume, points, directions, offsets), expected, atol=4e-3)


@given(seeds)
def test_binning_keeps_a_ramp_in_its_place_however_the_axes_are_stored(seed):
    grid = random_volume(np.random.default_rng(seed))

    def ramp(volume):
        return volume.to_world(np.moveaxis(np.indices(volume.shape), 0, -1)) @ [1, 2, -3]

    coarse = binned(grid.with_array(ramp(grid)), 4.0)
    assert np.allclose(coarse.array, ramp(coarse), atol=1e-3)
    flip = affine(-1, np.array(grid.shape) - 1)
    flipped = binned(Volume(np.flip(ramp(grid)), grid.affine @ flip), 4.0)
    assert np.allclose(np.flip(flipped.array), coarse.array, atol=1e-3)
