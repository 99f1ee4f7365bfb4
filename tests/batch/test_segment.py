from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import napari_kneeasm as ka
from napari_kneeasm.batch import segment as batch

SCAN = files("napari_kneeasm") / "sample_data" / "image-001.mhd"


@pytest.fixture(scope="module")
def result():
    return ka.segment(SCAN)


def test_another_format_and_axis_order_give_the_same_knee_on_their_own_grid(result, tmp_path):
    scan = ka.read_volume(SCAN)
    reorder = [[0, 0, 1, 0], [0, -1, 0, scan.shape[1] - 1], [1, 0, 0, 0], [0, 0, 0, 1]]
    other = ka.Volume(scan.array.T[:, ::-1].astype(np.float32), scan.affine @ reorder)
    ka.write_volume(other, path := tmp_path / "Knie ä" / "膝 01.NRRD")
    assert not ka.segment_cohort(path, tmp_path / "out").failures
    labels = ka.read_volume(tmp_path / "out" / "labels-膝 01.nrrd")
    assert labels.same_grid(other)
    scores = ka.evaluate(result.labels.with_array(labels.array[:, ::-1].T), result.labels)
    assert scores.set_index("structure")["dice"][["femur", "tibia"]].min() > 0.97


def test_a_saved_result_is_not_replaced_by_a_later_batch(result, tmp_path):
    ka.save_segmentation(result, "001", tmp_path)
    assert np.array_equal(ka.read_labels(tmp_path / "labels-001.mhd").array, result.labels.array)
    points = ka.read_mesh(tmp_path / "femur-001.ply").vertices
    assert np.allclose(points, result.points["femur"], atol=1e-3)
    assert pd.read_csv(tmp_path / "results.csv")["status"].tolist() == [result.status]
    assert "--overwrite" in ka.segment_cohort(SCAN, tmp_path).failures["001"]


def test_a_failed_fit_leaves_a_row_and_no_labels(result, tmp_path, monkeypatch):
    failed = replace(result, status="failed", notes=("No knee was found.",))
    monkeypatch.setattr(batch, "segment", lambda *_: failed)
    assert ka.segment_cohort(SCAN, tmp_path).failures == {"001": "No knee was found."}
    assert not list(tmp_path.glob("*-001.*"))


def test_the_tables_side_is_used_and_another_model_redoes_the_case(result, tmp_path, monkeypatch):
    sides = []
    monkeypatch.setattr(batch, "segment", lambda *given: sides.append(given[2].side) or result)
    case = ka.Case("a", SCAN, side="left")
    other = replace(ka.load_model(), provenance={"made by": "someone else"})
    for model in None, None, other, other:
        ka.segment_cohort(case, tmp_path, model)
    assert sides == ["left", "left"]
