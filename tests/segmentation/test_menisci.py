"""Menisci are painted into a simulated scan where the starter expects them, and then harmed."""

from dataclasses import replace

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import MENISCI
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.topology import face_volumes
from napari_kneeasm.geometry.transforms import affine, to_side
from napari_kneeasm.segmentation.menisci import edge_bars, find_menisci
from napari_kneeasm.segmentation.result import uncertainty_in

MEDIAL, LATERAL = MENISCI


@pytest.fixture(scope="module")
def bones(result):
    return {name: result.surfaces[name] for name in result.points}


@pytest.fixture(scope="module")
def painted(knee, result):
    """Gives a scan with these dark menisci in a joint full of fluid."""
    scan, labels = knee
    levels = np.median(scan.array[labels.array == 2]) * np.array([1.2, 0.15])
    points = scan.to_world(np.indices(scan.shape).reshape(3, -1).T).reshape(*scan.shape, 3)
    joint = (np.abs(points) < [50, 40, 13]).all(axis=-1) & (labels.array == 0)

    def paint(*menisci):
        inside = (rasterise(dict(enumerate(menisci, 1)), scan).array > 0)[joint]
        array = scan.array.astype(np.float32)
        array[joint] = levels[1 * inside] * np.random.default_rng(0).normal(1, 0.05, len(inside))
        return scan.with_array(array)

    return paint


def found_in(bones, *scans, poses=None):
    poses = poses or [np.eye(4)] * len(scans)
    return find_menisci(ka.load_model(), bones, list(zip(map(Scan, scans), poses, strict=True)))


def volume(surface):
    return face_volumes(surface).sum()


def test_a_result_has_both_as_labels_and_as_closed_surfaces(result):
    for name, side in zip(MENISCI, (1, -1), strict=True):
        cells = np.argwhere(result.labels.array == ka.LABELS[name])
        surface = result.surfaces[name]
        assert side * result.labels.to_world(cells)[:, 0].mean() > 10
        assert len(cells) * result.labels.voxel_volume == pytest.approx(volume(surface), rel=0.25)
        assert surface.values["seen"].all()


def test_an_unclear_wall_of_the_tibia_widens_its_own_edges_bar(result, bones):
    tibia = bones["tibia"].with_values(confidence=1.0 * (bones["tibia"].vertices[:, 0] < 0))
    bars = edge_bars(ka.load_model(), {"tibia": tibia})
    assert bars["medial_tibia_edge"] > 5 and bars["lateral_tibia_edge"] == 0
    assert bars.keys() < uncertainty_in(result.labels).keys()


def test_a_mirrored_knee_has_the_mirrored_menisci(knee, bones):
    scan, mirror = knee[0], to_side(True)
    own = found_in(bones, scan)[0]
    left = {name: each.transformed(mirror) for name, each in bones.items()}
    other = found_in(left, ka.Volume(scan.array, mirror @ scan.affine))[0]
    for name in MENISCI:
        assert np.allclose(other[name].vertices * [-1, 1, 1], own[name].vertices, atol=0.2)
        assert volume(other[name]) > 0


def test_an_extruded_meniscus_is_followed(result, bones, painted):
    medial, lateral = (result.surfaces[name] for name in MENISCI)
    before = found_in(bones, painted(medial, lateral))[0]
    after = found_in(bones, painted(medial.transformed(affine(shift=[3, 0, 0])), lateral))[0]
    rims = [each[MEDIAL].vertices[:, 0].max() for each in (before, after)]
    assert rims[1] - rims[0] == pytest.approx(3, abs=1.2)
    assert np.allclose(before[LATERAL].vertices, after[LATERAL].vertices, atol=0.3)


def test_a_missing_meniscus_is_not_invented(result, bones, painted):
    found, notes = found_in(bones, painted(result.surfaces[LATERAL]))
    assert list(found) == [LATERAL]
    assert notes == ["The medial meniscus seems to be missing; it has no label."]


def test_a_gap_stays_open(result, bones, painted):
    whole, torn = painted(*(result.surfaces[name] for name in MENISCI)), painted()
    places = whole.to_world(np.indices(whole.shape).reshape(3, -1).T).reshape(*whole.shape, 3)
    apart = np.where(places[..., 1] > 5, np.abs(places[..., 0] - 17), np.inf)
    torn = whole.with_array(np.where(apart < 5, torn.array, whole.array))
    before, after = (
        rasterise({1: found_in(bones, each)[0][MEDIAL]}, whole).array for each in (whole, torn)
    )
    assert after[apart < 3].sum() < 0.3 * before[apart < 3].sum()
    assert after[apart > 8].sum() > 0.8 * before[apart > 8].sum()


def test_each_series_adds_the_compartment_that_it_shows(result, bones, painted):
    scan, move = painted(*(result.surfaces[x] for x in MENISCI)), affine(shift=[4, -7, 20])
    x = scan.to_world(np.indices(scan.shape).reshape(3, -1).T)[:, 0].reshape(scan.shape)
    inner, outer = (scan.with_array(scan.array * (way * x > -10)) for way in (1, -1))
    found, (note,) = found_in(bones, inner)
    assert list(found) == [MEDIAL] and "shows the lateral meniscus too poorly" in note
    outer = ka.Volume(outer.array, move @ outer.affine)
    both, whole = (
        found_in(bones, inner, outer, poses=[np.eye(4), move])[0],
        found_in(bones, scan)[0],
    )
    for name in MENISCI:
        assert np.abs(both[name].vertices - whole[name].vertices).mean() < 0.6


def test_without_a_tibia_or_the_part_there_are_none(knee, bones):
    assert found_in({"femur": bones["femur"]}, knee[0]) == ({}, [])
    plain = replace(ka.load_model(), menisci=None)
    assert find_menisci(plain, bones, [(Scan(knee[0]), np.eye(4))]) == ({}, [])


def test_menisci_change_no_other_score(knee, result):
    labels, roi = result.labels, knee[1].with_array(np.full(knee[1].shape, 3, np.uint8))
    plain = labels.with_array(labels.array * (labels.array < 7))
    own, theirs = (ka.evaluate(each, knee[1], roi=roi) for each in (labels, plain))
    assert own.equals(theirs) and own["ski10_total"].notna().any()
    assert ka.evaluate(plain, labels).set_index("structure").loc[MEDIAL, "dice"] == 0


def test_one_value_for_both_is_scored_against_both(result):
    both = result.labels.with_array(result.labels.array.clip(max=7))
    scores = ka.evaluate(result.labels, both, numbering="femur=1,tibia=3,meniscus=7")
    assert scores.set_index("structure").loc["meniscus", "dice"] == 1


def test_the_real_fat_suppressed_scan(real_data):
    found = ka.segment(real_data / "scans/image-fatsat.nii.gz").labels
    scores = ka.evaluate(found, real_data / "second-labels/labels-fatsat.nii.gz")
    assert scores.set_index("structure").loc[list(MENISCI), "dice"].min() > 0.68
