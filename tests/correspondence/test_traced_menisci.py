"""Labelled menisci in each stage that takes a cohort."""

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import MENISCI
from napari_kneeasm.geometry.rasterising import surfaces_to_labels
from napari_kneeasm.geometry.transforms import affine, to_side
from napari_kneeasm.io.labels import read_labels

MEDIAL, LATERAL = MENISCI
GRID = ka.Volume(np.zeros((100, 90, 80), np.uint8), affine(1.0, [-50, -45, -40]))
SHIFTS = 0, 1, 2, 3  # mm, of the medial meniscus.


@pytest.fixture(scope="module")
def cases(result):
    """One knee with its medial meniscus ever farther out; the last is mirrored, with one value."""
    own, cases = {k: result.surfaces[k] for k in ("femur", "tibia")}, []
    lateral = result.surfaces[LATERAL]  # Thickened, or these voxels break its front horn up.
    own[LATERAL] = lateral.with_vertices(lateral.vertices + 0.5 * lateral.normals)
    for shift in SHIFTS:
        medial = result.surfaces[MEDIAL].transformed(affine(shift=[shift, 0, 0]))
        labels, numbering = surfaces_to_labels(own | {MEDIAL: medial}, GRID), None
        if shift == SHIFTS[-1]:
            labels = ka.Volume(labels.array.clip(max=7), to_side(True) @ labels.affine)
            numbering = "femur=1,tibia=3,meniscus=7"
        cases.append(ka.Case(str(shift), labels=labels, numbering=numbering))
    return cases


@pytest.fixture(scope="module")
def matched(cases):
    return ka.correspond(cases, template_edge=4)


def test_menisci_correspond_on_either_side_and_under_one_value(matched):
    assert not matched.failures and not matched.table()["flagged"].any()
    first, last = (matched.cases[str(each)] for each in SHIFTS[::3])
    for name, shift in zip(MENISCI, (3, 0), strict=True):
        moves = last[name].surface.vertices * [-1, 1, 1] - first[name].surface.vertices
        assert np.abs(moves).mean() < 1.5 and last[name].residual < 0.6
        rims = [np.abs(each[name].surface.vertices[:, 0]).max() for each in (first, last)]
        assert rims[1] - rims[0] == pytest.approx(shift, abs=0.8)


def test_their_shape_enters_statistics(cases, matched):
    study = ka.shape_statistics(cases, correspondence=matched)
    assert set(MENISCI) <= set(study.model.bones)
    assert abs(np.corrcoef(study.scores()["mode_1"], SHIFTS)[0, 1]) > 0.85
    alone = ka.shape_statistics(cases, correspondence=matched, structure=MEDIAL)
    assert list(alone.model.bones) == [MEDIAL]


def test_they_get_surfaces(cases):
    assert list(ka.extract_surfaces(cases[0].labels)) == ["femur", "tibia", *MENISCI]


def test_a_trained_model_finds_those_that_its_cohort_labels(cases, knee, result, dice, tmp_path):
    array = cases[0].labels.array * (cases[0].labels.array != ka.LABELS[LATERAL])
    grids = GRID.affine, affine(np.diag([1.04, 0.97, 1])) @ GRID.affine
    cohort = [ka.Case(str(n), labels=ka.Volume(array, each)) for n, each in enumerate(grids)]
    ka.train(cohort, template_edge=3).save(tmp_path / "own.kneeasm")
    found = ka.segment(knee[0], tmp_path / "own.kneeasm")
    assert list(found.surfaces) == ["femur", "tibia", MEDIAL]
    assert dice(found.labels, result.labels, ka.LABELS[MEDIAL]) > 0.7


def test_menisci_on_bare_bone_are_read_as_menisci(result):
    bare = result.labels.with_array(np.uint8([0, 1, 1, 3, 3, 5, 5, 7, 8])[result.labels.array])
    assert np.array_equal(read_labels(bare).array, bare.array)
