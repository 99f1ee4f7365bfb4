"""On simulated knees drawn from the starter itself, except where `real_data` is used."""

import subprocess
import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.appearance.edges import EdgeMap
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.topology import face_volumes
from napari_kneeasm.geometry.transforms import affine, apply
from napari_kneeasm.model.cartilage import covered
from napari_kneeasm.segmentation.contact import depths_inside
from napari_kneeasm.training.simulated_samples import Knee
from napari_kneeasm.training.simulation.sample import drawn_knee
from napari_kneeasm.training.simulation.scanner import simulate


def test_all_six_structures_on_the_scans_own_grid(knee, result, dice):
    assert (result.status, result.side, result.boundary) == ("ok", "right", "cortex")
    assert result.labels.same_grid(knee[0])
    assert not result.estimated
    for label, least in enumerate((0.98, 0.8, 0.97, 0.8, 0.92, 0.75), 1):
        assert dice(result.labels, knee[1], label) > least
    assert list(result.points) == ["femur", "tibia", "patella"]
    assert len(result.scores) == len(ka.load_model().shape.modes)


def test_nothing_passes_through_anything_else(result):
    outer = [
        covered(result.surfaces[n], result.surfaces[n].values["thickness"]) for n in result.points
    ]
    for other in outer[1:]:
        assert depths_inside(outer[0].vertices, other).max() < 0.25


@settings(max_examples=4)
@given(st.integers(0, 2**16), st.sampled_from([1, -1]))
def test_the_result_moves_with_the_scan(knee, result, dice, seed, side):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.uniform(-0.25, 0.25, 3)).as_matrix() * [side, 1, 1]
    move = affine(turn, rng.uniform(-500, 500, 3))
    moved = ka.segment(ka.Volume(knee[0].array, move @ knee[0].affine))
    assert moved.side == ("right" if side == 1 else "left")
    assert min(dice(moved.labels, result.labels, label) for label in (1, 3)) > 0.99
    assert face_volumes(moved.surfaces["patella"]).sum() > 0
    apart = moved.points["femur"] - apply(move, result.points["femur"])
    assert np.median(np.linalg.norm(apart, axis=1)) < 1


@settings(max_examples=4)
@given(st.permutations(range(3)), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3))
def test_the_order_in_which_voxels_are_stored_does_not_matter(knee, result, dice, order, signs):
    def stored(volume):
        array = volume.array.transpose(order)[tuple(slice(None, None, s) for s in signs)]
        flips = affine(np.diag(signs), (np.array(array.shape) - 1) * (np.array(signs) < 0))
        return ka.Volume(array, volume.affine @ affine(np.eye(3)[:, order]) @ flips)

    found = ka.segment(stored(knee[0]))
    assert found.side == "right"
    assert found.labels.same_grid(stored(knee[0]))
    assert min(dice(found.labels, stored(result.labels), label) for label in range(1, 7)) > 0.99


def test_a_hot_voxel_and_nan_change_nothing(knee, result, dice):
    array = knee[0].array.astype(np.float32)
    array[30, 90, 90], array[31:33, 80, 80] = 1e9, np.nan
    found = ka.segment(knee[0].with_array(array))
    assert min(dice(found.labels, result.labels, label) for label in range(1, 7)) > 0.99


@pytest.mark.parametrize("order", [(1, 2, 0), (0, 2, 1)])
def test_a_wrong_header_is_segmented_but_not_trusted_for_the_side(knee, result, dice, order):
    found = ka.segment(ka.Volume(knee[0].array, affine(np.eye(3)[list(order)]) @ knee[0].affine))
    assert (found.status, found.side) == ("ok", "unknown")
    assert dice(found.labels, result.labels, 1) > 0.99


def test_the_sample_saved_as_ski10(dice):
    folder = files("napari_kneeasm") / "sample_data"
    found = ka.segment(folder / "image-001.mhd")
    assert (found.status, found.side) == ("ok", "unknown")
    assert dice(found.labels, ka.read_labels(folder / "labels-001.mhd"), 1) > 0.97


def test_a_result_owes_nothing_to_the_scan_before(knee, result):
    ka.segment(ka.Volume(knee[0].array, affine(np.diag([1.0, -1, -1])) @ knee[0].affine))
    assert np.array_equal(ka.segment(knee[0]).labels.array, result.labels.array)


