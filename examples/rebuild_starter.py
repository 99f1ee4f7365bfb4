"""Rebuild the starter model: training from scratch on the OAI labels, plus the data's credit.

It keeps the atlas's mesh, and reads no earlier starter.

python examples/rebuild_starter.py OAI_LABELS_FOLDER starter.kneeasm
"""

import sys
from dataclasses import replace

import napari_kneeasm as ka
from napari_kneeasm.model.atlas import atlas_template
from napari_kneeasm.steps import finish

LEFT_OUT = ("03", "08", "13", "18", "23", "28", "33")
CREDIT = (
    "Learned from manual labels of Osteoarthritis Initiative scans by Woo et al. "
    "(arXiv:2211.16696) and Zhuang et al. (OAI_seg), from the SPL Knee Atlas, and from the example "
    "scans of pyKNEEr, pymskt, KneeBones3Dify and Alex8211101/Knee_segmentation. "
    "For non-commercial research only."
)

cases = [case for case in ka.read_cohort(sys.argv[1]) if case.subject not in LEFT_OUT]
steps = ka.train.steps(cases, base="scratch", template=atlas_template(), learning_steps=60_000)
model = finish(steps, lambda step: print(step.activity, step.done, "of", step.total, flush=True))
replace(model, provenance={**model.provenance, "credit": CREDIT}).save(sys.argv[2])
