"""Run by speed.py in kneeseg's own environment: time its two passes of bone forests.

python kneeseg_peer.py FOLDER, with image-*.mhd and labels-*.mhd to train on and large.mhd.
Each figure is printed as a line of JSON as soon as it is known.
"""

import json
import os
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

from kneeseg.bone_rf import BoneClassifier
from kneeseg.io import load_volume, save_volume

folder = Path(sys.argv[1])
start = time.perf_counter()
paths = sorted(folder.glob("image-*.mhd"))
images, spacings = zip(*(load_volume(str(p), return_spacing=True) for p in paths), strict=True)
labels = [load_volume(str(p.with_name(p.name.replace("image", "labels")))) for p in paths]
first, second = BoneClassifier(100, 25, n_jobs=-1), BoneClassifier(100, 25, n_jobs=-1)
first.train(list(images), labels, spacings=list(spacings))
maps = [first.predict(i, spacing=s)[1] for i, s in zip(images, spacings, strict=True)]
second.train(list(images), labels, prob_maps=maps, spacings=list(spacings))
print(json.dumps({"train": time.perf_counter() - start}), flush=True)


def segment():
    start = time.perf_counter()
    image, spacing = load_volume(str(folder / "large.mhd"), return_spacing=True)
    chances = first.predict(image, spacing=spacing)[1]
    bones = second.predict(image, prob_map=chances, spacing=spacing)[0].reshape(image.shape)
    save_volume(bones, str(folder / "peer.mhd"), metadata={"spacing": spacing})
    return time.perf_counter() - start


print(json.dumps({"segment": segment()}), flush=True)
print(json.dumps({"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}), flush=True)
core = {min(os.sched_getaffinity(0))}
for thread in Path("/proc/self/task").iterdir():
    with suppress(ProcessLookupError):
        os.sched_setaffinity(int(thread.name), core)
print(json.dumps({"segment on one core": segment()}), flush=True)
