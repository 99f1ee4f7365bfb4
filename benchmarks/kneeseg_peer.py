"""Run by speed.py in kneeseg's own environment: time its two passes of bone forests.

python kneeseg_peer.py FOLDER, with image-*.mhd and labels-*.mhd to train on and large.mhd.
"""

import json
import resource
import sys
import time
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
trained = time.perf_counter()

image, spacing = load_volume(str(folder / "large.mhd"), return_spacing=True)
bones, _ = second.predict(image, prob_map=first.predict(image, spacing=spacing)[1], spacing=spacing)
save_volume(bones.reshape(image.shape), str(folder / "peer.mhd"), metadata={"spacing": spacing})
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(json.dumps({"train": trained - start, "segment": time.perf_counter() - trained, "GB": peak}))
