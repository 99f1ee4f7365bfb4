from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import napari_kneeasm as ka


@pytest.fixture(scope="module")
def model():
    return ka.KneeModel(ka.load_model().shape.only(["patella"]).truncated(10))


@pytest.fixture(scope="module")
def patellas(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("patellas")
    for name, scores in enumerate(np.random.default_rng(0).normal(size=(4, 10))):
        ka.write_mesh(model.shape.surfaces(scores)["patella"], folder / f"{name}.ply")
    return folder


def test_a_model_is_compared_with_a_file(widget, press, choose, model, tmp_path):
    swapped = replace(model.shape.truncated(2), modes=model.shape.modes[[1, 0]])
    replace(model, shape=swapped).save(tmp_path / "swapped.kneeasm")
    panel = widget("Compare models")
    panel.scene.handover.use("patella", model)
    assert "name a second model" in press(panel, panel.start)
    choose(tmp_path / "swapped.kneeasm")
    press(panel, panel.open)
    press(panel, panel.start)
    assert [row["closest_mode"] for row in panel.table.rows] == [2, 1]
    panel.other.value, panel.modes.value = "patella", 3
    press(panel, panel.start)
    choose(tmp_path)
    press(panel, panel.save)
    assert list(pd.read_csv(tmp_path / "comparison.csv").dot_product) == pytest.approx([1] * 3)


def test_bones_are_cut_and_the_outcome_saved(widget, press, choose, patellas, tmp_path):
    panel = widget("Cut whole bones")
    panel.cohort.path.value = str(patellas)
    panel.form.fill(panel.form.settings().changed(bones=1, lengths=2, shortest=30, far_end=10))
    press(panel, panel.start)
    short, whole = (row for row in panel.table.rows if row["given"] == "nothing")
    assert short["length_mm"] == 30 and short["whole_rmse_mm"] > whole["whole_rmse_mm"]
    choose(tmp_path)
    press(panel, panel.save)
    assert len(pd.read_csv(tmp_path / "cuts.csv")) == 6 and (tmp_path / "cuts.png").exists()
    assert "shortest = 30" in (tmp_path / "cuts-settings.toml").read_text("utf-8")


def test_partial_bones_are_cross_validated(widget, press, model, patellas):
    panel = widget("Cross-validate partial bones")
    panel.scene.handover.use("patella", model)
    panel.cohort.path.value, panel.folds.value = str(patellas), "two"
    assert "whole numbers" in press(panel, panel.start)
    panel.folds.value, panel.fillings["mean"].value = "2", False
    panel.form.fields["min_length"].value = 20
    press(panel, panel.start)
    assert [row["filling"] for row in panel.table.rows] == ["none", "ppca", "fit"]
    assert all(row["rmse_mm"] < 0.3 and not row["wrong_starts"] for row in panel.table.rows)
    assert len(panel.plot.figure.axes) == 3
