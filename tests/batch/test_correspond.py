import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import trimesh

import napari_kneeasm as ka


class Pickling(ThreadPoolExecutor):
    """Sends work as processes do, without their start-up time."""

    def submit(self, *call):
        return super().submit(*pickle.loads(pickle.dumps(call)))


def test_the_cohorts_own_template_is_saved_and_a_rerun_is_resumed(tmp_path):
    sphere = trimesh.creation.icosphere(3)
    x, y, z = sphere.vertices.T
    cases = [
        ka.Case(
            f"w{w}",
            mesh=ka.Surface(np.c_[w * x + 4 * z**2, 17 * y + 5 * x * z, 25 * z], sphere.faces),
        )
        for w in (11, 12, 13)
    ]
    with Pickling() as processes:
        assert not ka.correspond_cohort(cases, tmp_path, executor=processes, mirror=False).failures
    template = ka.read_mesh(tmp_path / "template" / "bone.ply")
    assert np.array_equal(ka.read_mesh(tmp_path / "w12.ply").faces, template.faces)
    assert len(ka.correspond_cohort(cases, tmp_path, mirror=False).resumed) == 3

    ka.save_correspondence(ka.correspond(cases, mirror=False), saved := tmp_path / "saved")
    tables = [pd.read_csv(each / "correspondence.csv") for each in (tmp_path, saved)]
    pd.testing.assert_frame_equal(*tables)
