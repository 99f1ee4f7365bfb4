"""The simulated knee is drawn from the starter itself."""

from dataclasses import replace

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.io.archive import read_archive, write_archive
from napari_kneeasm.model.atlas import MAIN_REGIONS, atlas
from napari_kneeasm.segmentation.cartilage import read_joint
from napari_kneeasm.segmentation.joint import joint_of


def main_regions(labels):
    return ka.measure(labels).regions.set_index("region").loc[list(MAIN_REGIONS)]


def points_of(scan):
    return scan.to_world(np.indices(scan.shape).reshape(3, -1).T).reshape(*scan.shape, 3)


@pytest.fixture(scope="module")
def found(result):
    return main_regions(result)


def test_the_truth_lies_within_the_bars_which_only_our_own_labels_have(knee, found):
    truth = main_regions(knee[1])
    assert truth.uncertainty_mm.isna().all()
    assert (
        abs(found.mean_thickness_mm - truth.mean_thickness_mm) < found.uncertainty_mm
    ).sum() >= 7


def test_shading_changes_no_region(knee, found):
    shaded = knee[0].with_array(knee[0].array * 5 ** (points_of(knee[0])[..., 1] / 80))
    changes = main_regions(ka.segment(shaded)).mean_thickness_mm - found.mean_thickness_mm
    assert (abs(changes) < 0.1).all()


def test_a_void_needs_review_and_its_region_is_estimated_not_bare(knee, result):
    region, femur = "medial_weight_bearing_femur", result.surfaces["femur"]
    rows = atlas()["femur"].regions[region] & atlas()["femur"].plate
    middle = (femur.vertices - 5 * femur.normals)[rows].mean(axis=0)
    gain = np.where(np.linalg.norm(points_of(knee[0]) - middle, axis=-1) < 15, 0.03, 1)
    spoilt = ka.segment(knee[0].with_array(knee[0].array * gain))
    assert spoilt.status == "review" and "signal void" in " ".join(spoilt.notes)
    assert main_regions(spoilt).status[[region, "patella"]].tolist() == ["estimated", "ok"]


def test_the_last_layer_learns_a_cohorts_thicker_labels(knee, result):
    model, scan = ka.load_model(), Scan(knee[0])
    bones = joined([result.surfaces[name] for name in model.shape.bones])

    def read(network):
        return read_joint(network, joint_of(model.shape), scan, bones, np.eye(3))

    before = read(model.cartilage.network)
    plate = before.thickness > 1
    errors = -0.2 * before.thickness[plate]
    after = read(model.cartilage.network.corrected(before.features[plate], errors))
    assert np.median(after.thickness[plate] / before.thickness[plate]) == pytest.approx(1.2, 0.03)
    assert abs(after.thickness[before.thickness < 0.05]).max() < 0.1


def test_a_model_whose_network_is_not_whole_is_refused(tmp_path):
    model = ka.load_model()
    replace(model, appearance=None).save(tmp_path / "cut.kneeasm")
    manifest, arrays = read_archive(tmp_path / "cut.kneeasm")
    arrays["cartilage.network.answer"] = arrays["cartilage.network.answer"][1:]
    write_archive(tmp_path / "cut.kneeasm", manifest, arrays)
    with pytest.raises(ka.InputError, match="not a whole model"):
        ka.load_model(tmp_path / "cut.kneeasm")


def test_a_real_scan_left_out_of_training_has_all_its_cartilage_measured(real_data, dice):
    result = ka.segment(real_data / "scans/image-fatsat.nii.gz")
    assert (main_regions(result).status == "ok").all()
    labels = ka.read_labels(real_data / "scans/labels-fatsat.nii.gz")
    # These labels lie one pixel off their image.
    moved = labels.with_array(np.roll(labels.array, (-1, -1), np.flatnonzero(labels.spacing < 1)))
    for value, least in {2: 0.77, 4: 0.75, 6: 0.78}.items():
        assert dice(result.labels, moved, value) > least


def test_real_echoes_agree_within_their_bars(real_data):
    (series,) = ka.read_exam(real_data / "exams/multi-echo").series
    early, late = (main_regions(ka.segment(series.echoes[each])) for each in (2, 7))
    gaps = abs(early.mean_thickness_mm - late.mean_thickness_mm)
    assert (gaps < np.minimum(np.hypot(early.uncertainty_mm, late.uncertainty_mm), 0.2)).all()
