"""Labelled knees as the simulator needs them, and endless variations of each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.correspondence.template import stacked
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import about, affine, apply, side_signs
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.archive import read_archive, write_archive
from napari_kneeasm.io.labels import Numbering, read_labels
from napari_kneeasm.measurement.matching import atlas_matches
from napari_kneeasm.measurement.thickness import with_thickness
from napari_kneeasm.model.cartilage import covered, tidy
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.segmentation.contact import opposites, separated
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.training.simulated_samples import Knee, waves
from napari_kneeasm.training.simulation.soft_tissue import Organ

_CONDYLES = np.array([0, 4.0, 21])  # The axis of flexion passes here.
# An organ follows the vertices within so many mm above and below the joint.
_ANCHOR_REACH = {"menisci": 14, "ligaments": 70, "muscles": 70}


@dataclass(frozen=True, eq=False)
class Donor:
    """A labelled `knee` in the model's frame, and those of its soft tissues that were labelled."""

    knee: Knee
    organs: Mapping[str, Organ]

    def save(self, path: Path) -> None:
        vertices = joined(list(self.knee.bones.values())).vertices
        arrays = {"vertices": vertices, "thickness": self.knee.thickness}
        for name, organ in self.organs.items():
            parts = organ.distances.array, organ.distances.affine, organ.vertices, organ.points
            arrays |= {f"{name}.{index}": each for index, each in enumerate(parts)}
        write_archive(path, {"organs": list(self.organs)}, arrays)

    @classmethod
    def read(cls, path: Path, shape: ShapeModel) -> Donor:
        manifest, arrays = read_archive(path)
        organs = {}
        for name in manifest["organs"]:
            distances, grid, *anchors = (arrays[f"{name}.{index}"] for index in range(4))
            organs[name] = Organ(Volume(distances, grid), *anchors)
        return cls(Knee(shape.split(arrays["vertices"], thickness=arrays["thickness"])), organs)


def donor(
    source: Volume,
    numbering: Numbering | None,
    organs: Mapping[str, Iterable[int]],
    model: KneeModel,
) -> Donor | None:
    """With the `organs` that have these values in `source`; None if a bone does not match well."""
    labels, shape = read_labels(source, numbering), model.shape
    matches = atlas_matches(labels)
    if len(matches) < len(shape.bones) or any(each.flagged for each in matches.values()):
        return None
    (vertices,), (seen,) = stacked(shape, [matches])
    thickness = np.concatenate(
        [with_thickness(labels, n, m.surface).values["thickness"] for n, m in matches.items()]
    )
    assert model.cartilage
    thickness = np.where(np.isnan(thickness), model.cartilage.mean, thickness)
    first, match = next(iter(matches.items()))
    span = shape.spans[first]
    move = best_similarity(vertices[span], shape.mean.vertices[span], seen[span] * 1.0)
    own, heights = vertices * side_signs(match.mirrored), np.abs(shape.mean.vertices[:, 2])
    carried = {}
    for name, values in organs.items():
        rows = np.flatnonzero(seen & (heights < _ANCHOR_REACH[name]))
        carried[name] = Organ.labelled(source, values, rows, own[rows])
    return Donor(Knee(shape.split(apply(move, vertices), thickness=thickness)), carried)


def varied(knee: Knee, rng: np.random.Generator) -> Knee:
    """Of another size and flexion, with other bumps, cartilage and wear."""
    size = affine(np.diag(np.exp(rng.normal(0, 0.08) + rng.normal(0, 0.025, 3))))
    flexion, girth, bones = max(rng.normal(0, 0.17), -0.05), rng.normal(0.02, 0.13), {}
    onset, lesions = rng.uniform(0.9, 4), max(rng.uniform(-8, 12), 0)
    for name, bone in knee.bones.items():
        points, thickness = bone.vertices, bone.values["thickness"]
        # The young have far thicker cartilage on the patella than the old.
        own = girth + rng.normal(0, 0.08) + rng.normal(0.12, 0.15) * KNEE[name].sesamoid
        local = 0.1 * waves(points, 60, rng) + 0.1 * waves(points, 26, rng)
        wear = np.clip(waves(points, 36, rng) + 0.3 * waves(points, 12, rng) - onset, 0, 0.5)
        thickness = np.minimum(thickness * np.exp(own + local), 7.4) - wear * rng.uniform(1, 7)
        thickness *= left_by_lesions(points, thickness, lesions, rng)
        bone = covered(bone, 0.08 * waves(points, 12, rng) + 0.25 * waves(points, 30, rng))
        turn = Rotation.from_rotvec([flexion * KNEE[name].flexion, 0, 0]).as_matrix()
        bone = bone.transformed(size @ about(turn, _CONDYLES))
        bones[name] = bone.with_values(thickness=tidy(thickness))
    return Knee(separated(_seated(bones, rng)))


def left_by_lesions(
    points: np.ndarray, thickness: np.ndarray, rate: float, rng: np.random.Generator
) -> np.ndarray:
    """The share that focal lesions leave, at this `rate` per thousand covered vertices.

    They are far more common than in life, or a network would explain half of each one away.
    """
    left, plate = np.ones(len(points)), points[thickness > 1]
    for centre in rng.permutation(plate)[: rng.poisson(rate * len(plate) / 1000)]:
        distances = np.linalg.norm((points - centre) * rng.lognormal(0, 0.2, 3), axis=1)
        inside = np.clip((rng.uniform(4, 13) - distances) / rng.uniform(1, 5), 0, 1)
        left = np.minimum(left, 1 - inside * min(rng.uniform(0.15, 1.1), 1))
    return left


def _seated(bones: dict[str, Surface], rng: np.random.Generator) -> dict[str, Surface]:
    """Each further bone tilted and moved until its cartilage about rests on the first bone's."""
    first, *others = bones
    outer = {name: covered(bone, bone.values["thickness"]) for name, bone in bones.items()}
    seated = dict(bones)
    for name in others:
        bone, count = outer[name], len(outer[first].vertices)
        rows = np.flatnonzero(bone.values["thickness"] > 0.5)
        if len(rows) < 60:
            continue
        spans = [slice(0, count), slice(count, count + len(bone.vertices))]
        gaps = opposites(joined([outer[first], bone]), spans, count + rows)[1]
        x = bone.vertices[:, 0]
        halves = x[rows] < np.median(x[rows]), x[rows] >= np.median(x[rows])
        wanted = rng.normal(-0.15, 0.2, 2) + rng.exponential(0.8, 2) * (rng.random(2) < 0.3)
        closing = [np.percentile(gaps[half], 10) for half in halves] - wanted
        line = np.polyfit([x[rows][half].mean() for half in halves], closing.clip(-3, 3), 1)
        toward = bones[name].normals[rows].mean(axis=0)
        moves = np.outer(np.polyval(line, x), toward / np.linalg.norm(toward))
        seated[name] = bones[name].with_vertices(bones[name].vertices + moves)
    return seated
