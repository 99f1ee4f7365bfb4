"""Dice on the real scans: untrained, and trained on T1 knees with the scored knee left out."""

import numpy as np
import pandas as pd
from real_scans import arguments, heading, real_cases, row, t1_cases

import napari_kneeasm as ka

LEFT_KNEES = ("04", "08")
BONES = ["femur", "tibia", "patella"]
TRAININGS = {
    "six": (6, {}),
    "three": (3, {}),
    "one": (1, {}),
    "scratch": (6, {"base": "scratch"}),
    "profiles": (6, {"cost": "profiles"}),
}


def scored(case, model, **settings):
    image, labels = case.read_pair()
    result = ka.segment(image, model, **settings)
    whole = ka.evaluate(result.labels, labels)
    rows = ka.evaluate(result.labels, labels, labelled_rows=True)
    right_side = result.side == ("left" if case.id in LEFT_KNEES else "right")
    return rows.assign(whole=whole.dice, case=case.id, side=right_side, ok=result.status == "ok")


def summary(name, tables):
    table = pd.concat(tables)
    means = table.groupby("structure")[["dice", "whole", "avgd_mm"]].mean().loc[BONES]
    long_bones, cases = table[table.structure != "patella"], table.groupby("case").first()
    row(
        name,
        " / ".join(f"{each:.4f}" for each in means.dice),
        " / ".join(f"{each:.3f}" for each in means.whole[:2]),
        " / ".join(f"{each:.2f}" for each in means.avgd_mm[:2]),
        float(long_bones.dice.min()),
        f"{cases.side.sum()}, {cases.ok.sum()} of {len(cases)}",
    )


if __name__ == "__main__":
    options = arguments(__doc__, ("starter", *TRAININGS))
    cases, starter = t1_cases(options.data), ka.load_model(options.model)
    if "starter" in options.only:
        heading("untrained", *ka.LABELS, "status", "estimated")
        for case in real_cases(options.data)[len(cases) :]:
            if case.labels is not None:
                result = ka.segment(case.image, starter)
                dice = ka.evaluate(result.labels, case.labels).set_index("structure").dice
                row(
                    case.id,
                    *(dice.get(name, "") for name in ka.LABELS),
                    result.status,
                    " ".join(result.estimated),
                )
    heading(
        "t1-cohort", "Dice, labelled rows", "whole volume", "AvgD, mm", "worst", "side right, ok"
    )
    if "starter" in options.only:
        summary("untrained, marrow", [scored(case, starter, boundary="marrow") for case in cases])
    for name in (each for each in options.only if each in TRAININGS):
        count, settings = TRAININGS[name]
        # Each knee is scored by a model of the `count` knees that follow it.
        folds = [(case, list(np.roll(cases, -1 - i)[:count])) for i, case in enumerate(cases)]
        summary(name, [scored(case, ka.train(others, **settings)) for case, others in folds])
