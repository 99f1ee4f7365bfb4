import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.extraction import label_surfaces, mask_surface
from napari_kneeasm.geometry.rasterising import rasterise, surfaces_to_labels
from napari_kneeasm.geometry.topology import border_loops, edges, face_volumes, pieces, twins
from napari_kneeasm.geometry.transforms import affine, unit
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.labels import read_labels
from napari_kneeasm.settings.surface import SurfaceSettings

DEFAULT = SurfaceSettings()
SPACINGS = [(0.8, 0.8, 0.8), (1, 0.4, 0.4), (4.5, 0.7, 0.7)]


def drawn(inside, spacing=SPACINGS[0]):
    """The mask of `inside(x, y, z)` over a cube of about 54 mm round the origin."""
    axes = [np.arange(-27, 27, step) + 0.13 for step in spacing]
    mask = np.broadcast_to(inside(*np.ix_(*axes)), [len(axis) for axis in axes])
    return Volume(mask.copy(), affine(np.diag(spacing), -26.87))


def within(radius, x, y, z=0):
    return x**2 + y**2 + z**2 < radius**2


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def round_trip(surface, mask):
    return dice(rasterise({1: surface}, mask).array > 0, mask.array)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_ball_comes_out_round_not_terraced(spacing):
    mask = drawn(lambda *p: within(20, *p), spacing)
    surface = mask_surface(mask, DEFAULT)
    radii = np.linalg.norm(surface.vertices, axis=1)
    tilt = np.degrees(np.arccos((surface.normals * unit(surface.vertices)).sum(1).clip(-1, 1)))
    assert abs(radii - 20).mean() < 0.05 * spacing[0] + 0.04
    assert tilt.mean() < 5
    assert border_loops(surface.faces) == []
    assert round_trip(surface, mask) > 0.99


@given(
    order=st.permutations(range(3)),
    flips=st.tuples(*[st.sampled_from([1, -1])] * 3),
    spacing=st.sampled_from(SPACINGS[::2]),
    seed=st.integers(0, 999),
)
def test_the_same_surface_however_it_is_stored_turned_or_mirrored(order, flips, spacing, seed):
    mask = drawn(lambda x, y, z: within(14, x - 3, y, z) | within(8, x, z - 4) & (y > 0), spacing)
    array = mask.array[:: flips[0], :: flips[1], :: flips[2]].transpose(order)
    storing = affine(np.diag(flips)[:, order], np.less(flips, 0) * (np.array(mask.shape) - 1))
    moving = affine(Rotation.random(rng=seed).as_matrix() * (-1) ** seed, [500, -300, 40])
    stored = Volume(array, moving @ mask.affine @ storing)
    surface, expected = (
        mask_surface(stored, DEFAULT),
        mask_surface(mask, DEFAULT).transformed(moving),
    )
    found = SurfaceIndex(expected).closest(surface.vertices)
    assert found.distances.max() < 0.05
    assert np.median((surface.normals * unit(expected.area_vectors)[found.faces]).sum(1)) > 0.99
    assert len(border_loops(surface.faces)) == 1
    assert round_trip(surface, stored) > 0.99


@given(seed=st.integers(0, 999))
def test_unsmoothed_surfaces_of_any_mask_rasterise_back_exactly(seed):
    mask = Volume(np.pad(np.random.default_rng(seed).random((6, 7, 8)) > 0.5, 1), np.eye(4))
    surface = mask_surface(mask, SurfaceSettings(smoothing=0, clean=False))
    assert (twins(surface.faces) >= 0).all()
    assert round_trip(surface, mask) == 1


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("centre", [(25, 0, 0), (25, 25, 0), (-25, 25, -25)])
def test_a_cut_by_a_wall_edge_or_corner_stays_open(spacing, centre):
    mask = drawn(lambda *p: within(20, *(a - b for a, b in zip(p, centre, strict=True))), spacing)
    surface = mask_surface(mask, DEFAULT)
    (loop,) = border_loops(surface.faces)
    rim = mask.to_index(surface.vertices[loop])
    assert (np.isclose(rim, -0.5) | np.isclose(rim, np.array(mask.shape) - 0.5)).any(axis=1).all()
    assert round_trip(surface, mask) > 0.985


