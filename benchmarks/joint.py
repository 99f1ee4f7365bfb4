"""The joint's measures: known movements, mirrored copies, real repeats, and 300 real knees."""

import time
from itertools import combinations

import numpy as np
import pandas as pd
from exam_stacks import cut_stack, exam_of
from real_scans import LEFT_OUT, arguments, heading, row
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.geometry.masks import bounding_box
from napari_kneeasm.geometry.transforms import about, affine
from napari_kneeasm.measurement.joint import GAUGES

THICK = {"femur": 1, "femoral_cartilage": 2, "meniscus": 3, "tibia": 4, "tibial_cartilage": 5}
THICK |= {"patella": 6, "patellar_cartilage": 7}
SPL = "femur=95,tibia=96,patella=98,medial_meniscus=82,lateral_meniscus=81"
TILT, WEDGE, SHIFT = 6.0, 4.0, 2.0  # degrees, degrees, mm


def values(labels, **options):
    """What is not `ok` is blank."""
    table = ka.measure(labels, **options).joint.set_index("measure")
    return table["value"].where(table["status"] == "ok")


def moved(labels, motions):
    """The bones and menisci alone. `motions` has a 4 × 4 motion in the world for some of them."""
    array = np.zeros_like(labels.array)
    for name in "medial_meniscus", "lateral_meniscus", "femur", "tibia", "patella":
        mask = labels.array == ka.LABELS[name]
        if name in motions and mask.any():
            box = bounding_box(mask, (6 / labels.spacing).astype(int))
            grid = labels.affine @ affine(shift=[each.start for each in box])
            back = np.linalg.inv(motions[name] @ grid) @ grid
            part = ndimage.affine_transform(
                mask[box], back, output=np.float32, order=1, mode="nearest"
            )
            mask[box] = part > 0.5
        array[mask] = ka.LABELS[name]
    return labels.with_array(array)


def wedged(labels, reading):
    """The tibia with its top 10 mm sheared, which tilts the plateau and leaves the shaft."""
    (back, up, _), middle = reading.view, reading.lines[1, 1]
    mask = labels.array == ka.LABELS["tibia"]
    cells = np.mgrid[bounding_box(mask, 8)].reshape(3, -1).T
    places = labels.to_world(cells)
    depths = (places - reading.lines[0].mean(axis=0)) @ up
    drops = (
        np.tan(np.radians(WEDGE)) * ((places - middle) @ back) * np.clip((depths + 14) / 7, 0, 1)
    )
    sources = labels.to_index(places + drops[:, None] * up).T
    inside = ndimage.map_coordinates(mask, sources, np.float32, order=1, mode="nearest") > 0.5
    array = labels.array * ~mask
    array[tuple(cells[inside].T)] = ka.LABELS["tibia"]
    return labels.with_array(array)


def known(labels):
    """By measure, how far the change that is found lies from the one that was made."""
    labels = moved(labels, {})
    before = ka.measure(labels).readings
    medial, forward, up = before["tt_tg"].view
    tilt = Rotation.from_rotvec(np.cross(medial, forward) * np.radians(TILT)).as_matrix()
    motions = {
        "patella": affine(shift=3 * forward)
        @ about(tilt, before["patellar_tilt"].lines[0].mean(axis=0))
    }
    made = {"patellar_tilt": TILT}
    for side, outward in ("medial", 1), ("lateral", -1):
        if (own := before[f"{side}_meniscus_extrusion"]).status == "ok":
            motions[f"{side}_meniscus"] = affine(shift=outward * SHIFT * own.view[0])
            made[f"{side}_meniscus_extrusion"] = SHIFT
    gaps = {f"{side}_joint_space": SHIFT for side in ("medial", "lateral")}
    slopes = {f"{side}_tibial_slope": WEDGE for side in ("medial", "lateral")}
    trials = [
        (moved(labels, motions), made),
        (moved(labels, {"tibia": affine(shift=-SHIFT * up)}), gaps),
        (moved(labels, {"tibia": affine(shift=-SHIFT * medial)}), {"tt_tg": SHIFT}),
    ]
    if before["medial_tibial_slope"].status == "ok":  # Some scans show too little shaft.
        trials.append((wedged(labels, before["medial_tibial_slope"]), slopes))
    found = ((values(changed), made) for changed, made in trials)
    return {k: after[k] - before[k].value - x for after, made in found for k, x in made.items()}


