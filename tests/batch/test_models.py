from pathlib import Path

import numpy as np
import pytest

import napari_kneeasm as ka


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_model_of_each_released_format_still_loads(version):
    model = ka.load_model(Path(__file__).with_name(f"format-{version}.kneeasm"))
    for since, extra in ((2, model.appearance.tracer), (3, model.appearance.gauge)):
        answer = extra and extra(np.ones((1, 2), "f4")).tolist()
        assert answer == (None if version < since else [[3.0]])
    shape = model.shape
    assert model.structures == ("femur", "femoral_cartilage")
    assert model.cartilage.mean.tolist() == list(range(8))
    assert model.appearance.habit == "marrow"
    assert model.appearance.networks[1](np.ones((1, 2), "f4")).tolist() == [[3.0]]
    assert model.annotations.zones["top"].sum() == 4
    assert model.whole.variances.tolist() == shape.variances.tolist()
    assert (model.search.iterations, model.provenance["credit"]) == (7, "a box")
    assert np.allclose(np.ptp(shape.mean.vertices, axis=0), [10, 20, 30])
    assert np.allclose(np.ptp(shape.instance([2]), axis=0), [12, 24, 36])


def test_one_bone_of_the_starter_goes_to_statismo_and_back(tmp_path):
    ka.convert_model(None, tmp_path / "tibia.h5", structure="tibia")
    ka.convert_model(tmp_path / "tibia.h5", tmp_path / "tibia.kneeasm", structure="tibia")
    first, back = (
        ka.load_model().shape.only(["tibia"]),
        ka.load_model(tmp_path / "tibia.kneeasm").shape,
    )
    assert np.array_equal(first.mean.faces, back.bones["tibia"].faces)
    assert np.allclose((first.modes**2).sum(axis=0), (back.modes**2).sum(axis=0), atol=1e-3)
    with pytest.raises(ka.InputError, match="no fibula"):
        ka.convert_model(None, tmp_path / "fibula.h5", structure="fibula")
