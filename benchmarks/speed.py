"""Every speed target beside its measured figure, in one run of about eight minutes (Linux).

Scans are the T1 knees resampled to 104 × 400 × 400, so that kneeseg sees the contrast that it was
trained on; it labels bones only. KNEESEG_PYTHON and PYMSKT_PYTHON name the Pythons of those two
peers, and geometry.py and correspondence.py say what theirs need. A missing peer is skipped.
"""

import json
import os
import shutil
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from real_scans import arguments, heading, row, t1_cases
from timing import USUAL, command, one_core, python, resized, seconds

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import affine

FEW, MANY = 4, 40
TRAINED_ON = 20, 40  # From 20 cases on, the number of samples kept stays the same.


class Bench:
    """Each part prints its table, and yields (figure, value, "≥" or "≤" or None, target)."""

    def __init__(self, data, folder):
        self.data, self.folder, self.cases = data, folder, t1_cases(data)
        self.scans, self.scan = folder / "scans", folder / "scans" / "image-0.mhd"
        self.theirs = dict.fromkeys(["train", "segment", "segment on one core"], np.nan)
        for number, case in enumerate(self.cases):
            image, labels = case.read_pair()
            image = resized(image.with_array(image.array.astype(np.int16)), USUAL)
            ka.write_volume(image, self.scans / f"image-{number}.mhd")
            ka.write_volume(resized(labels, USUAL, True), self.scans / f"labels-{number}.mhd")
        for number in range(len(self.cases), max(MANY, *TRAINED_ON)):
            for role in ("image", "labels"):  # The copy of a header names the same voxels.
                source = self.scans / f"{role}-{number % len(self.cases)}.mhd"
                shutil.copy(source, self.scans / f"{role}-{number}.mhd")
        ka.segment(self.scan)  # Compiled and cached from here on.

    def output(self):
        return tempfile.mkdtemp(dir=self.folder)

    def on_first(self, count, name):
        """What a command takes on the first `count` scans."""
        cases = ",".join(map(str, range(count)))
        return command(name, self.scans, "--cases", cases, "-o", self.output())

    def kneeseg(self):
        if "KNEESEG_PYTHON" not in os.environ:
            return
        folder = self.folder / "peer"
        ka.write_volume(ka.read_volume(self.scan), folder / "large.mhd")
        for case in self.cases:
            # Below 32 slices, kneeseg takes a cruder fallback. It expects knees of one side.
            for role, volume in zip(("image", "labels"), case.read_pair(), strict=True):
                volume = volume.with_array(volume.array[:: -1 if case.id in ("04", "08") else 1])
                doubled = resized(volume, np.multiply(volume.shape, (2, 1, 1)), role == "labels")
                ka.write_volume(doubled, folder / f"{role}-{case.id}.mhd")
        heading("kneeseg", "seconds, or GB")
        line = [os.environ["KNEESEG_PYTHON"], Path(__file__).with_name("kneeseg_peer.py"), folder]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as peer:
            for figure in (json.loads(text) for text in peer.stdout if text.startswith("{")):
                self.theirs |= figure
                row(*figure.popitem())
        yield from ()

    def batch(self):
        heading("kneeasm segment, start-up included", "seconds", "processor s", "peak GB")

        def batch(count, cores):
            usage = self.on_first(count, "segment")
            row(f"{count} scans on {cores}", *usage)
            return usage

        few, many = (batch(n, f"{len(os.sched_getaffinity(0))} cores") for n in (FEW, MANY))
        with one_core():
            alone = batch(MANY, "one core")
        copy = self.folder / "copy.mhd"
        plumbing = seconds(lambda: ka.write_volume(ka.read_volume(self.scan), copy))
        row("reading and writing one volume, and nothing else", plumbing, "", "")
        each, single = many.seconds / MANY, self.theirs["segment on one core"]
        yield "a scan in a batch: times faster than kneeseg on one core", single / each, "≥", 150
        yield "the same, both on all cores", self.theirs["segment"] / each, "≥", 150
        yield "the same, both on one core", single * MANY / alone.seconds, None, None
        yield "its seconds", each, "≤", 1
        yield "times slower than reading and writing", each / plumbing, None, None
        yield "its peak GB, on one core", alone.gigabytes, "≤", 0.8
        yield "its peak GB, on all cores", many.gigabytes, "≤", 0.8
        yield "a cohort: all cores against one", alone.seconds / many.seconds, "≥", 1.7
        yield f"memory for {MANY} scans over {FEW}", many.gigabytes / few.gigabytes, "≤", 1.1
        yield "core-hours for 50,000 scans", 50_000 * alone.seconds / MANY / 3600, None, None

    def training(self):
        heading("training", "seconds", "processor s", "peak GB")
        ka.train(self.cases[:1], learning_steps=1)
        ours = seconds(lambda: ka.train(self.cases), 1)
        row("the 7 T1 knees, in a running process", ours, "", "")
        peaks = []
        for count in TRAINED_ON:
            usage = self.on_first(count, "train")
            row(f"kneeasm train, {count} scans", *usage)
            peaks.append(usage.gigabytes)
        images = np.ptp(TRAINED_ON) * np.prod(USUAL) * 2 / 1e9
        yield "training: times faster than kneeseg", self.theirs["train"] / ours, None, None
        yield "training: added memory over added images", (peaks[1] - peaks[0]) / images, "≤", 0.5

    def start(self):
        heading("one scan", "seconds", "processor s", "peak GB")
        scan = ka.read_volume(self.scan)
        # No two in a row are wrong alike, so that remembering the last one does not help.
        turns = [np.eye(3)[order] * [s, s, 1] for order in ([1, 2, 0], [2, 0, 1]) for s in (1, -1)]
        wrong = (ka.Volume(scan.array, affine(turn) @ scan.affine) for turn in turns)
        for name, call in {
            "read to written, warm": lambda: ka.segment_cohort(self.scan, self.output()),
            "in memory, true header": lambda: ka.segment(scan),
            "in memory, wrong header": lambda: ka.segment(next(wrong)),
        }.items():
            row(name, seconds(call), "", "")

        result = ka.segment(scan)
        ka.measure(result)
        yield "measure of one knee, warm, seconds", seconds(lambda: ka.measure(result)), "≤", 0.3

        def cold(name, process):
            usage = sorted(process() for _ in range(3))[1]
            row(name, *usage)
            return usage.seconds

        def segment_and_measure(name, **environment):
            results = self.output()
            steps = (
                command("segment", self.scan, "-o", results, **environment),
                command("measure", results, "-o", self.output(), **environment),
            )
            for step, usage in zip(("segment", "measure"), steps, strict=True):
                row(f"{name}: {step}", *usage)
            return sum(each.seconds for each in steps)

        for name, process in {
            "importing the package": lambda: python("-c", "import napari_kneeasm"),
            "kneeasm --help": lambda: command("--help"),
        }.items():
            yield f"{name}, seconds", cold(name, process), "≤", 0.5
        name = "one scan from a cold process"
        own = cold(name, lambda: command("segment", self.scan, "-o", self.output()))
        yield f"{name}: times faster than kneeseg", self.theirs["segment"] / own, "≥", 50
        cache = {"NUMBA_CACHE_DIR": self.output()}
        first, later = (segment_and_measure(x, **cache) for x in ("the very first", "a later run"))
        yield "the very first segment and measure, over a later run", first / later, "≤", 2

    def correspondence(self):
        from correspondence import TARGETS, femurs

        times = femurs(self.data / "femurs-whole", ["kernel"], TARGETS[:3])
        ratio = times["nricp_amberg"] / times["kernel"]
        yield "correspondence: times faster than nricp_amberg", ratio, "≥", 20

    def geometry(self):
        from geometry import steps

        ratios = steps(self.data)
        for step, peer, target in (
            ("rasterising", "VTK stencil", 10),
            ("rasterising few faces", "VTK stencil", 10),
            ("label to surface", "Gaussian + scikit-image", 1),
        ):
            yield f"{step}: times faster than {peer}", ratios[step].get(peer, np.nan), "≥", target
        peers = (ratio for name, ratio in ratios["distances"].items() if name != "ours")
        yield "distances: times faster than the fastest peer", min(peers, default=np.nan), "≥", 5

    def thickness(self):
        from study import KNEES, thickness_beside_pymskt

        ratio = np.nan
        if peer := os.environ.get("PYMSKT_PYTHON"):
            options = Namespace(data=self.data, work=self.folder, pymskt=peer)
            ratio = thickness_beside_pymskt(options, KNEES[:1])[0]["ratio"]
        yield "thickness: times faster than pymskt", ratio, "≥", 20


PARTS = "kneeseg", "batch", "training", "start", "correspondence", "geometry", "thickness"


def main(options, folder):
    bench = Bench(options.data, folder)
    figures = [each for part in PARTS if part in options.only for each in getattr(bench, part)()]
    heading("figure", "measured", "target", "met")
    for name, value, sign, target in figures:
        if np.isnan(value):
            row(name, "its peer was skipped", "", "")
        elif sign:
            met = value >= target if sign == "≥" else value <= target
            row(name, f"{value:.3g}", f"{sign} {target}", "yes" if met else "NO")
        else:
            row(name, f"{value:.3g}", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments(__doc__, PARTS), Path(scratch))
