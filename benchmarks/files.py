"""Read a 104 × 400 × 400 scan and write its labels, beside SimpleITK. Best CPU seconds of 3."""

import argparse
import tempfile
import time
import timeit
from pathlib import Path

import SimpleITK as sitk
from scipy import ndimage

import napari_kneeasm as ka
from napari_kneeasm.runner.fingerprints import fingerprint


def seconds(function, *arguments):
    times = timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=3)
    return f"{min(times):.3f}"


def resized(volume, order):
    zoom = [new / old for new, old in zip((104, 400, 400), volume.shape, strict=True)]
    return volume.with_array(ndimage.zoom(volume.array, zoom, order=order))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    data = parser.parse_args().data
    scan = resized(ka.read_volume(data / "scans" / "image-dess.nii.gz"), 1)
    labels = resized(ka.read_labels(data / "oai-labels" / "labels-01a.nii.gz"), 0)
    image = sitk.GetImageFromArray(labels.array)
    print("| format | read scan | SimpleITK | write labels | SimpleITK | digests of both |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ".nii.gz", ".nii", ".mhd", ".mha", ".nrrd":
            source, result = Path(folder, f"image{kind}"), Path(folder, f"labels{kind}")
            compress = kind not in (".nii", ".mhd")
            sitk.WriteImage(sitk.GetImageFromArray(scan.array), source, compress)
            times = [
                seconds(ka.read_volume, source),
                seconds(lambda path: sitk.GetArrayFromImage(sitk.ReadImage(path)), source),
                seconds(ka.write_volume, labels, result),
                seconds(sitk.WriteImage, image, Path(folder, f"peer{kind}"), compress),
                seconds(fingerprint, source, result),
            ]
            print(f"| {kind} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
