"""The menisci on real scans: Dice, agreement between series of one knee, edits found, and time."""

import time

import numpy as np
from real_scans import arguments, dice, heading, row
from scipy import ndimage

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import MENISCI
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.topology import face_volumes
from napari_kneeasm.geometry.transforms import affine, apply, unit
from napari_kneeasm.model.atlas import atlas
from napari_kneeasm.model.menisci import tibial_frame
from napari_kneeasm.segmentation.menisci import find_menisci

SHIFT, GAP = 3.0, 10.0  # mm


def labelled(data, model):
    found = ka.segment(data / "scans/image-fatsat.nii.gz", model).labels
    scores = ka.evaluate(found, data / "second-labels/labels-fatsat.nii.gz").set_index("structure")
    truth = ka.read_labels(data / "second-labels/labels-fatsat.nii.gz")
    moved = np.roll(truth.array, (-1, -1), np.flatnonzero(truth.spacing < 1))
    heading("fat-suppressed", "Dice", "mean distance, mm", "volume, %", "Dice, labels a pixel over")
    for name in MENISCI:
        own = scores.loc[name, ["dice", "avgd_mm", "volume_difference_percent"]]
        row(name, *own, dice(found.array, moved, ka.LABELS[name]))


def echoes(data):
    return ka.read_exam(data / "exams/multi-echo").series[0].echoes


def repeats(data, model):
    """Each series is segmented alone. Volumes are those of its labels, as `measure` counts them."""
    research = map(ka.read_volume, sorted(data.glob("exams/research/image-*")))
    heading("series", "meniscus", "volumes, mm³", "farthest from the mean", "largest over least")
    for knee, scans in {"DESS and T1rho": research, "eight spin echoes": echoes(data)}.items():
        results = [ka.segment(each, model).labels for each in scans]
        for name in MENISCI:
            own = np.array([(x.array == ka.LABELS[name]).sum() * x.voxel_volume for x in results])
            spreads = abs(own / own.mean() - 1).max(), own.max() / own.min() - 1
            row(knee, name, " ".join(f"{x:.0f}" for x in own), *(f"{x:.1%}" for x in spreads))


def edits(scan, result, name):
    """By kind: the scan with a meniscus removed, cut across or pushed outward; and what is left.

    What takes its place is only as bright as the brighter cartilage, which is harder than fluid.
    """
    surface, value, rng = result.surfaces[name], ka.LABELS[name], np.random.default_rng(0)
    frame, own = tibial_frame(result.surfaces["tibia"]), result.labels.array == value
    free = own | (result.labels.array == 0)
    near = np.zeros_like(own)
    for step in np.vstack([np.eye(3), -np.eye(3)]):
        near |= rasterise({1: surface.transformed(affine(shift=step))}, scan).array > 0
    cells = np.argwhere((near | own) & free)
    cartilage = scan.array[result.labels.array == ka.LABELS["femoral_cartilage"]]
    bright = np.percentile(cartilage, 80) * rng.normal(1, 0.08, len(cells))

    def without(rows):
        array, left = scan.array.astype(np.float32), own.copy()
        array[tuple(cells[rows].T)], left[tuple(cells[rows].T)] = bright[rows], False
        return array, left

    yield "removed", *without(slice(None))
    places = apply(np.linalg.inv(frame), scan.to_world(cells))
    middle = np.median(places, axis=0)
    yield "torn", *without((abs(places[:, 0] - middle[0] * 0.75) < GAP / 2) & (places[:, 1] > 8))
    move = SHIFT * np.sign(middle[0]) * unit(frame[:3, 0])
    left = (rasterise({1: surface.transformed(affine(shift=move))}, scan).array > 0) & free
    array, sources = without(slice(None))[0], scan.to_index(scan.to_world(np.argwhere(left)) - move)
    array[left] = ndimage.map_coordinates(scan.array, sources.T, order=1)
    yield "extruded", array, left


def edited(data, model):
    """`followed`: of the voxels that an edit adds or takes away, the share labelled to match."""
    scans = {"DESS": ka.read_volume(data / "exams/research/image-dess-echo1.nii.gz")}
    scans["spin echo"] = echoes(data)[3]
    heading("scan", "meniscus", "edit", "followed", "Dice with what is left")
    for kind, scan in scans.items():
        result = ka.segment(scan, model)
        for name in MENISCI:
            before = result.labels.array == ka.LABELS[name]
            for edit, array, left in edits(scan, result, name):
                after = ka.segment(scan.with_array(array), model).labels.array == ka.LABELS[name]
                followed = np.mean((after == left)[before != left])
                row(kind, name, edit, f"{followed:.0%}", dice(after, left, 1) if left.any() else "")


def others(data, model):
    """Scans without labels of the menisci can only show that they are found, and how fast."""
    heading("scan", "medial, mm³", "lateral, mm³", "CPU, ms")
    for path in [*sorted(data.glob("t1-cohort/image-*")), *sorted(data.glob("scans/image-*"))]:
        volume, times = ka.read_volume(path), []
        result, scan = ka.segment(volume, model), Scan(volume)
        bones = {name: result.surfaces[name] for name in atlas() if name in result.surfaces}
        for _ in range(5):
            start = time.process_time()
            found, _ = find_menisci(model, bones, [(scan, np.eye(4))])
            times.append(time.process_time() - start)
        volumes = (round(face_volumes(found[x]).sum()) if x in found else "none" for x in MENISCI)
        row(path.name, *volumes, round(1000 * np.median(times)))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (labelled, repeats, edited, others)}
    options = arguments(__doc__, list(parts))
    for part in options.only:
        parts[part](options.data, ka.load_model(options.model))