def movements(data, subjects=LEFT_OUT):
    knees = [ka.read_labels(data / "atlas/labels.nrrd", SPL)]
    cohort = ka.read_cohort(data / "oai-labels", cases=[f"{each}a" for each in subjects])
    errors = pd.DataFrame(map(known, [*knees, *(each.read_labels() for each in cohort)]))
    heading("known change", "knees", "mean error", "largest error")
    for name, own in errors.items():
        row(name, own.count(), own.mean(), own.abs().max())


def copies(data):
    labels = ka.read_labels(data / "second-labels" / "labels-fatsat.nii.gz")
    reversed_rows = affine(np.diag([1, -1, 1]), [0, labels.shape[1] - 1, 0])
    others = {
        "mirrored": ka.Volume(labels.array, affine(np.diag([-1, 1, 1])) @ labels.affine),
        "axes reordered": ka.Volume(
            labels.array.transpose(2, 0, 1), labels.affine[:, [2, 0, 1, 3]]
        ),
        "rows reversed": ka.Volume(labels.array[:, ::-1], labels.affine @ reversed_rows),
    }
    first = values(labels)
    heading("copy", "measures", "same blanks", "largest difference")
    for name, copy in others.items():
        own = values(copy)
        row(name, own.count(), own.isna().equals(first.isna()), f"{(own - first).abs().max():.1g}")


def repeats(data, model):
    """A value is `ok` if the result is too. A pair's bar is the root sum of its two squares."""
    (spin,) = ka.read_exam(data / "exams/multi-echo").series
    research = [ka.read_volume(each) for each in sorted(data.glob("exams/research/image-*"))]
    stacks = {plane: cut_stack(research[0], plane) for plane in ("sagittal", "coronal")}
    knees = {
        "DESS and T1rho": research,
        "spin echoes": spin.echoes[:4],
        "DESS, 4 mm stacks cut from it, and their exam": [
            research[0],
            *stacks.values(),
            exam_of(stacks),
        ],
    }
    for knee, scans in knees.items():
        results = [ka.segment(each, model) for each in scans]
        tables = [ka.measure(each).joint.set_index("measure") for each in results]
        for table, result in zip(tables, results, strict=True):
            table["ok"] = (table["status"] == "ok") & (result.status == "ok")
        pairs = list(combinations(tables, 2))
        gaps = pd.DataFrame((a["value"] - b["value"]).abs() for a, b in pairs).to_numpy()
        bars = np.array([np.hypot(a["uncertainty"], b["uncertainty"]) for a, b in pairs])
        oks = np.array([a["ok"] & b["ok"] for a, b in pairs])
        heading(knee, "RMS difference", "most", "within the bars", "pairs ok", "their RMS")
        for name, gap, bar, ok in zip(GAUGES, gaps.T, bars.T, oks.T, strict=True):
            rms = [np.mean(x**2) ** 0.5 if len(x) else "" for x in (gap, gap[ok])]
            row(name, rms[0], gap.max(), f"{sum(gap <= bar)} of {len(gap)}", sum(ok), rms[1])


def spreads(table):
    heading(f"of {len(table)} knees", "measured", "mean", "SD", "2.5%", "97.5%")
    for name, own in table.items():
        row(name, own.count(), own.mean(), own.std(), *own.quantile([0.025, 0.975]))


def population(data):
    cohort = ka.read_cohort(data / "oai-thick-labels")
    spreads(pd.DataFrame(values(each.labels, numbering=THICK) for each in cohort))


def progression(data):
    cases = [x for x in ka.read_cohort(data / "oai-labels") if x.subject in LEFT_OUT]
    heading("left-out knee; b is years after a", "shape score")
    for case in cases:
        row(case.id, values(case.labels)["shape_score"])


def speed(data):
    """Of labels in memory."""
    knees = {
        "0.7 × 0.36 × 0.36 mm": ka.read_cohort(data / "oai-labels")[0].read_labels(),
        "3 × 0.36 × 0.36 mm": ka.read_labels(
            ka.read_cohort(data / "oai-thick-labels")[0].labels, THICK
        ),
    }
    heading("warm measure", "s", "processor s")
    for name, labels in knees.items():
        times = []
        for _ in range(4):
            start = np.array([time.perf_counter(), time.process_time()])
            ka.measure(labels)
            times.append([time.perf_counter(), time.process_time()] - start)
        row(name, *np.min(times, axis=0))


if __name__ == "__main__":
    parts = movements, copies, repeats, population, progression, speed
    options = arguments(__doc__, [each.__name__ for each in parts])
    for part in (each for each in parts if each.__name__ in options.only):
        part(options.data, *[options.model] * (part is repeats))
