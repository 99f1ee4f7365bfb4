"""Most tests put the atlas's own vertices in place of a match, whose cost and error they spare."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.geometry.transforms import about, affine
from napari_kneeasm.io.archive import read_archive
from napari_kneeasm.measurement.joint import GAUGES, read_joint
from napari_kneeasm.measurement.shape_score import SHAPE_SCORE
from napari_kneeasm.model.atlas import ATLAS_VERSION, atlas
from napari_kneeasm.segmentation.result import with_uncertainty

EMPTY = ka.Volume(np.zeros((2, 2, 2), np.uint8), affine(0.5))


def read(labels=EMPTY, seen=lambda points: points[:, 0] < 99, flagged="", estimated=(), **moves):
    """Each of `moves` is a bone's transform, a function of its vertices, or None to drop it."""
    matches = {}
    for name, own in atlas().items():
        bone, move = own.mean.with_values(seen=seen(own.mean.vertices)), moves.get(name, np.eye(4))
        if move is not None:
            bone = bone.with_vertices(move(bone)) if callable(move) else bone.transformed(move)
            matches[name] = Match(bone, 0.1, 0, False, name == flagged)
    return read_joint(labels, matches, estimated)


def changes(after, before):
    return {name: after[name].value - before[name].value for name in GAUGES}


def turn(axis, degrees, centre=(0, 0, 0)):
    return about(Rotation.from_euler(axis, degrees, degrees=True).as_matrix(), np.array(centre))


