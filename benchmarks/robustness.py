"""Disturb the ten real scans, and count the results that stay right and the wrong ones marked ok.

A result is right if femur and tibia each have Dice 0.9 or more with the undisturbed scan's result,
carried through the same disturbance, the patella 0.75, and any side that it names is the true one.
"""

from collections import defaultdict
from itertools import permutations, product

import numpy as np
import pandas as pd
from real_scans import arguments, dice, heading, real_cases, row
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import about, affine, apply

ARRANGEMENTS = [
    np.eye(3)[list(order)] * signs
    for order in permutations(range(3))
    for signs in product((1, -1), repeat=3)
]


def turn(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


def moved(linear):
    """The knee and its slices together: the same voxels under another header."""
    return lambda volume, joint: ka.Volume(volume.array, about(linear, joint) @ volume.affine)


def resampled(volume, grid, source_of=lambda points: points):
    indices = np.indices(grid.shape, np.float32).reshape(3, -1).T
    places = volume.to_index(source_of(grid.to_world(indices))).T.reshape(3, *grid.shape)
    order = int(volume.array.dtype != np.uint8)
    return grid.with_array(ndimage.map_coordinates(volume.array, places, order=order))


def flexed(degrees):
    """Everything below the joint turned backward, blended over 12 mm."""

    def disturb(volume, joint):
        hinge = about(turn("x", -degrees), joint + np.array([0, 4, 21]))

        def source_of(points):
            turned = apply(hinge, points)
            femoral = np.linalg.norm((points - joint)[:, 1:] - [4, 21], axis=1) < 20
            below = np.clip(0.5 + (joint[2] - (points[:, 2] + turned[:, 2]) / 2) / 12, 0, 1)
            return points + (below * ~femoral)[:, None] * (turned - points)

        return resampled(volume, volume, source_of)

    return disturb


def resliced(axis, thickness=4.5):
    """Thick slices across a world axis, each the mean of five planes."""

    def disturb(volume, joint):
        low, high = volume.corners.min(axis=0), volume.corners.max(axis=0)
        planes = 1 if volume.array.dtype == np.uint8 else 5
        spacing = np.where(np.arange(3) == axis, thickness, 0.8)
        grid = ka.Volume(
            np.empty(((high - low) // spacing).astype(int)), affine(np.diag(spacing), low)
        )
        shifts = np.outer(((np.arange(planes) + 0.5) / planes - 0.5) * thickness, np.eye(3)[axis])
        stack = [resampled(volume, grid, shift.__add__).array for shift in shifts]
        return grid.with_array(np.mean(stack, axis=0) if planes > 1 else stack[0])

    return disturb


def part(axis, keep):
    """Only the voxels whose place along a world axis, from the joint, `keep` accepts."""

    def disturb(volume, joint):
        own = int(np.abs(volume.affine[axis, :3] / volume.spacing).argmax())
        line = np.tile(volume.to_index(joint), (volume.shape[own], 1))
        line[:, own] = np.arange(len(line))
        kept = np.flatnonzero(keep(volume.to_world(line)[:, axis] - joint[axis]))
        shifted = volume.affine @ affine(shift=kept[0] * np.eye(3)[own])
        return ka.Volume(volume.array.take(kept, own), shifted)

    return disturb


def on_images(change):
    def disturb(volume, joint):
        return volume if volume.array.dtype == np.uint8 else volume.with_array(change(volume.array))

    return disturb


def noisy(array):
    noise = np.random.default_rng(0).normal(0, 0.2 * np.percentile(array, 90), array.shape)
    return np.abs(array + noise)


def with_metal(volume, joint):
    """A signal void 60 mm wide over the joint."""
    indices = np.indices(volume.shape).transpose(1, 2, 3, 0)
    apart = np.linalg.norm(volume.to_world(indices) - joint - [0, 0, 8], axis=-1)
    return volume.with_array(volume.array * np.clip((apart - 30) / 6, 0.03, 1))


DISTURBANCES = {
    "mirrored": moved(np.diag([-1.0, 1, 1])),
    **{f"pitch {d:+}°": moved(turn("x", d)) for d in (-20, 20, -40, 40)},
    **{f"axial rotation {d:+}°": moved(turn("z", d)) for d in (-30, 30)},
    **{f"size × {s}": moved(s * np.eye(3)) for s in (0.8, 1.25)},
    **{f"flexion {d}°": flexed(d) for d in (20, 40)},
    "half a knee": part(0, lambda x: x > -5),
    "20% noise": on_images(noisy),
    "thick coronal slices": resliced(1),
    "thick axial slices": resliced(2),
    "inverted contrast": on_images(lambda array: array.max() - array),
}
UNUSABLE = {
    "noise": on_images(lambda array: np.random.default_rng(0).rayleigh(50, array.shape)),
    "blank": on_images(np.zeros_like),
    "femoral shaft alone": part(2, lambda z: z > 48),
    "tibial shaft alone": part(2, lambda z: z < -22),
    "metal void": with_metal,
}
PATELLA_CUTS = {
    **{f"its lowest {mm} mm": part(2, lambda z, mm=mm: z < mm) for mm in (5, 10, 20)},
    **{f"its rearmost {mm} mm": part(1, lambda y, mm=mm: y > -mm) for mm in (5, 10)},
    "none, from 3 mm behind it": part(1, lambda y: y > 3),
}


def trials(cases, model):
    """Each trial's kind, scan's name, whether it is right (None if it cannot be), and result."""
    for number, case in enumerate(cases):
        image = case.read_image()
        image = image.with_array(image.array.astype(np.float32))
        clean = ka.segment(image, model)
        tibia = clean.surfaces["tibia"].vertices
        joint = tibia[tibia[:, 2] > tibia[:, 2].max() - 8].mean(axis=0) + np.array([0, 0, 3])
        headers = [("48 headers", moved(each)) for each in ARRANGEMENTS[number :: len(cases)]]
        for kind, disturb in [*DISTURBANCES.items(), *headers]:
            result, truth = ka.segment(disturb(image, joint), model), disturb(clean.labels, joint)
            right = min(dice(result.labels.array, truth.array, label) for label in (1, 3)) >= 0.9
            right &= dice(result.labels.array, truth.array, 5) >= 0.75
            swapped = np.linalg.det(truth.affine) * np.linalg.det(image.affine) < 0
            if result.side != "unknown" and "slices" not in kind:
                right &= (result.side != clean.side) == swapped
            yield kind, case.id, right, result
        for kind, disturb in UNUSABLE.items():
            try:
                yield kind, case.id, None, ka.segment(disturb(image, joint), model)
            except ka.InputError:
                yield kind, case.id, None, None


def cut_patellas(cases, model):
    """Per cut and scan: the patella's misplaced and missed volume, as shares of the whole one."""
    for case in cases:
        image = case.read_image()
        clean = ka.segment(image, model)
        patella, whole = clean.surfaces["patella"].vertices, np.sum(clean.labels.array == 5)
        corner = np.array([patella[:, 0].mean(), patella[:, 1].max(), patella[:, 2].min()])
        for kind, cut in PATELLA_CUTS.items():
            found = ka.segment(cut(image, corner), model).labels.array == 5
            true = cut(clean.labels, corner).array == 5
            yield kind, np.sum(found & ~true) / whole, np.sum(true & ~found) / whole


if __name__ == "__main__":
    options = arguments(__doc__, ("disturbances", "patella"))
    cases, model = real_cases(options.data), ka.load_model(options.model)
    if "disturbances" in options.only:
        counts = defaultdict(lambda: np.zeros(4, int))
        for kind, _, right, result in trials(cases, model):
            ok = result is not None and result.status == "ok"
            for name in (kind, "all unusable" if right is None else "all usable"):
                counts[name] += 1, bool(right), bool(right) and not ok, ok and not right
        heading("input", "trials", "right", "right but not ok", "wrong but ok")
        for name in sorted(counts, key=lambda name: name.startswith("all")):
            row(name, *counts[name])
    if "patella" in options.only:
        table = pd.DataFrame(cut_patellas(cases, model)).groupby(0, sort=False)
        heading("patella in view", "misplaced: mean", "most", "missed: mean", "most")
        for kind, *shares in table.agg(["mean", "max"]).itertuples():
            row(kind, *shares)
