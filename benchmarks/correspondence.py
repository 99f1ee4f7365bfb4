"""Correspondence beside trimesh's nricp_amberg on the vsd femurs, and on the OAI labels.

The template is vsd-z001-L, decimated (pip install fast-simplification rtree). We start from no
pose; the peer is handed our similarity alignment, and is finished by projection.
"""

import time

import fast_simplification
import numpy as np
import pandas as pd
import trimesh
from real_scans import arguments, heading, row
from scipy import stats

import napari_kneeasm as ka
from napari_kneeasm.correspondence.match import judge
from napari_kneeasm.correspondence.matcher import METHODS, Matcher
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.correspondence.template import stacked
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.shape.learning import learn_shape
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.procrustes import best_similarity, superimpose

TARGETS = [f"vsd-z{number}-R" for number in ("009", "035", "049", "055", "057", "062")]


def amberg(template, bone, ours):
    pose = best_similarity(template.vertices, ours.surface.vertices, template.vertex_areas)
    source, target = (
        trimesh.Trimesh(s.vertices, s.faces, process=False)
        for s in (template.transformed(pose), bone)
    )
    warped = SurfaceIndex(bone).closest(trimesh.registration.nricp_amberg(source, target)).points
    surface = ka.Surface(warped, template.faces, {"seen": np.ones(len(warped), bool)})
    return judge(surface, Target(bone), template, mirrored=False, flag_residual=1)


def femurs(folder, methods=METHODS, targets=TARGETS):
    """Returns the processor seconds a bone, by method."""
    picks = pd.read_csv(folder / "landmarks.csv").sort_values("landmark").groupby("mesh")
    landmarks = {mesh: group[["x", "y", "z"]].to_numpy() for mesh, group in picks}
    source, mirror = ka.read_mesh(folder / "vsd-z001-L.ply"), np.array([-1, 1, 1])
    template = ka.Surface(
        *fast_simplification.simplify(source.vertices, source.faces, target_count=10000)
    )
    template = template.transformed(affine(np.diag(mirror)))
    carried = SurfaceIndex(template).closest(landmarks["vsd-z001-L"] * mirror)
    bones = {name: ka.read_mesh(folder / f"{name}.ply") for name in targets}
    matchers = {
        m: Matcher({"bone": template}, ka.CorrespondenceSettings(method=m)) for m in methods
    }
    starts = {name: matchers["kernel"]({"bone": bone})["bone"] for name, bone in bones.items()}
    runs = {
        m: lambda n, matcher=matcher: matcher({"bone": bones[n]})["bone"]
        for m, matcher in matchers.items()
    }
    runs["nricp_amberg"] = lambda name: amberg(template, bones[name], starts[name])
    heading("method", "CPU s a bone", "residual, mm", "median landmark error, mm", "folded, %")
    times = {}
    for method, run in runs.items():
        start = time.process_time()
        matches = [run(name) for name in targets]
        seconds = times[method] = (time.process_time() - start) / len(targets)
        corners = np.array([m.surface.vertices[template.faces[carried.faces]] for m in matches])
        errors = np.einsum("lc,blci->bli", carried.weights, corners) - [
            landmarks[n] for n in targets
        ]
        residual, folded = np.mean([(m.residual, m.folded) for m in matches], axis=0)
        row(method, seconds, residual, np.median(np.linalg.norm(errors, axis=2)), folded)
    return times


def knees(folder):
    """One visit per subject, so that the cases are independent."""
    cases = [case for case in ka.read_cohort(folder) if case.id.endswith("a")]
    result = ka.correspond(cases)
    template = ShapeModel.rigid(result.template)
    shapes, seen = stacked(template, list(result.cases.values()))
    model = learn_shape(shapes, seen, template, keep_size=False).truncated(5)
    aligned, scales = superimpose(shapes, seen, model, keep_size=False)
    common = seen.all(axis=0)
    moves = (aligned - model.mean.vertices)[:, common].reshape(len(cases), -1)
    scores = np.linalg.lstsq(model.modes[:, common].reshape(5, -1).T, moves.T)[0]
    heading(
        f"{len(cases)} OAI knees",
        "residual, mm",
        "folded, %",
        "flagged",
        "r of cut length with modes 1–5, size apart",
    )
    for name, table in result.table().groupby("structure"):
        text = ""
        if name != "patella":
            span = template.spans[name]
            lengths = np.array(
                [np.ptp(s[span][own[span], 2]) for s, own in zip(shapes, seen, strict=True)]
            )
            # Large knees fill more of the field of view and differ in shape: take size out.
            rest = [v - np.polyval(np.polyfit(scales, v, 1), scales) for v in (lengths, *scores)]
            text = ", ".join(f"{stats.pearsonr(rest[0], each)[0]:+.2f}" for each in rest[1:])
        row(name, table.residual_mm.mean(), table.folded_percent.mean(), table.flagged.sum(), text)


if __name__ == "__main__":
    options = arguments(__doc__, ("femurs", "knees"))
    if "femurs" in options.only:
        femurs(options.data / "femurs-whole")
    if "knees" in options.only:
        knees(options.data / "oai-labels")