def ring(grid, shift=0.0):
    """A medial meniscus: half a ring of radii 12 and 20 mm, 3 mm high, that reaches x = 35."""
    x, y, z = np.moveaxis(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    radii = np.hypot(x - 15 - shift, y - 4)
    return 7 * ((radii > 12) & (radii < 20) & (x > 15 + shift) & (abs(z + 2) < 1.5))


@pytest.fixture(scope="module")
def grid():
    place = turn("z", 10, (25, 4, 0)) @ affine(0.4, [4, -22, -6.05])
    return ka.Volume(np.zeros((104, 130, 22), np.uint8), turn("y", 3, (25, 4, -2)) @ place)


@pytest.fixture(scope="module")
def usual():
    return read()


def test_the_mean_knee_is_a_usual_knee(usual):
    ranges = {
        "medial_tibial_slope": (2, 7),
        "lateral_tibial_slope": (2, 7),
        "sulcus_angle": (132, 146),
        "trochlear_depth": (4.5, 7),
        "lateral_trochlear_inclination": (15, 24),
        "patellar_tilt": (4, 11),
        "caton_deschamps": (0.9, 1.25),
        "tt_tg": (6, 12),
        "medial_joint_space": (2.5, 5),
        "shape_score": (-1, 1.5),
    }
    for name, (low, high) in ranges.items():
        assert low < usual[name].value < high and usual[name].uncertainty > 0, name
    assert read_archive(SHAPE_SCORE)[0]["atlas"] == ATLAS_VERSION


@settings(max_examples=4)
@given(st.floats(-25, 25), st.floats(-5, 5))
def test_tilts_and_shifts_are_recovered(usual, tilt, shift):
    moved = read(patella=turn("z", -tilt, (-8, -47, 0)), tibia=affine(shift=[-shift, 0, 0]))
    found = changes(moved, usual)
    assert found["patellar_tilt"] == pytest.approx(tilt, abs=0.05)
    assert found["tt_tg"] == pytest.approx(shift, abs=0.05)
    assert found["medial_tibial_slope"] == pytest.approx(0, abs=1e-6)


def test_a_wedge_changes_the_slope_and_flexion_does_not(usual):
    def wedged(bone):
        _, y, z = bone.vertices.T
        drop = np.tan(np.radians(4)) * y * np.clip((z + 14) / 4, 0, 1)
        return bone.vertices - drop[:, None] * [0, 0, 1]

    for move, change in ((wedged, 4), (turn("x", 25), 0)):
        found = changes(read(tibia=move), usual)
        slopes = [found[f"{side}_tibial_slope"] for side in ("medial", "lateral")]
        assert slopes == pytest.approx([change] * 2, abs=0.4)


def test_a_lower_tibia_widens_the_joint_and_raises_the_patella(usual):
    found = changes(read(tibia=affine(shift=[0, 0, -2])), usual)
    assert found["medial_joint_space"] == pytest.approx(2, abs=0.15)
    assert found["lateral_joint_space"] == pytest.approx(2, abs=0.15)
    assert found["caton_deschamps"] == pytest.approx(2 / 30, abs=0.015)


def test_a_filled_groove_reads_as_flat():
    def filled(bone):
        x, y, z = bone.vertices.T
        return np.column_stack([x, np.where(y < -20, -35, y), z])

    flat = read(femur=filled)
    assert flat["sulcus_angle"].value == pytest.approx(180, abs=1)
    assert flat["trochlear_depth"].value == pytest.approx(0, abs=0.3)


def test_the_shape_score_follows_marginal_bone_and_not_size_or_boundary(usual):
    thickness, x = atlas()["femur"].thickness, atlas()["femur"].mean.vertices[:, 0]
    rim = (thickness > 0.05) & (thickness < 1) & (x > 10)

    def score(move):
        return changes(read(femur=move), usual)["shape_score"]

    assert score(lambda bone: bone.vertices + 1.5 * rim[:, None] * bone.normals) > 0.4
    assert score(affine(1.15)) == pytest.approx(0, abs=1e-6)
    assert score(lambda bone: bone.vertices - 0.8 * bone.normals) == pytest.approx(0, abs=0.1)


def test_a_meniscus_of_known_size_and_place(grid):
    still, moved = (read(grid.with_array(ring(grid, shift))) for shift in (0, 2.3))
    volume, extrusion, coverage = (
        still[f"medial_meniscus_{name}"] for name in ("volume", "extrusion", "coverage")
    )
    assert volume.value == pytest.approx(np.pi / 2 * (20**2 - 12**2) * 3, rel=0.03)
    assert extrusion.lines[1, 1, 0] == pytest.approx(35, abs=0.35)
    assert changes(moved, still)["medial_meniscus_extrusion"] == pytest.approx(2.3, abs=0.15)
    tibia = atlas()["tibia"]
    x, y, _ = tibia.mean.vertices.T
    areas = tibia.mean.vertex_areas * tibia.regions["medial_tibia"] * (tibia.thickness > 0.25)
    under = (abs(np.hypot(x - 15, y - 4) - 16) < 4) & (x > 15)
    assert coverage.value == pytest.approx(100 * np.average(under, weights=areas), abs=3)
    assert still["lateral_meniscus_volume"].status == "unlabelled"


def test_a_meniscus_that_is_cut_guessed_or_without_a_body(grid):
    def statuses(array, **more):
        found = read(grid.with_array(array), **more)
        return [found[f"medial_meniscus_{name}"].status for name in ("volume", "extrusion")]

    whole = ring(grid)
    assert statuses(whole[:70]) == ["out of view"] * 2
    assert statuses(whole, estimated=["medial_meniscus"]) == ["estimated"] * 2
    assert statuses(whole * (np.arange(104) < 45)[:, None, None]) == ["ok", "absent"]


def test_an_extrusion_from_an_unclear_edge_needs_review(grid):
    labels = grid.with_array(ring(grid))
    for bar, status in (1.2, "ok"), (4.0, "review"):
        own = read(with_uncertainty(labels, {"medial_tibia_edge": bar}))[
            "medial_meniscus_extrusion"
        ]
        assert (own.status, own.uncertainty) == (status, bar)


@pytest.mark.parametrize(
    ("options", "status", "names"),
    [
        ({"seen": lambda p: p[:, 2] > -30}, "out of view", "slope tt_tg"),
        ({"seen": lambda p: p[:, 1] > -45}, "out of view", "tilt"),
        ({"seen": lambda p: p[:, 0] < 20}, "out of view", "medial_ trochle sulcus tilt tt_ shape"),
        ({"patella": None}, "unlabelled", "tilt caton"),
        ({"flagged": "patella"}, "review", "tilt caton"),
    ],
)
def test_what_cannot_be_trusted_says_why(options, status, names):
    for name, reading in read(**options).items():
        if "meniscus" not in name:
            hit = any(part in name for part in names.split())
            assert reading.status == (status if hit else "ok"), name
            assert bool(reading.notes) == hit
            blank = hit and status != "review"
            assert np.isnan(reading.value) == blank == (not len(reading.lines))


def test_thick_slices_widen_only_what_lies_across_them(usual):
    thick = read(ka.Volume(EMPTY.array, affine(np.diag([4.5, 0.5, 0.5]))))
    assert thick["tt_tg"].uncertainty > 2 * usual["tt_tg"].uncertainty
    slope = usual["medial_tibial_slope"].uncertainty
    assert thick["medial_tibial_slope"].uncertainty == pytest.approx(slope)


def test_a_segmentation_is_less_certain_than_its_voxels(usual):
    own = read(with_uncertainty(EMPTY, {"femur": 0.4}))["tt_tg"]
    assert own.value == usual["tt_tg"].value and own.uncertainty > 1.5 * usual["tt_tg"].uncertainty


def test_the_command_writes_the_table_and_the_picture(knee, tmp_path):
    import pandas as pd

    labels = knee()
    lowered = ka.Volume(labels.array, affine(shift=[0, 0, 8]) @ labels.affine)
    array = np.where(labels.array, labels.array, 9 * (ring(lowered) > 0)).astype(np.uint8)
    ka.write_volume(labels.with_array(array), tmp_path / "labels-a.nii.gz")
    numbering = "femur=1,tibia=3,meniscus=9"
    ka.measure_cohort(tmp_path / "labels-a.nii.gz", tmp_path / "out", numbering=numbering)
    table = pd.read_csv(tmp_path / "out" / "joint.csv", index_col="measure")
    assert list(table.index) == list(GAUGES)
    assert list(table)[:5] == ["case", "value", "unit", "uncertainty", "status"]
    volume = (array == 9).sum() * labels.voxel_volume
    assert table["value"]["medial_meniscus_volume"] == pytest.approx(volume)
    assert table["value"]["sulcus_angle"] == pytest.approx(read()["sulcus_angle"].value, abs=2)
    assert table["notes"]["patellar_tilt"] == "the labels have no patella"
    assert (tmp_path / "out" / "joint-a.png").stat().st_size > 20_000