def test_a_region_that_padding_cuts_is_estimated(knee, result):
    array, slices = knee[0].array.copy(), np.nonzero(result.labels.array == 4)[0]
    array[: int(np.percentile(slices, 15))] = 0
    found = ka.segment(knee[0].with_array(array))
    assert "tibial_cartilage" in set(found.estimated) - set(result.estimated)


def test_lost_slices_are_out_of_view_and_not_bare_bone(knee, result, dice):
    array, cartilage = knee[0].array.astype(np.float32), result.labels.array == 4
    first = cartilage.sum(axis=(1, 2)).argmax()
    array[first], array[first + 1] = 0, np.nan
    found = ka.segment(knee[0].with_array(array))
    assert found.status == "review"
    assert "Blank voxels" in found.notes[0]
    assert min(dice(found.labels, result.labels, label) for label in (2, 4)) > 0.95
    tibia = found.surfaces["tibia"]
    within = abs(knee[0].to_index(tibia.vertices)[:, 0] - first - 0.5) < 0.9
    assert within.any() and not tibia.values["seen"][within].any()


@pytest.mark.parametrize("factor", [0.55, 1.45])
def test_a_knee_of_no_adults_size_needs_review(knee, factor):
    found = ka.segment(ka.Volume(knee[0].array, affine(factor) @ knee[0].affine))
    assert found.status == "review"
    assert any("spacing" in note for note in found.notes)


def test_the_hunt_for_a_knee_does_not_grow_with_the_field_of_view():
    vast = ka.Volume(np.random.default_rng(0).random((100, 100, 100)), affine(4.2))
    assert EdgeMap.of(Scan(vast)).allowed.array.size < 200_000


def test_a_laterality_tag_gives_the_side_unless_the_image_contradicts_it(knee, result, dice):
    found = ka.segment(replace(knee[0], header={"laterality": "left"}))
    assert found.status == "review"
    assert "tag says left, but the image shows a right knee" in found.notes[0]
    assert np.array_equal(found.labels.array, result.labels.array)
    askew = affine(np.eye(3)[[1, 2, 0]]) @ knee[0].affine
    found = ka.segment(ka.Volume(knee[0].array, askew, {"laterality": "right"}))
    assert (found.status, found.side, found.notes) == ("ok", "right", ())


