import numpy as np

import napari_kneeasm as ka
from napari_kneeasm.appearance.evidence import Probes
from napari_kneeasm.appearance.tissues import is_articular, tissue_levels
from napari_kneeasm.geometry.transforms import affine


def test_articular_places_have_cartilage_on_every_bone():
    model = ka.load_model()
    articular = is_articular(model.appearance.places)
    for span in model.shape.spans.values():
        assert np.mean(model.cartilage.mean[span][articular[span]] > 1) > 0.75


def test_levels_are_unknown_where_too_little_is_in_view():
    model = ka.load_model()
    places, mean = model.appearance.places, model.shape.mean
    rows = np.flatnonzero(~is_articular(places))
    probes = Probes(rows, mean.vertices[rows], mean.normals[rows], np.eye(3))
    image = ka.Volume(np.full((4, 4, 4), 0.5), affine(50.0))
    articular, others = tissue_levels(image, probes, places).reshape(2, -1)
    assert np.isnan(articular).all()
    assert np.allclose(others, 0.5)
