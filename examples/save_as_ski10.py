"""Write a simulated knee as SKI10 saves its scans. This made the pair in sample_data.

python examples/save_as_ski10.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import napari_kneeasm as ka


def as_ski10(volume):
    """The same sagittal slices under an identity header, which wrongly calls them axial."""
    affine = np.eye(4)
    affine[:3, :3] = np.diag(volume.spacing)[::-1]
    return ka.Volume(volume.array, affine)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    image, labels = ka.sample_knee(pixel_size=1.0, slice_thickness=2.0, seed=1)
    labels = labels.with_array(labels.array * (labels.array < 5))  # SKI10 has no patella.
    ka.write_volume(as_ski10(image), folder / "image-001.mhd")
    ka.write_volume(as_ski10(labels), folder / "labels-001.mhd")
