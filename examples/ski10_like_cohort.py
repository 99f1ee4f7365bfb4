"""Write simulated knees as SKI10 has its own: names, spacing, wrong header, both sides, and ROIs.

python examples/ski10_like_cohort.py FOLDER
kneeasm thesis FOLDER -o tables

The knees are drawn from the starter model, so scores on them say nothing about real scans.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_kneeasm as ka
from napari_kneeasm.batch.thesis import CASES


def write_cohort(folder, numbers=CASES, pixel_size=0.39, slice_thickness=1.0):
    for index, number in enumerate(numbers):
        image, labels = ka.sample_knee(
            side=("right", "left")[index % 2],
            pixel_size=pixel_size,
            slice_thickness=slice_thickness,
            seed=number,
        )
        identity = np.diag([*image.spacing[::-1], 1])[:, [2, 1, 0, 3]]
        window = 2 * np.rint(3 / image.spacing).astype(int) + 1
        roi = sum(bit * ndimage.maximum_filter(labels.array == 2 * bit, window) for bit in (1, 2))
        arrays = {
            "image": image.array,
            "labels": labels.array * (labels.array < 5),
            "roi-image": roi.astype(np.uint8),
        }
        for name, array in arrays.items():
            ka.write_volume(ka.Volume(array, identity), Path(folder, f"{name}-{number:03}.mhd"))


if __name__ == "__main__":
    write_cohort(sys.argv[1])
