from dataclasses import replace

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.shape.annotations import Annotations


def test_a_models_zones_and_landmarks_reach_a_segmented_knee(knee):
    model = ka.load_model()
    numbers = np.arange(len(model.shape.mean.vertices)) - model.shape.spans["tibia"].start
    marks = Annotations({"patch": (numbers >= 0) & (numbers < 9)}, {"spot": 1.0 * (numbers == 7)})
    result = ka.segment(knee[0], replace(model, annotations=marks))
    tibia = result.surfaces["tibia"]
    assert list(np.flatnonzero(tibia.values["zone_patch"])) == list(range(9))
    assert "zone_patch" not in result.surfaces["femur"].values
    assert result.landmarks["spot"] == pytest.approx(tibia.vertices[7])
