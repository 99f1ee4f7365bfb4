"""Train the starter's cartilage network, and put it into a model on the atlas's mesh.

python examples/rebuild_cartilage_network.py DATA WORK model.kneeasm starter.kneeasm

It needs the extra `train`, and about two and a half hours of one core. Whatever is in WORK is not
made again, so a run that was stopped goes on where it was.
"""

import argparse
import logging
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

import napari_kneeasm as ka
from napari_kneeasm.appearance.cartilage_network import CartilageNetwork
from napari_kneeasm.measurement.motion import bone_motions
from napari_kneeasm.model.atlas import atlas
from napari_kneeasm.segmentation.joint import atlas_sheet, joint_of
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.training.cartilage.augmenting import augmented
from napari_kneeasm.training.cartilage.knees import Donor, donor, varied
from napari_kneeasm.training.cartilage.optimising import trained, untrained
from napari_kneeasm.training.cartilage.real import real_samples
from napari_kneeasm.training.cartilage.samples import read_samples, simulated_samples, write_samples
from napari_kneeasm.training.simulated_samples import Knee

LEFT_OUT = ("03", "08", "13", "18", "23", "28", "33")
THICK = "femur=1,femoral_cartilage=2,tibia=4,tibial_cartilage=5,patella=6,patellar_cartilage=7"
SPL = (
    "femur=95,femoral_cartilage=83,tibia=96,tibial_cartilage=84+85,patella=98,patellar_cartilage=86"
)
THICK_KNEES, SIMULATED_KNEES, SIMULATED_STEPS = 120, 550, 18000
REAL_SHARE = 0.1  # Of the samples, for each real acquisition.
ACQUISITIONS = ("dess", "t1rho", "spin-echo")


def donors(data, work, model):
    """The SPL atlas, the knees of thin slices, and those of thick slices and menisci."""
    if not (done := work / "donors/done").exists():
        organs = {"ligaments": range(31, 49), "muscles": range(12, 27)}
        sources = {"atlas": (data / "atlas/labels.nrrd", SPL, organs)}
        for case in ka.read_cohort(data / "oai-labels"):
            if case.subject not in LEFT_OUT:
                sources[f"thin-{case.id}"] = case.labels, None, {}
        for case in ka.read_cohort(data / "oai-thick-labels")[:THICK_KNEES]:
            sources[f"thick-{case.id}"] = case.labels, THICK, {"menisci": [3]}
        for name, (path, numbering, organs) in sources.items():
            if found := donor(ka.read_volume(path), numbering, organs, model):
                found.save(done.with_name(f"{name}.zip"))
        done.touch()
    return (
        [Donor.read(path, model.shape) for path in sorted(done.parent.glob(f"{kind}*"))]
        for kind in ("atlas", "thin", "thick")
    )


def simulated(data, work, model):
    (spl,), thin, thick = donors(data, work, model)
    for number in range(SIMULATED_KNEES):
        if not (path := work / f"simulated/{number}.npz").exists():
            rng = np.random.default_rng(number)
            lender = thick[rng.integers(len(thick))]
            own = thin[rng.integers(len(thin))] if rng.random() < 0.6 else lender
            organs = [
                lender.organs["menisci"] if rng.random() < 0.9 else None,
                spl.organs["ligaments"] if rng.random() < 0.9 else None,
                spl.organs["muscles"],
            ]
            knee = varied(own.knee, rng)
            write_samples(simulated_samples(knee, organs, joint_of(model.shape), rng), path)
        yield from read_samples(path)


def real(acquisition, data, work, model):
    """Every echo of a knee is labelled by the model's own result on its shortest echo."""
    if (path := work / f"real/{acquisition}.npz").exists():
        return read_samples(path)
    research = [ka.read_volume(each) for each in sorted(data.glob("exams/research/image-*"))]
    echoes, spin_locks = research[:2], research[2:]
    if acquisition == "spin-echo":
        (series,) = ka.read_exam(data / "exams/multi-echo").series
        echoes = series.echoes
    result = ka.segment(echoes[0], model)
    bones = {name: result.surfaces[name] for name in atlas()}
    scans, count = [(echoes, bones)], 200
    if acquisition == "t1rho":  # The same knee, which moved between the volumes.
        scans, count = [], count // len(spin_locks)
        for before, volume in pairwise([echoes[0], *spin_locks]):
            motions = bone_motions(before, volume, bones)
            bones = {name: bone.transformed(motions[name].move) for name, bone in bones.items()}
            scans.append(([volume], bones))
    rng, joint, samples = np.random.default_rng(0), joint_of(model.shape), []
    for volumes, bones in scans:
        side = np.diag([-1.0 if result.side == "left" else 1, 1, 1])
        mean = model.shape.bones["femur"].vertices @ side
        pose = best_similarity(mean, bones["femur"].vertices, np.ones(len(mean)), scale=False)
        samples += real_samples(volumes, Knee(bones), pose[:3, :3] @ side, joint, count, rng)
    write_samples(samples, path)
    return samples


def asking(simulations, reals):
    def ask(number):
        rng = np.random.default_rng([number, len(reals)])
        # Two real knees would soon be memorised, so their cartilage is stretched far.
        turn = int(rng.random() / REAL_SHARE)
        pool, stretch = (reals[turn], 0.25) if turn < len(reals) else (simulations, 0.17)
        sample = pool[rng.integers(len(pool))]
        return atlas_sheet(), augmented(sample, atlas_sheet(), rng, stretch, turn < len(reals))

    return ask


def with_network(model, network):
    return replace(model, cartilage=replace(model.cartilage, network=network))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "data", "work", "model", "output":
        parser.add_argument(name, type=Path)
    parser.add_argument("--real", nargs="+", choices=ACQUISITIONS, default=ACQUISITIONS)
    parser.add_argument("--real-steps", type=int, default=4500)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    data, work, model = options.data, options.work, ka.load_model(options.model)

    simulations = list(simulated(data, work, model))
    weights, ask = untrained(np.random.default_rng(0)), asking(simulations, [])
    weights = trained(weights, ask, SIMULATED_STEPS, 0.002, work / "simulated.zip")

    teacher = with_network(model, CartilageNetwork(weights))
    ask = asking(simulations, [real(each, data, work, teacher) for each in options.real])
    checkpoint = work / f"{'+'.join(options.real)}.zip"
    weights = trained(weights, ask, options.real_steps, 0.001, checkpoint)
    with_network(model, CartilageNetwork(weights)).save(options.output)
