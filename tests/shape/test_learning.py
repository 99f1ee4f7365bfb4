import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.transforms import affine, apply, mirrors
from napari_kneeasm.shape.learning import adapt_shape, learn_shape
from napari_kneeasm.shape.procrustes import best_similarity


def scattered(model, count, sizes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    turns = Rotation.random(count, rng).as_matrix() * np.exp(rng.normal(0, sizes, (count, 1, 1)))
    shapes = np.array([model.instance(rng.normal(size=3)) for _ in range(count)])
    return shapes @ turns.mT + rng.normal(0, 100, (count, 1, 3)), np.ones(shapes.shape[:2], bool)


def test_the_best_similarity_is_exact_and_never_mirrors(eggs):
    points, weights = eggs.mean.vertices, eggs.mean.vertex_areas
    move = affine(1.3 * Rotation.from_rotvec([1, 2, 0.5]).as_matrix(), [4, 5, 6])
    assert best_similarity(points, apply(move, points), weights) == pytest.approx(move)
    assert not mirrors(best_similarity(points, points * [-1, 1, 1], weights))


def test_pose_is_never_a_mode_and_size_only_when_kept(eggs):
    shapes, seen = scattered(eggs, 60, sizes=0.15)
    removed, kept = (learn_shape(shapes, seen, eggs, keep_size=each) for each in (False, True))
    assert removed.explained[:3].sum() > 0.99
    assert 0.5 < removed.total_variance / eggs.total_variance < 1.4
    assert kept.total_variance > 3 * removed.total_variance


def test_unseen_vertices_are_not_learned(eggs):
    shapes, seen = scattered(eggs, 20)
    expected = learn_shape(shapes, seen, eggs, keep_size=False)
    seen[::2, eggs.mean.vertices[:, 2] > 65] = False
    shapes[~seen] += 500
    model = learn_shape(shapes, seen, eggs, keep_size=False)
    assert model.variances[:2] == pytest.approx(expected.variances[:2], rel=0.1)


def test_adapting_moves_the_mean_toward_the_new_shapes(eggs):
    swollen = eggs.instance([4])
    model = adapt_shape(swollen[None], np.ones((1, len(swollen)), bool), eggs, keep_size=False)
    before, after = (np.linalg.norm(each.mean.vertices - swollen) for each in (eggs, model))
    assert 0.5 * before < after < 0.9 * before


def test_a_model_is_cut_down_by_variance_and_by_bone(eggs):
    first = eggs.explained[0]
    assert [len(eggs.keeping(s).modes) for s in (first, first + 0.01, 1)] == [1, 2, 3]
    lower = eggs.only(["lower"]).surfaces([1, 2])["lower"]
    assert lower.vertices == pytest.approx(eggs.surfaces([1, 2])["lower"].vertices)
