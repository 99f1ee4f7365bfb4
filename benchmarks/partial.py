"""Completion and learning from fragments, on the whole and the proximal femurs.

Every score is of a subject that its model never saw. Times are CPU seconds.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

import napari_kneeasm as ka
from napari_kneeasm.analysis.partial.cut_lengths import cutter, left_out_models
from napari_kneeasm.analysis.partial.folds import FILLINGS, fold_summary, tested
from napari_kneeasm.completion.pieces import only_bone
from napari_kneeasm.completion.training import accepted, with_pieces
from napari_kneeasm.correspondence.template import stacked
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.runner.cases import run_all
from napari_kneeasm.settings.completion import CutSettings, FoldSettings
from napari_kneeasm.shape.learning import learn_shape
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.shape.smooth_modes import spread
from napari_kneeasm.steps import finish

PARTS = "folds", "cuts", "speed", "shapeworks"


def show(title, table):
    print(f"\n{title}\n\n| {' | '.join(table.columns)} |\n|{'---|' * len(table.columns)}")
    for row in table.itertuples(index=False):
        cells = (f"{each:.3g}" if isinstance(each, float) else str(each) for each in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def cohort(folder):
    """With the meshes read once, and a person's two sides as one subject."""
    return [
        replace(
            case, mesh=only_bone(case), subject=case.subject.removesuffix("-L").removesuffix("-R")
        )
        for case in ka.read_cohort(folder)
    ]


def folds(model, pieces, count, fillings):
    for fitter in ("classic", "posterior"):
        completion = ka.CompletionSettings(fitter=fitter)
        table = finish(tested(model, pieces, FoldSettings(), completion, [count], fillings))
        show(f"400 points on {len(pieces)} proximal femurs, {fitter} fitter", fold_summary(table))


def top_100(model, case):
    trial, _ = cutter(model, CutSettings(), ka.CompletionSettings(), case)
    return [{"given": given} | trial(100, given) for given in ("nothing", "far end", "length")]


def cuts(matched, cases):
    rows = []
    for model, own in left_out_models(matched, cases, cases):
        for each in finish(run_all(partial(top_100, model), own, activity="Cutting")):
            rows += each
    table = pd.DataFrame(rows).drop(columns="top_rmse_mm")
    table["to_review_percent"] = 100.0 * (table.pop("status") != "ok")
    show(
        f"The top 100 mm of {len(cases)} whole femurs",
        table.groupby("given", sort=False, as_index=False).mean(),
    )


def speed(model, pieces):
    cases, rng, rows = list(pieces), np.random.default_rng(0), []
    model = with_pieces(model, [pieces[case] for case in cases[12:]], ka.PartialSettings().filling)
    for count in (400, 400, 50):  # The first prepares the model.
        times = []
        for case in cases[:12]:
            points, start = rng.permutation(case.mesh.vertices)[:count], time.process_time()
            first, middle = ka.complete(points[:-1], model), time.process_time()
            ka.complete(points, model, previous=first)
            times.append((middle - start, time.process_time() - middle))
        rows.append((count, *np.median(times, axis=0)))
    show(
        "Seconds a fit",
        pd.DataFrame(rows[1:], columns=["points", "unknown pose", "one more click"]),
    )


def quality(points, mirrored, cases):
    """Left-out mean distance to the surface, and specificity, of (S, N, 3) corresponding points."""
    signs = np.where(mirrored[:, None], [-1, 1, 1], 1)
    points, weights = points * signs[:, None], np.ones(points.shape[1])
    mean = points[0]
    for _ in range(4):
        moves = [best_similarity(each, mean, weights, scale=False) for each in points]
        aligned = np.array([apply(*each) for each in zip(moves, points, strict=True)])
        mean = aligned.mean(axis=0)
    flat, errors = aligned.reshape(len(points), -1), {10: [], 20: []}
    for i, case in enumerate(cases):
        others = flat[[each.subject != case.subject for each in cases]]
        middle, index = others.mean(axis=0), SurfaceIndex(case.mesh)
        axes = np.linalg.svd(others - middle, full_matrices=False)[2]
        for count, own in errors.items():
            rebuilt = (middle + axes[:count] @ (flat[i] - middle) @ axes[:count]).reshape(-1, 3)
            own.append(
                index.closest(apply(np.linalg.inv(moves[i]), rebuilt) * signs[i]).distances.mean()
            )
    _, sizes, axes = np.linalg.svd(flat - mean.ravel(), full_matrices=False)
    drawn = np.random.default_rng(0).normal(size=(500, 10)) * sizes[:10] / np.sqrt(len(flat) - 1)
    shapes = (mean.ravel() + drawn @ axes[:10]).reshape(500, -1, 3)
    nearest = [np.linalg.norm(aligned - each, axis=2).mean(axis=1).min() for each in shapes]
    return np.mean(errors[10]), np.mean(errors[20]), np.mean(nearest)


def shapeworks(cases, file):
    published = np.load(file)
    cases = [case for case in cases if case.id in published]
    theirs = np.array([published[case.id] for case in cases], float)
    rows = []
    for name, compact in (("ours", False), ("ours, compact", True)):
        matches = [each["bone"] for each in ka.correspond(cases, compact=compact).cases.values()]
        mirrored = np.array([each.mirrored for each in matches])
        points = in_their_region(matches, theirs)
        near = np.mean([cKDTree(b).query(a)[0] < 5 for a, b in zip(theirs, points, strict=True)])
        rows.append((name, *quality(points, mirrored, cases), 100 * near))
    rows.append(("ShapeWorks", *quality(theirs, mirrored, cases), 100.0))
    columns = ["left out, 10 modes (mm)", "20 modes (mm)", "specificity, 10 modes (mm)"]
    columns = ["points", *columns, "particles within 5 mm of them (%)"]
    show(f"{len(cases)} utah femurs", pd.DataFrame(rows, columns=columns))


def in_their_region(matches, theirs):
    """As many of our vertices, of those that all bones show and that lie among the particles."""
    ours, seen = (
        np.array([m.surface.vertices for m in matches]),
        np.all([m.seen for m in matches], axis=0),
    )
    gaps = np.array([cKDTree(a).query(b)[0] for a, b in zip(theirs, ours, strict=True)])
    among = np.flatnonzero((np.median(gaps, axis=0) < 2.6) & seen)
    return ours[:, among[spread(ours[0, among], theirs.shape[1])]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--fillings", nargs="+", choices=FILLINGS, default=FILLINGS)
    options = parser.parse_args()
    wholes, tops = (cohort(options.data / f"femurs-{each}") for each in ("whole", "proximal"))
    if "shapeworks" in options.only:
        shapeworks(tops, options.data / "femurs-proximal" / "shapeworks-particles.npz")
    if set(options.only) == {"shapeworks"}:
        return
    matched = ka.correspond(wholes)
    if "cuts" in options.only:
        cuts(matched, wholes)
    if {"folds", "speed"} & set(options.only):
        template = ShapeModel.rigid(matched.template)
        shapes = stacked(template, list(matched.cases.values()))
        model = ka.KneeModel(learn_shape(*shapes, template, keep_size=False))
        pieces = finish(accepted(model, tops, FoldSettings().min_length, None, None))
        if "speed" in options.only:
            speed(model, pieces)
        if "folds" in options.only:
            folds(model, pieces, options.folds, options.fillings)


if __name__ == "__main__":
    main()