def test_a_shaft_that_stops_just_short_of_the_wall_is_cut_but_a_round_end_is_not():
    shaft = mask_surface(drawn(lambda x, y, z: within(9, x, y) & (z > 0) & (z < 25)), DEFAULT)
    ball = mask_surface(drawn(lambda x, y, z: within(15, x, y, z - 11)), DEFAULT)
    assert len(border_loops(shaft.faces)) == 1
    assert border_loops(ball.faces) == []


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize(("thickness", "edge_length"), [(1, 0), (2.5, 0), (1.5, 6)])
def test_thin_cartilage_keeps_its_volume(spacing, thickness, edge_length):
    def sheet(x, y, z):
        return within(20 + thickness, y, z) & ~within(20, y, z) & (abs(x) < 20) & (y > 0)

    mask = drawn(sheet, spacing)
    surface = mask_surface(mask, SurfaceSettings(edge_length=edge_length))
    assert face_volumes(surface).sum() == pytest.approx(mask.array.sum() * mask.voxel_volume, 0.06)


def test_islands_and_holes_go_but_both_tibial_plates_stay():
    bone = drawn(
        lambda x, y, z: within(15, x, y, z) & ~within(4, x, y, z) | within(2, x - 22, y, z)
    )
    plates = drawn(
        lambda x, y, z: (within(8, x - 12, y) | within(5, x + 12, y)) & (abs(z - 20) < 1)
    )
    labels = bone.with_array(3 * bone.array + 4 * plates.array)

    def counts(settings):
        return {k: len(set(pieces(s))) for k, s in label_surfaces(labels, settings).items()}

    assert counts(DEFAULT) == {"tibia": 1, "tibial_cartilage": 2}
    assert counts(SurfaceSettings(clean=False))["tibia"] == 3
    assert list(label_surfaces(labels, DEFAULT, ["femur", "tibia"])) == ["tibia"]


def test_smoothing_and_edge_length_take_effect():
    cube = drawn(lambda x, y, z: (abs(x) < 15) & (abs(y) < 15) & (abs(z) < 15))
    areas = [mask_surface(cube, SurfaceSettings(smoothing=s)).area for s in (0, 1, 2, 4)]
    assert (np.diff(areas) < 0).all()
    coarse = mask_surface(cube, SurfaceSettings(edge_length=3))
    sides = np.diff(coarse.vertices[edges(coarse.faces)], axis=1)
    assert np.linalg.norm(sides, axis=2).mean() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("shape", [(5, 5, 5), (1, 5, 5), (2, 1, 5)])
def test_one_voxel_has_a_surface(spacing, shape):
    mask = Volume(np.zeros(shape, bool), affine(np.diag(spacing)))
    mask.array[tuple(n // 2 for n in shape)] = True
    surface = mask_surface(mask, DEFAULT)
    assert len(surface.faces) and mask.contains(surface.vertices.mean(axis=0))


@pytest.mark.parametrize("value", [False, True])
def test_a_uniform_mask_is_refused(value):
    with pytest.raises(InputError, match="no surface"):
        mask_surface(Volume(np.full((4, 4, 4), value), np.eye(4)), DEFAULT)


@pytest.mark.parametrize("name", ["t1-cohort/labels-01", "oai-labels/labels-01a"])
def test_real_labels_rasterise_back(real_data, name):
    labels = read_labels(real_data / f"{name}.nii.gz")
    surfaces = label_surfaces(labels, DEFAULT, ["femur", "tibia", "tibial_cartilage"])
    back = surfaces_to_labels(surfaces, labels).array
    for label in np.unique(back)[1:]:
        assert dice(back == label, labels.array == label) > (0.95 if label == 4 else 0.985)
    assert 1 <= len(border_loops(surfaces["femur"].faces)) <= 3


@pytest.mark.parametrize("gap", [0, 2, 9])
def test_cropping_to_a_label_changes_no_surface_even_near_a_wall(gap):
    shaft = drawn(lambda x, y, z: within(9, x, y) & (z > -5) & (z < 27 - gap))
    labels = shaft.with_array(shaft.array * np.uint8(3))
    labels.array[0, 0, 0] = 9
    (name, surface), *others = label_surfaces(labels, DEFAULT).items()
    assert name == "tibia" and not others
    assert np.allclose(surface.vertices, mask_surface(shaft, DEFAULT).vertices)


def test_a_sheet_of_fine_voxels_keeps_its_volume_with_fewer_faces():
    axes = np.ix_(*[np.arange(-10, 10, 0.2) + 0.07] * 3)
    cap = within(9, *axes) & ~within(8, *axes) & (axes[0] > 0)
    mask = Volume(cap, affine(0.2))
    surface = mask_surface(mask, DEFAULT)
    assert face_volumes(surface).sum() == pytest.approx(cap.sum() * 0.2**3, rel=0.04)
    assert len(surface.faces) < len(mask_surface(mask, SurfaceSettings(smoothing=0)).faces) / 2
