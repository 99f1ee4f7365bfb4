"""Femoral thickness by pymskt at its defaults. Run in its own Python with: LABELS OUTPUT.npz"""

import sys
import time

import numpy as np
from pymskt.mesh import BoneMesh

start = time.process_time()
femur = BoneMesh(path_seg_image=sys.argv[1], label_idx=1, list_cartilage_labels=[2])
femur.create_mesh()
femur.calc_cartilage_thickness()
seconds = time.process_time() - start
np.savez(
    sys.argv[2],
    vertices=np.array(femur.points),
    faces=np.array(femur.faces).reshape(-1, 4)[:, 1:],
    thickness=np.array(femur.point_data["thickness (mm)"]),
    seconds=seconds,
)
