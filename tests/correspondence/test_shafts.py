import numpy as np

import napari_kneeasm as ka
from napari_kneeasm.correspondence.shafts import cut
from napari_kneeasm.correspondence.template import first_template
from napari_kneeasm.geometry.topology import border_loops


def test_a_template_closes_cut_condyles_and_keeps_the_shafts_open():
    bones = {}
    for name, bone in ka.load_model().shape.only(["femur", "tibia"]).bones.items():
        short = cut(bone, np.abs(bone.vertices[:, 2]), 50)
        bones[name] = cut(short, np.abs(short.vertices[:, 0]), 33)
        assert len(border_loops(bones[name].faces)) > 1
    for bone in first_template([bones], 3).values():
        (rim,) = border_loops(bone.faces)
        assert np.abs(bone.vertices[rim, 2]).min() > 40
