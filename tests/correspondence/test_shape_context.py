from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.correspondence.bspline import BSplineGrid
from napari_kneeasm.correspondence.master import fewest_vertices
from napari_kneeasm.correspondence.matcher import Matcher
from napari_kneeasm.correspondence.shape_context import (
    costs,
    histograms,
    matches,
    normalised,
    turn_onto,
)
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.shape.fitter import Observations
from napari_kneeasm.steps import finish

SETTINGS = ka.CorrespondenceSettings(method="shape-context", radial_bins=10, angle_bins=6)


def lopsided(seed, count=300):
    return normalised(np.random.default_rng(seed).exponential((1, 2, 4), (count, 3)))


def test_histograms_and_costs_follow_their_definition():
    cloud = np.vstack([lopsided(0, 60), [[9, 0, 0]]])  # The last is beyond the outer radius.
    expected = []
    for point in cloud[:8]:
        x, y, z = (cloud - point)[(cloud != point).any(axis=1)].T
        r = np.sqrt(x * x + y * y + z * z)
        limits = np.log([0.001, 4]), (-1, 1), (-np.pi, np.pi)
        counts = np.histogramdd((np.log(r), z / r, np.arctan2(y, x)), (10, 6, 6), limits)[0]
        expected.append(counts.ravel() / counts.sum())
    found = histograms(cloud[:8], cloud, SETTINGS)
    assert np.allclose(found, expected, atol=1e-6)
    h, g = found[:, None], found[None]
    assert np.allclose(costs(found, found), ((h - g) ** 2 / (h + g + 1e-30)).sum(2) / 2, atol=1e-5)


def test_matches_are_cheapest_or_one_to_one_and_within_reach():
    points, cost = np.eye(3)[:2], np.array([[0.1, 0.5], [0.2, 0.3]])
    assert matches(points, points, cost, SETTINGS)[1].tolist() == [0, 0]
    assert matches(points, points, cost, SETTINGS.changed(pairing="munkres"))[1].tolist() == [0, 1]
    near = SETTINGS.changed(match_distance=1)
    assert matches(points, points, cost, near)[1].tolist() == [0, 1]
    assert not len(matches(points, points + 5, cost, near)[0])


@given(st.integers(0, 1000))
def test_normalising_rotation_undoes_a_turn_and_never_mirrors(seed):
    cloud, turn = lopsided(seed), Rotation.random(random_state=seed)
    slight = Rotation.from_rotvec(turn.as_rotvec() / 6).as_matrix()
    assert np.allclose(turn_onto(cloud, cloud @ slight.T, "minimal"), slight)
    assert np.linalg.det(turn_onto(cloud, cloud * [-1, 1, 1], "flip")) == pytest.approx(1)
    cloud = lopsided(0, 3000)
    assert np.allclose(turn_onto(cloud, turn.apply(cloud), "flip"), turn.as_matrix())


def test_a_spline_carries_a_smooth_move_to_the_points_that_were_not_told():
    points = np.random.default_rng(0).uniform(0, 60, (1200, 3))
    moved, told = points + 3 * np.sin(points[:, ::-1] / 20), np.arange(600)
    found = BSplineGrid(points, 20, 10).warped(Observations.at(told, moved[told], np.ones(600)))
    assert np.abs(found - moved)[600:].mean() < 0.05


@pytest.fixture(scope="module")
def bones():
    """A coarse femur, and the same vertices bent."""
    femur = remesh(ka.load_model().shape.bones["femur"], 5.0)
    return femur, femur.with_vertices(femur.vertices + 3 * np.sin(femur.vertices[:, ::-1] / 40))


def warped(template, bone, **changes):
    return Matcher({"bone": template}, SETTINGS.changed(**changes))({"bone": bone})["bone"]


def test_vertices_find_their_own_place_on_a_bent_turned_and_mirrored_bone(bones):
    turn = Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
    bone = bones[1].transformed(affine(1.1 * turn * [-1, 1, 1], (40, -90, 7)))
    match = warped(bones[0], bone)
    assert match.mirrored and not match.flagged and match.residual < 0.3
    assert np.median(np.linalg.norm(match.surface.vertices - bone.vertices, axis=1)) < 2


def test_each_option_changes_the_result(bones):
    changes = [{}, {"radial_bins": 5}, {"angle_bins": 4}, {"pairing": "munkres"}]
    changes += [{"match_distance": 0.1}, {"rotation": "none"}, {"rotation": "minimal"}]
    results = [warped(*bones, **each) for each in changes]
    assert len({each.surface.vertices.tobytes() for each in results}) == len(changes)
    assert max(each.residual for each in results) < 0.5


def test_the_master_is_the_smallest_case_that_has_every_bone(bones):
    small = replace(bones[0], vertices=bones[0].vertices[:10])
    sets = {"a": [bones[0]] * 2, "b": [bones[0], small], "c": [small]}
    cases = [ka.Case(name) for name in sets]
    steps = fewest_vertices(lambda case: dict(enumerate(sets[case.id])), cases, None)
    assert finish(steps).id == "b"
