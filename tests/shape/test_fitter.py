from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.shape.fitter import Fitter, Freedom, Observations


def posed(fitter, side=1):
    turn = 1.05 * Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() * [side, 1, 1]
    joints = np.array([[0.0] * 6, [0.1, 0, 0.05, 1, -2, 0]])
    fit = fitter.start(affine(turn, [5, -3, 8]))
    return replace(fit, joints=joints, coefficients=np.array([1.5, -1, 0.5]))


def everywhere(fit, weight):
    count = len(fit.vertices)
    return Observations.at(np.arange(count), fit.vertices, np.full(count, weight))


def solved(fitter, observations, fit, *freedom):
    for _ in range(8):
        fit = fitter.solve(observations, fit, *freedom)
    return fit


@pytest.mark.parametrize("side", [1, -1])
def test_pose_joint_and_shape_are_recovered(eggs, side):
    fitter = Fitter(eggs)
    truth = posed(fitter, side)
    fit = solved(fitter, everywhere(truth, 100.0), fitter.start(affine(np.diag([side, 1, 1]))))
    assert fit.vertices == pytest.approx(truth.vertices, abs=0.01)
    assert fit.scores == pytest.approx(truth.scores, abs=0.01)
    assert fit.mirrored == (side < 0)
    upper = fit.surfaces["upper"]
    assert (np.sum((upper.vertices - upper.centre) * upper.normals, axis=1) > 0).all()


def test_weak_observations_leave_the_mean_shape(eggs):
    fitter = Fitter(eggs)
    fit = solved(fitter, everywhere(posed(fitter), 1e-6), fitter.start(affine()))
    assert np.abs(fit.scores).max() < 0.01


def test_only_what_is_free_changes(eggs):
    fitter = Fitter(eggs)
    seen, start = everywhere(posed(fitter), 1.0), fitter.start(affine())
    first = solved(fitter, seen, start, Freedom(modes=1))
    assert first.scores[0] > 1 and not first.scores[1:].any()
    hinged = solved(fitter, seen, start, Freedom(joint=1))
    assert np.array_equal(hinged.surfaces["upper"].vertices, start.surfaces["upper"].vertices)
    assert hinged.joints[1].any()
    swelling = Fitter(eggs, {name: bone.normals[..., None] for name, bone in eggs.bones.items()})
    alone = solved(swelling, seen, swelling.start(affine()), Freedom(joint=1))
    assert alone.coefficients[-1] and not alone.coefficients[:-1].any()


def test_slopes_are_the_derivatives_of_a_step(eggs):
    fitter = Fitter(eggs)
    fit = replace(posed(fitter, -1), joints=np.zeros((2, 6)))
    vertices = np.arange(200, 220)
    directions = np.random.default_rng(0).normal(size=(20, 3))
    slopes, unknowns = fitter.slopes(fit, 1, vertices, directions)
    size = unknowns.max() + 1
    for column, unknown in zip(slopes.T, unknowns, strict=True):
        moved = fitter.advance(fit, np.eye(size), 1e-3 * np.eye(size)[unknown], unknowns)
        change = np.sum((moved.vertices - fit.vertices)[vertices] * directions, axis=1)
        assert change / 1e-3 == pytest.approx(column, abs=0.2)


def test_extra_modes_reach_what_learned_ones_cannot(eggs):
    swelling = {name: bone.normals[:, :, None] for name, bone in eggs.bones.items()}
    loose, stiff = Fitter(eggs, swelling), Fitter(eggs)
    truth = replace(loose.start(affine()), coefficients=np.array([0, 0, 0, 2.0, -2.0]))
    fits = [solved(each, everywhere(truth, 100.0), each.start(affine())) for each in (loose, stiff)]
    errors = [np.abs(each.vertices - truth.vertices).max() for each in fits]
    assert errors[0] < 0.01 < 1 < errors[1]
    assert loose.continuing(fits[1]).vertices == pytest.approx(fits[1].vertices, abs=1e-4)
