"""Learn the starter's menisci, and put them into a model.

python examples/rebuild_menisci.py DATA WORK model.kneeasm starter.kneeasm

It needs the extra `train`, and about 45 minutes of one core. Whatever is in WORK is not made
again, and the labelled knees there are shared with rebuild_cartilage_network.py.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from rebuild_cartilage_network import THICK, donors
from scipy import ndimage

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import MENISCI
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.io.archive import read_archive, write_archive
from napari_kneeasm.io.labels import read_labels
from napari_kneeasm.model.menisci import MeniscusModel
from napari_kneeasm.training.cartilage.knees import Donor, donor
from napari_kneeasm.training.menisci.knees import MeniscalKnee, ring_models
from napari_kneeasm.training.menisci.optimising import trained, untrained
from napari_kneeasm.training.menisci.samples import (
    read_samples,
    real_samples,
    simulated_samples,
    write_samples,
)

SIGNALS = 2  # Fillings of tissue for each knee.
STEPS, REAL_STEPS, REAL_SHARE = 8000, 1500, 0.25
CREDIT = "Shapes of the labels of Zhuang et al. (github.com/zixuzhuang/OAI_seg)."


def labelled(data, work, model):
    """The knees whose bones match the atlas, and the SPL atlas's ligaments and muscles."""
    (spl,), _, _ = donors(data, work, model)
    knees = {}
    for case in ka.read_cohort(data / "oai-thick-labels"):
        paths = [work / f"{each}/thick-{case.id}.zip" for each in ("donors", "menisci")]
        source, path = ka.read_volume(case.labels), next(filter(Path.exists, paths), paths[1])
        if not path.exists() and (found := donor(source, THICK, {"menisci": [3]}, model)):
            found.save(path)
        if path.exists():
            labels = read_labels(source, f"{THICK},meniscus=3")
            knees[case.id] = MeniscalKnee.of(Donor.read(path, model.shape), labels)
    return knees, [spl.organs["ligaments"], spl.organs["muscles"]]


def simulated(knees, organs, work):
    for number, (name, knee) in enumerate(knees.items()):
        if not (path := work / f"menisci/simulated/{name}.npz").exists():
            rng = np.random.default_rng(number)
            write_samples(simulated_samples(knee, organs, SIGNALS, rng), path)
        yield from (each for each in read_samples(path) if each.is_plausible)


def stacks(scan):
    """The scan and, if its slices are thin, stacks of about 4 mm along its first and last axes."""
    yield scan
    for axis in (0, 2) if scan.spacing.max() < 2 else ():
        steps = np.where(np.arange(3) == axis, round(4 / scan.spacing[axis]) | 1, 1)
        array = ndimage.uniform_filter(scan.array, steps, "f4")[:: steps[0], :, :: steps[2]]
        yield ka.Volume(array, scan.affine @ affine(np.diag(steps)))


def real(data, model):
    """Each series learns the menisci that the model finds in all series of its knee together.

    The spin echoes and the fat-suppressed scan are left out, to be scored.
    """
    single = [data / "scans/image-lowfield.nii.gz", *sorted(data.glob("t1-cohort/image-*"))]
    rng = np.random.default_rng(0)
    for paths in sorted(data.glob("exams/research/image-*")), *([each] for each in single):
        exam = ka.Exam([ka.Series(each.name, [ka.read_volume(each)]) for each in paths])
        fused = ka.segment(exam, model)
        for series in (x for x in exam.series if not fused.series[x.name].left_out):
            menisci = [fused.on_series(series.name).surfaces.get(name) for name in MENISCI]
            for scan in stacks(series.image) if all(menisci) else ():
                yield from real_samples(scan, ka.segment(scan, model).surfaces, menisci, 12, rng)


def learned(data, work, model):
    knees, organs = labelled(data, work, model)
    samples, start = list(simulated(knees, organs, work)), untrained(np.random.default_rng(0))
    weights = trained(start, samples, STEPS, 0.003, work / "menisci/simulated.zip")
    first = MeniscusModel(weights, ring_models(list(knees.values())))
    reals = [each for each in real(data, replace(model, menisci=first)) if each.is_plausible]
    samples += reals * round(REAL_SHARE / (1 - REAL_SHARE) * len(samples) / len(reals))
    weights = trained(weights, samples, REAL_STEPS, 0.0007, work / "menisci/real.zip")
    return replace(first, weights=weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "data", "work", "model", "output":
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    model = ka.load_model(options.model)
    if not (part := options.work / "menisci.zip").exists():
        write_archive(part, *learned(options.data, options.work, model).packed())
    menisci, provenance = MeniscusModel.unpacked(*read_archive(part)), {"menisci": CREDIT}
    replace(model, menisci=menisci, provenance={**model.provenance, **provenance}).save(
        options.output
    )