def test_the_command_imports_nothing_of_training(tmp_path):
    scan = files("napari_kneeasm") / "sample_data" / "image-001.mhd"
    script = (
        "import atexit, sys; from napari_kneeasm.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "segment", scan, "-o", tmp_path]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "napari_kneeasm.segmentation.segment" in modules
    assert "napari_kneeasm.training" not in modules


def test_inverted_contrast(knee, result, dice):
    found = ka.segment(knee[0].with_array(1000 - knee[0].array))
    assert dice(found.labels, result.labels, 2) > 0.9
    assert any("inverted" in note for note in found.notes)


def test_marrow_lies_inside_the_cortex_and_cartilage_stays_put(knee, result, dice):
    marrow = ka.segment(knee[0], boundary="marrow")
    assert marrow.boundary == "marrow"
    assert 0.75 < np.sum(marrow.labels.array == 1) / np.sum(result.labels.array == 1) < 0.96
    assert dice(marrow.labels, result.labels, 2) > 0.9


def test_both_knees_are_reported_and_either_can_be_chosen(knee):
    both = knee[0].with_array(np.concatenate([knee[0].array[::-1], knee[0].array]))
    found = [ka.segment(both, side=side) for side in ("left", "right")]
    assert all(any("two knees" in note for note in each.notes) for each in found)
    left, right = (each.surfaces["patella"].centre for each in found)
    assert left[0] > right[0] + 80
    assert ka.segment(both, start_point=left + np.array([-8, 45, -30])).side == "left"


def test_a_start_point_outside_the_scan_is_refused(knee):
    with pytest.raises(ka.InputError, match="outside the scan"):
        ka.segment(knee[0], start_point=(900, 0, 0))


def test_the_wrong_side_is_not_ok(knee):
    assert ka.segment(knee[0], side="left").status != "ok"


@pytest.mark.parametrize("kind", ["noise", "blank", "blobs", "shaft", "void"])
def test_what_is_no_usable_knee_is_never_ok(knee, kind):
    array, rng = knee[0].array, np.random.default_rng(0)
    apart = np.linalg.norm(knee[0].to_world(np.moveaxis(np.indices(array.shape), 0, -1)), axis=-1)
    spoilt = {
        "noise": lambda: rng.rayleigh(50, array.shape),
        "blank": lambda: np.zeros_like(array),
        "blobs": lambda: np.abs(ndimage.gaussian_filter(rng.normal(size=array.shape), (4, 8, 8))),
        "shaft": lambda: array[:, :36],
        "void": lambda: np.where(apart < 30, rng.rayleigh(10, array.shape), array),
    }
    found = ka.segment(knee[0].with_array(spoilt[kind]()))
    assert found.status != "ok"
    assert found.notes


def test_cartilage_comes_from_the_image_and_can_be_absent():
    whole = drawn_knee(ka.load_model(), np.random.default_rng(0))
    femur, box = whole.bones["femur"], np.array([[-52.0, -70, -50], [52, 50, 60]])
    apart = np.linalg.norm(femur.vertices - [22, 14, 2], axis=1)
    worn = femur.with_values(thickness=femur.values["thickness"] * (apart > 9))
    anatomy = Knee({**whole.bones, "femur": worn}).anatomy(box)
    found = ka.segment(simulate(anatomy, ka.SimulationSettings(), box[1] - box[0])).surfaces[
        "femur"
    ]
    apart = np.linalg.norm(found.vertices - [22, 14, 2], axis=1)
    bare = found.values["thickness"][apart < 5]
    assert bare.mean() < 0.6
    assert np.mean(bare == 0) > 0.3
    assert found.values["thickness"][(apart > 11) & (apart < 14)].max() > 1.3


def test_cartilage_that_the_scan_cannot_show_is_called_estimated():
    found = ka.segment(
        ka.sample_knee(contrast="t1", pixel_size=1.1, slice_thickness=5, plane="axial")[0]
    )
    assert "tibial_cartilage" in found.estimated
    assert any(note.startswith("Estimated") and "tibia" in note for note in found.notes)


@pytest.mark.parametrize("change", [{"iterations": 1}, {"flexibility": 0}, {"refinements": 0}])
def test_each_setting_changes_the_result(knee, result, change):
    found = ka.segment(knee[0], **change)
    assert found.settings == result.settings.changed(**change)
    assert not np.array_equal(found.labels.array, result.labels.array)


def test_the_patella_of_a_twisted_leg_is_found(real_data, dice):
    scan = ka.read_volume(real_data / "scans" / "image-dess.nii.gz")
    twist = affine(Rotation.from_euler("z", -30, degrees=True).as_matrix())
    found = ka.segment(ka.Volume(scan.array, twist @ scan.affine))
    assert dice(found.labels, ka.segment(scan).labels, 5) > 0.95


@pytest.mark.parametrize("cut", [np.s_[:, 197:], np.s_[:, :, 126:]])
def test_a_patella_that_is_cut_off_is_not_drawn_elsewhere(real_data, cut):
    scan = ka.read_volume(real_data / "scans" / "image-dess.nii.gz")
    corner = np.array([each.start or 0 for each in (*cut, slice(0))[:3]])
    found = ka.segment(ka.Volume(scan.array[cut], scan.affine @ affine(shift=corner)))
    misplaced = (found.labels.array == 5) & (ka.segment(scan).labels.array[cut] != 5)
    assert misplaced.sum() * scan.voxel_volume < 300
    assert list(found.points) == ["femur", "tibia", "patella"]


@pytest.mark.parametrize(("name", "side"), [("fatsat", "left"), ("lowfield", "right")])
def test_real_scans_with_no_training(real_data, dice, name, side):
    found = ka.segment(real_data / "scans" / f"image-{name}.nii.gz")
    truth = ka.read_labels(real_data / "scans" / f"labels-{name}.nii.gz")
    assert (found.status, found.side) == ("ok", side)
    assert min(dice(found.labels, truth, label) for label in (1, 3)) > 0.945
